// Draws each loop's schedule as a timeline in SVG: a row for each unit and warpgroup, a colour for each line.
#include "tools/tlc/Html.h"

#include "llvm/ADT/STLExtras.h"

#include <map>

namespace tlc::command {
namespace {

using Span = LoopSchedule::Span;

constexpr int kLabelWidth = 130;
constexpr int kPlotWidth = 1000;
constexpr int kMargin = 30;
constexpr int kRowHeight = 24;
constexpr int kDigitWidth = 8;
constexpr int kMostTicks = 16;

class Timeline {
public:
  explicit Timeline(const LoopSchedule& schedule) : schedule_(schedule) {
    std::vector<const Span*> spans;
    for (const Span& span : schedule.spans) {
      spans.push_back(&span);
      first_ = std::min(first_, span.begin);
      last_ = std::max(last_, span.end);
      lines_.try_emplace({span.location.file, span.location.line}, &span.location);
      tracks_.try_emplace(span.track);
    }
    // A unit may work on several things at once, such as loads in flight. Each takes the first free row.
    std::ranges::sort(spans, {}, [](const Span* span) { return std::tuple(span->begin, span->end, span); });
    for (const Span* span : spans) {
      std::vector<Row>& rows = tracks_[span->track];
      const auto free = llvm::find_if(rows, [&](const Row& row) { return row.back()->end <= span->begin; });
      (free == rows.end() ? rows.emplace_back() : *free).push_back(span);
    }
  }

  std::string draw() const {
    std::string body;
    int top = 0;
    for (const auto& [track, rows] : tracks_) {
      body += fmt::format("<text y=\"{}\"{}>{}</text>\n", top + kRowHeight / 2,
                          schedule_.bound.find(track) != std::string::npos ? " font-weight=\"bold\"" : "",
                          escape(track));
      for (const Row& row : rows) {
        for (const Span* span : row)
          body += drawSpan(*span, top);
        top += kRowHeight;
      }
    }
    return fmt::format(
        "<svg viewBox=\"0 0 {0} {1}\" style=\"max-width: {0}px; font: 12px monospace\">\n"
        "<style>text {{ dominant-baseline: central; pointer-events: none; }}</style>\n{2}{3}</svg>\n",
        kLabelWidth + kPlotWidth + kMargin, top + kRowHeight, drawAxis(top), body);
  }

  std::string drawLegend() const {
    std::string html = "<pre>";
    for (const SourceLocation* place : llvm::make_second_range(lines_))
      html += fmt::format("<span style=\"background: {}\">   </span> {}\n", colourOf(*place), quote(*place));
    return html + "</pre>\n";
  }

private:
  using Row = std::vector<const Span*>;

  double xOf(std::int64_t cycle) const {
    return kLabelWidth +
           kPlotWidth * static_cast<double>(cycle - first_) / static_cast<double>(last_ - first_);
  }

  /// Steps of the golden angle keep neighbours apart.
  std::string colourOf(const SourceLocation& place) const {
    const auto index = std::distance(lines_.begin(), lines_.find({place.file, place.line}));
    return fmt::format("hsl({}, 70%, 78%)", index * 137 % 360);
  }

  std::string drawSpan(const Span& span, int top) const {
    const double left = xOf(span.begin);
    const double width = std::max(xOf(span.end) - left, 1.0);
    const std::string label = std::to_string(span.location.line);
    std::string svg =
        fmt::format("<rect x=\"{:.1f}\" y=\"{}\" width=\"{:.1f}\" height=\"{}\" fill=\"{}\" stroke=\"#555\" "
                    "stroke-width=\"0.5\"><title>{}\ncycles {} to {}</title></rect>\n",
                    left, top + 2, width, kRowHeight - 4, colourOf(span.location), quote(span.location),
                    span.begin, span.end);
    if (width > static_cast<double>(kDigitWidth * label.size()))
      svg += fmt::format("<text x=\"{:.1f}\" y=\"{}\" text-anchor=\"middle\">{}</text>\n", left + width / 2,
                         top + kRowHeight / 2, label);
    return svg;
  }

  /// A tick for each iteration, or for every few.
  std::string drawAxis(int bottom) const {
    const std::int64_t period = std::max<std::int64_t>(schedule_.cycles, 1);
    const std::int64_t step = period * (1 + last_ / period / kMostTicks);
    std::string svg = fmt::format("<text y=\"{}\" fill=\"#555\">cycles</text>\n", bottom + kRowHeight / 2);
    for (std::int64_t cycle = 0; cycle <= last_; cycle += step)
      svg += fmt::format("<path d=\"M{0:.1f} 0V{1}\" stroke=\"#999\" stroke-dasharray=\"3\"/>"
                         "<text x=\"{0:.1f}\" y=\"{2}\" text-anchor=\"middle\" fill=\"#555\">{3}</text>\n",
                         xOf(cycle), bottom + 2, bottom + kRowHeight / 2, cycle);
    return svg;
  }

  const LoopSchedule& schedule_;
  std::int64_t first_ = 0;
  std::int64_t last_ = 1;
  std::map<std::string, std::vector<Row>> tracks_;
  std::map<std::pair<std::string, int>, const SourceLocation*> lines_;
};

} // namespace

std::string drawSchedules(const std::vector<LoopSchedule>& schedules) {
  if (schedules.empty())
    return "";
  std::string html = "<h2>Schedules</h2>\n<p>These are predictions, for the steady state. A box bears the "
                     "number of its line.</p>\n";
  for (const LoopSchedule& schedule : schedules) {
    const Timeline timeline(schedule);
    html +=
        fmt::format("<h3><code>{}</code></h3>\n<p>{} cycles an iteration, bound by <b>{}</b>{}.</p>\n{}{}",
                    quote(schedule.location), schedule.cycles, escape(schedule.bound),
                    schedule.steps > 1 ? fmt::format("; unrolled {} times", schedule.steps) : "",
                    timeline.draw(), timeline.drawLegend());
  }
  return html;
}

} // namespace tlc::command
