// Draws fragment layouts as grids, with a colour for each thread.
#include "tools/tlc/Explain.h"

#include "tools/tlc/Html.h"

#include "llvm/ADT/STLExtras.h"

#include <fmt/format.h>

#include <map>

namespace tlc::command {
namespace {

/// Each group of 32 threads has a hue of its own, and its lanes are shades around it.
constexpr std::string_view kStyle = R"(
body { font-family: system-ui, sans-serif; margin: 2em; color: #111; background: #fff; }
pre, .grid { overflow: auto; }
.grid { max-height: 80vh; }
table { border-collapse: collapse; font: 10px monospace; }
th { position: sticky; top: 0; left: 0; padding: 0 4px; font-weight: normal; color: #555; background: #fff; }
td { padding: 2px 3px; text-align: center; white-space: nowrap;
     background: hsl(calc(var(--w) * 137 + var(--l) * 2), 70%, calc(90% - var(--q) * 8%)); }
)";

/// The indices of a row along all dimensions but the last.
std::string labelRow(const std::vector<std::int64_t>& shape, std::int64_t row) {
  std::vector<std::int64_t> indices(shape.empty() ? 0 : shape.size() - 1);
  for (std::size_t dimension = indices.size(); dimension-- > 0; row /= shape[dimension])
    indices[dimension] = row % shape[dimension];
  return fmt::format("{}", fmt::join(indices, ","));
}

std::string drawGrid(const FragmentLayout& layout) {
  const std::size_t columns = layout.shape.empty() ? 1 : layout.shape.back();
  std::string html = "<div class=\"grid\"><table>\n<tr><th></th>";
  for (std::size_t column = 0; column < columns; ++column)
    html += fmt::format("<th>{}</th>", column);
  for (const auto [element, owner] : llvm::enumerate(layout.owners)) {
    if (element % columns == 0)
      html += fmt::format("</tr>\n<tr><th>{}</th>", labelRow(layout.shape, element / columns));
    html += fmt::format("<td style=\"--w:{};--l:{};--q:{}\">{}<sub>{}</sub></td>", owner.thread / 32,
                        owner.thread % 32, owner.thread % 4, owner.thread, owner.slot);
  }
  return html + "</tr>\n</table></div>\n";
}

std::string drawLayouts(const std::vector<FragmentLayout>& layouts) {
  std::string html = layouts.empty() ? "<p>The program has no fragments.</p>\n"
                                     : "<p>Each cell is an element: its thread<sub>its register</sub>.</p>\n";
  std::map<std::pair<std::vector<std::int64_t>, std::string>, std::size_t> drawn;
  for (const auto [index, layout] : llvm::enumerate(layouts)) {
    html += fmt::format("<h3 id=\"layout{}\">{} ({})</h3>\n", index, escape(layout.name),
                        fmt::join(layout.shape, " &times; "));
    if (layout.location.line > 0)
      html += fmt::format("<pre>{}</pre>\n", quote(layout.location));
    html += fmt::format(
        "<p>{} threads with {} elements each{}. <code>{}</code></p>\n", layout.threads, layout.slots,
        layout.replicas > 1
            ? fmt::format("; each element is held {} times, and its lowest thread is shown", layout.replicas)
            : "",
        escape(layout.digits));
    const auto [first, isNew] = drawn.try_emplace({layout.shape, layout.digits}, index);
    html += isNew ? drawGrid(layout)
                  : fmt::format("<p>Laid out like <a href=\"#layout{}\">{}</a>.</p>\n", first->second,
                                escape(layouts[first->second].name));
  }
  return html;
}

} // namespace

std::string explainAsHtml(const Program& program) {
  return fmt::format(
      "<!DOCTYPE html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n<title>{0}</title>\n"
      "<style>{1}</style>\n</head>\n<body>\n<h1>{0}</h1>\n<pre>{2}</pre>\n"
      "{3}<h2>Layouts</h2>\n{4}</body>\n</html>\n",
      escape(program.signature().name), kStyle, escape(explainAsText(program)),
      drawSchedules(program.schedules()), drawLayouts(program.layouts()));
}

} // namespace tlc::command
