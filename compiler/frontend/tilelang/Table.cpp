// TileLang's and TVM's names that need no code of their own.
#include "compiler/frontend/tilelang/TileLang.h"

#include "llvm/ADT/StringExtras.h"

namespace tlc::frontend::tilelang {
namespace {

/// `names` has spaces between them. A name that starts with "T." is a word of the language.
struct Row {
  llvm::StringLiteral names, meaning;
};

/// Other names for what exists.
constexpr Row kAliases[] = {
    {"T.Serial", "T.serial"},
    {"T.Unroll T.Vectorized", "T.unroll"},
    {"T.parallel", "T.Parallel"},
    {"T.cdiv tlc.math.cdiv", "T.ceildiv"},
    {"tlc.math.next_power_of_2", "tlc.next_power_of_2"},
    {"tlc.carver.arch.driver.get_num_sms", "tlc.multiprocessor_count"},
};

/// Keywords that only steer TileLang's passes. They are never evaluated.
constexpr Row kHints[] = {
    {"T.Parallel", "coalesced_width prefer_async loop_layout annotations"},
    {"T.serial T.Persistent", "annotations"},
    {"T.unroll T.vectorized", "annotations explicit unroll_factor"},
    {"T.Pipelined", "annotations order stage group sync"},
    {"T.copy", "coalesced_width disable_tma use_tma prefer_async annotations eviction_policy loop_layout"},
    {"T.reduce_sum T.reduce_max T.reduce_min T.reduce_abssum T.reduce_absmax T.reduce_bitand T.reduce_bitor "
     "T.reduce_bitxor",
     "batch annotations"},
    {"T.cumsum T.fill T.clear T.transpose", "annotations"},
};

/// Calls that only steer TileLang's passes. Their arguments are never evaluated.
constexpr llvm::StringLiteral kIgnored =
    "T.set_max_nreg T.inc_max_nreg T.dec_max_nreg T.no_set_max_nreg T.disable_warp_group_reg_alloc "
    "T.annotate_producer_reg_dealloc T.annotate_consumer_reg_alloc";

std::vector<std::string> pathsOf(llvm::StringRef names) {
  std::vector<std::string> paths;
  for (llvm::StringRef name : llvm::split(names, ' '))
    paths.push_back(name.consume_front("T.") ? Library::kLanguage + name.str() : name.str());
  return paths;
}

} // namespace

void remarkIgnored(Context& context, const std::string& what) {
  context.remark(fmt::format("{} only steers TileLang, and is ignored", what));
}

void addVocabulary(Library& library) {
  // Each family of words has a line here, before the tables that may name its words.

  for (const std::string& path : pathsOf(kIgnored))
    library.add("", path, "~", [](Call& call) {
      remarkIgnored(call.context, call.name());
      return Value();
    });
  for (const auto& [names, keywords] : kHints)
    for (const std::string& path : pathsOf(names))
      for (const llvm::StringRef keyword : llvm::split(keywords, ' '))
        library.addHint(path, keyword.str());
  for (const auto& [names, meaning] : kAliases)
    for (const std::string& path : pathsOf(names))
      library.addAlias(path, pathsOf(meaning).front());
}

} // namespace tlc::frontend::tilelang
