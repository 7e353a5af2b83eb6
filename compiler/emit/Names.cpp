// Turns any text into an identifier that is safe in device source and unique in its scope.
#include "compiler/emit/Names.h"

#include "dialects/simt/Simt.h"

#include "llvm/ADT/StringExtras.h"

using namespace mlir;

namespace tlc::emit {
namespace {

constexpr std::size_t kLongestStem = 48;
constexpr StringLiteral kTemporary = "v";

constexpr StringLiteral kKeywords =
    "alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t char32_t "
    "class co_await co_return co_yield compl concept const const_cast consteval constexpr constinit continue "
    "decltype default delete do double dynamic_cast else enum explicit export extern false float for friend "
    "goto if inline int long mutable namespace new noexcept not not_eq nullptr operator or or_eq private "
    "protected public register reinterpret_cast requires restrict return short signed sizeof static "
    "static_assert static_cast struct switch template this thread_local throw true try typedef typeid "
    "typename typeof union unsigned using virtual void volatile wchar_t while xor xor_eq "
    // Built-in variables and predefined macros.
    "blockDim blockIdx gridDim threadIdx warpSize errno i386 linux unix NAN STD "
    // What the source takes from the templates.
    "tlc i8 i16 i32 i64 u8 u16 u32 u64 f16 bf16 f32 f64 e4m3 e5m2 e4m3fnuz e5m2fnuz e8m0";

bool isReserved(StringRef name) {
  static const llvm::StringSet<> reserved(llvm::from_range, llvm::split(kKeywords, ' '));
  // Macros take no notice of scopes, and compilers define them under names of these kinds.
  const bool mayBeMacro = (name.size() > 3 && llvm::none_of(name, llvm::isLower)) ||
                          name.starts_with("cuda") || name.starts_with("hipTextureType") ||
                          name.starts_with("NV_");
  return mayBeMacro || reserved.contains(name);
}

/// Letters and digits with single underscores between them, since C++ reserves other uses of underscores.
std::string stemOf(StringRef wish) {
  std::string stem;
  for (const char c : wish.take_front(kLongestStem)) {
    if (llvm::isAlnum(c))
      stem += c;
    else if (!stem.empty() && stem.back() != '_')
      stem += '_';
  }
  if (stem.ends_with('_'))
    stem.pop_back();
  return stem.empty() || llvm::isDigit(stem.front()) ? kTemporary.str() + stem : stem;
}

} // namespace

Names::Scope::~Scope() {
  for (; names_.claims_.size() > start_; names_.claims_.pop_back()) {
    const Claim& claim = names_.claims_.back();
    names_.taken_.erase(claim.name);
    *claim.counter = claim.earlierCount;
  }
}

std::string Names::claim(StringRef wish) {
  const std::string stem = stemOf(wish);
  unsigned& counter = counters_[stem];
  const unsigned earlierCount = counter;
  std::string name;
  do {
    ++counter;
    if (stem == kTemporary && wish != kTemporary)
      name = stem + std::to_string(counter);
    else
      name = counter == 1 ? stem : stem + "_" + std::to_string(counter);
    if (isReserved(stem))
      name += '_';
  } while (!taken_.insert(name).second);
  claims_.push_back({name, &counter, earlierCount});
  return name;
}

std::vector<std::string> entryNames(tile::ProgramOp program) {
  // The suffix keeps entries apart from `main` and from the functions of the C library.
  constexpr StringLiteral kSuffix = "_kernel";
  Names names;
  std::vector<std::string> entries;
  for (simt::KernelOp kernel : program.getOps<simt::KernelOp>()) {
    StringRef name = kernel.getName();
    name.consume_back(kSuffix);
    entries.push_back(names.claim((name.take_front(kLongestStem - kSuffix.size()) + kSuffix).str()));
  }
  return entries;
}

} // namespace tlc::emit
