// Places in the source, and the exception that ends a compilation.
#pragma once

#include <fmt/format.h>

#include <optional>
#include <string>

namespace tlc::frontend {

struct Location {
  unsigned file = 0; ///< A buffer of the source manager; 0 for no place at all.
  int line = 0;
  int column = 0;
};

/// Never leaves the front end, which turns it into a diagnostic.
struct Failure {
  std::string message;
  std::optional<Location> location; ///< Without one, the place that is being evaluated.
};

/// `hasattr` and `getattr` catch this one.
struct MissingAttribute : Failure {};

/// A name that the language lacks. The file may well use more such.
struct UnknownWord : MissingAttribute {};

/// The same code may work in a loop that runs at compile time, so a short `range` around it is tried that
/// way.
struct NeedsUnrolling : Failure {};

template <typename... Arguments>
[[noreturn]] void failUnlessUnrolled(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
  throw NeedsUnrolling{{fmt::format(format, std::forward<Arguments>(arguments)...), std::nullopt}};
}

template <typename... Arguments>
[[noreturn]] void fail(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
  throw Failure{fmt::format(format, std::forward<Arguments>(arguments)...), std::nullopt};
}

template <typename... Arguments>
[[noreturn]] void failAt(Location location, fmt::format_string<Arguments...> format,
                         Arguments&&... arguments) {
  throw Failure{fmt::format(format, std::forward<Arguments>(arguments)...), location};
}

} // namespace tlc::frontend
