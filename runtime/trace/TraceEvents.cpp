// Writes a trace as Chrome's trace events: a block is a process there, and a warpgroup is a thread.
#include "tlc/Trace.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/JSON.h"

#include <fmt/core.h>

namespace tlc {
namespace {

using llvm::json::Object;
using llvm::json::OStream;

/// Neither a source file nor its name need be UTF-8, but JSON must.
std::string asUtf8(const std::string& text) {
  return llvm::json::isUTF8(text) ? text : llvm::json::fixUTF8(text);
}

/// What all events of one site have in common.
struct Label {
  explicit Label(const Trace::Site& site) : category(site.kind) {
    const SourceLocation& place = site.location;
    const bool isWait = site.kind != "work" && site.kind != "loop";
    name = asUtf8(fmt::format("{}{}: {}", isWait ? site.kind + ", " : "", place.line,
                              llvm::StringRef(place.text).trim().str()));
    Object fields{{"file", asUtf8(place.file)}, {"line", place.line}};
    if (site.predictedCycles > 0) {
      fields["steps"] = site.steps;
      fields["predicted cycles a step"] = site.predictedCycles;
    }
    arguments = std::move(fields);
  }

  std::string name;
  std::string category;
  llvm::json::Value arguments = nullptr;
};

void writeName(OStream& json, llvm::StringRef event, int process, int thread, const std::string& name) {
  json.value(Object{{"ph", "M"},
                    {"name", event},
                    {"pid", process},
                    {"tid", thread},
                    {"args", Object{{"name", asUtf8(name)}}}});
}

void writeSpan(OStream& json, const Trace::Span& span, const Label& label, int process, int thread) {
  json.object([&] {
    json.attribute("ph", "X");
    json.attribute("name", llvm::StringRef(label.name));
    json.attribute("cat", llvm::StringRef(label.category));
    json.attribute("pid", process);
    json.attribute("tid", thread);
    // The unit is a microsecond. Fractions of one would be rounded, and neighbours could then overlap.
    json.attribute("ts", span.begin);
    json.attribute("dur", span.end - span.begin);
    json.attribute("args", label.arguments);
  });
}

void writeEvents(OStream& json, const Trace& trace) {
  const std::vector<Label> labels(trace.sites.begin(), trace.sites.end());
  const Trace::Track* previous = nullptr;
  int process = 0;
  int id = 0; // As on Linux, no thread has the number of another process or thread.
  for (const Trace::Track& track : trace.tracks) {
    if (!previous || previous->kernel != track.kernel || previous->block != track.block) {
      process = ++id;
      writeName(json, "process_name", process, process,
                fmt::format("{}, block {}", track.kernel, track.block));
    }
    previous = &track;
    const int thread = ++id;
    writeName(json, "thread_name", process, thread,
              fmt::format("{}{}warpgroup {}{}", track.role, track.role.empty() ? "" : ", ", track.warpgroup,
                          track.complete ? "" : " (ends early)"));
    for (const Trace::Span& span : track.spans)
      writeSpan(json, span, labels.at(span.site), process, thread);
  }
}

} // namespace

std::string Trace::json() const {
  std::string text;
  llvm::raw_string_ostream stream(text);
  OStream json(stream);
  json.object([&] {
    json.attributeArray("traceEvents", [&] { writeEvents(json, *this); });
    json.attribute("otherData", Object{{"unit", "one microsecond stands for one cycle"}});
  });
  return text + "\n";
}

} // namespace tlc
