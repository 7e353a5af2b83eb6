// The words that are written in the tile language itself, in the folders named `words`. Their code has no
// place of its own: errors and remarks point at the user's call.
#pragma once

#include <span>
#include <string_view>

namespace tlc::frontend {

/// One of these files imports another as `tlc._words.NAME`.
inline constexpr std::string_view kWordsPackage = "tlc._words.";

struct WordsFile {
  std::string_view name, text;
};

std::span<const WordsFile> wordsFiles();

} // namespace tlc::frontend
