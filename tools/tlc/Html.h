// The pieces of the page that `tlc explain --html` writes.
#pragma once

#include "tlc/Reports.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/raw_ostream.h"

#include <fmt/core.h>

namespace tlc::command {

inline std::string escape(llvm::StringRef text) {
  std::string escaped;
  llvm::raw_string_ostream stream(escaped);
  llvm::printHTMLEscaped(text, stream);
  return escaped;
}

/// A line of source behind its place, escaped.
inline std::string quote(const SourceLocation& place) {
  return fmt::format("{}:{}: {}", escape(place.file), place.line, escape(llvm::StringRef(place.text).trim()));
}

/// A section with a timeline for each loop; empty if there is none.
std::string drawSchedules(const std::vector<LoopSchedule>& schedules);

} // namespace tlc::command
