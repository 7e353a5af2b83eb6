// TVM's vectors. The IR has none: `words/vectors.py` keeps a number for each lane, and the passes find the
// wide accesses. This file hands a word over to it when one of the arguments is a vector.
#include "compiler/frontend/ir/Arithmetic.h"
#include "compiler/frontend/ir/Scalars.h"
#include "compiler/frontend/ir/Types.h"
#include "compiler/frontend/tilelang/Threads.h"
#include "compiler/frontend/values/Classes.h"

namespace tlc::frontend::tilelang {
namespace {

constexpr const char* kFile = "vectors";

bool isVector(Value value) { return classOf(value) && findMember(*classOf(value), "__lanes__"); }

bool holdsVector(Value index) {
  const auto* indices = index.as<Sequence>();
  return indices ? llvm::any_of(indices->items, isVector) : isVector(index);
}

bool namesVectors(Value dtype) { return dtype.is<std::string>() && isVectorType(*dtype.as<std::string>()); }

/// Has `function` take the place of a word wherever one of these parameters is a vector or names its type.
void divert(Library& library, llvm::StringRef word, const std::string& function,
            const std::vector<std::string>& parameters) {
  library.extend(Library::kLanguage + word.str(), "", [=](Call& call, const auto& before) {
    Values arguments;
    for (const std::string& parameter : parameters)
      arguments.push_back(call[parameter]);
    return llvm::any_of(arguments, [](Value one) { return isVector(one) || namesVectors(one); })
               ? call.callWritten(kFile, function, arguments)
               : before(call);
  });
}

/// So many neighbours, from the element that a load, a slice, a buffer or a pointer starts at.
Value runAt(Call& call) {
  Region run = elementAt(call["start"], "the place of a vector");
  if (run.axes.empty())
    fail("a vector lies in a row of a buffer, not in {}", describeBuffer(*run.buffer));
  run.axes.back() = {run.axes.back().offset, call.integer("count"), false};
  return call.context.make(run);
}

/// Adds the dot product of two vectors of four int8 to `C`. `A` and `B` are their first elements.
Value dp4a(Call& call) {
  Context& context = call.context;
  const auto at = [&](std::string_view parameter, std::int64_t position) {
    Region element = call.region(parameter);
    if (element.axes.empty() && position > 0)
      fail("{} must be a buffer, or the first of four of its elements", call.describeArgument(parameter));
    return element.axes.empty() ? element
                                : elementOf(context, element, {std::ssize(element.axes) - 1}, {position});
  };
  const mlir::Type wide = context.builder.getI32Type();
  for (const auto& [parameter, bits] : {std::pair{"A", 8}, {"B", 8}, {"C", 32}})
    if (!dtypeOf(*call.region(parameter).buffer).isSignlessInteger(bits))
      fail("{} must hold int{}", call.describeArgument(parameter), bits);
  Value total = load(context, at("C", 0));
  for (const std::int64_t position : {0, 1, 2, 3})
    total = add(context, total,
                multiply(context, cast(context, load(context, at("A", position)), wide),
                         cast(context, load(context, at("B", position)), wide)));
  store(context, at("C", 0), total);
  return {};
}

} // namespace

bool isVectorType(llvm::StringRef name) {
  const auto [element, lanes] = name.rsplit('x');
  return llvm::is_contained({"2", "4", "8", "16", "32", "64"}, lanes) && findDtypeName(element) &&
         dtypeBits(element) >= 8;
}

std::optional<Value> loadLanes(Evaluator& evaluator, Value buffer, Value index) {
  if (!holdsVector(index))
    return std::nullopt;
  return evaluator.invoke(evaluator.writtenWord(kFile, "load"), {{"", buffer}, {"", index}});
}

bool storeLanes(Evaluator& evaluator, Value buffer, Value index, Value value) {
  if (!holdsVector(index) && !isVector(value) && !value.is<Region>())
    return false;
  evaluator.invoke(evaluator.writtenWord(kFile, "store"), {{"", buffer}, {"", index}, {"", value}});
  return true;
}

void addVectors(Library& library) {
  library.addWord("dp4a", "A B C", dp4a);
  library.add("tilelang.", "run_at", "start count", runAt);
  library.add("tilelang.", "dtype_at", "start", [](Call& call) {
    return call.context.string(typeName(dtypeOf(*elementAt(call["start"], "the place of a vector").buffer)));
  });
  for (const char* word : {"cast", "Cast"})
    divert(library, word, "cast", {"value", "dtype"});
  divert(library, "reinterpret", "reinterpret", {"value", "dtype"});
  divert(library, "view", "view", {"src", "shape", "dtype"});
  for (const char* word : {"alloc_local", "alloc_shared"})
    divert(library, word, word, {"shape", "dtype"});
}

} // namespace tlc::frontend::tilelang
