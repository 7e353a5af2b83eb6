// The words that select, sort, or fold with a function along one dimension of a tile. This file checks their
// arguments; `words/selecting.py` and `words/folding.py` build them from copies, loops and reductions.
#include "compiler/frontend/ir/Matching.h"
#include "compiler/frontend/ir/Scalars.h"
#include "compiler/frontend/ir/Types.h"
#include "compiler/frontend/library/Library.h"
#include "compiler/frontend/values/Containers.h"

namespace tlc::frontend {
namespace {

/// The lines of a tile, and the checks of what is made of them.
class Lines {
public:
  Lines(Call& call, Value source, std::int64_t usualDimension, bool isInThread = false)
      : call_(call), isInThread_(isInThread), source_(operand(source, "src")), shape_(shapeOf(source_)),
        dimension_(dimensionArgument(call, source_, usualDimension)) {}

  Value source() { return call_.context.make(source_); }
  std::int64_t dimension() const { return dimension_; }
  Integer length() const { return *integerOf(shape_[dimension_]); }

  /// A tile with `count` elements for each line; None stays None. With one, the dimension may be left out.
  Value tileWith(Integer count, Value value, std::string_view parameter) {
    if (value.is<None>())
      return value;
    const Region tile = operand(value, parameter);
    Values wanted = shape_;
    wanted[dimension_] = count;
    Values without = wanted;
    without.erase(without.begin() + dimension_);
    if (!areSameShape(wanted, shapeOf(tile)) && !(count == 1 && areSameShape(without, shapeOf(tile))))
      fail("{} of {} gives the shape {}, but {} has the shape {}", call_.name(),
           describeBuffer(*source_.buffer), describeShape(count == 1 && !without.empty() ? without : wanted),
           describeBuffer(*tile.buffer), describeShape(shapeOf(tile)));
    return call_.context.make(tile);
  }

  Value indicesWith(Integer count, std::string_view parameter) {
    const Value indices = tileWith(count, call_[parameter], parameter);
    if (const auto* tile = indices.as<Region>(); tile && isFloat(dtypeOf(*tile->buffer)))
      fail("{} must hold integers, but {} holds {}", call_.describeArgument(parameter),
           describeBuffer(*tile->buffer), typeName(dtypeOf(*tile->buffer)));
    return indices;
  }

private:
  Region operand(Value value, std::string_view parameter) {
    const Region region = isInThread_ ? call_.region(parameter) : collectiveOperand(call_, parameter, value);
    if (parameter != "src")
      requireUnpacked(call_, region);
    return region;
  }

  Call& call_;
  bool isInThread_; ///< The tiles are local buffers, and each thread folds its own.
  Region source_;
  Values shape_;
  std::int64_t dimension_;
};

Value findExtreme(Call& call, bool isLargest) {
  Lines lines(call, call["src"], -1);
  call.region("dst"); // Refuses None, which `indicesWith` would pass on.
  return call.callWritten("selecting", "extreme",
                          {lines.source(), lines.indicesWith(1, "dst"),
                           lines.tileWith(1, call["values"], "values"), lines.dimension(), isLargest});
}

Value topk(Call& call) {
  Lines lines(call, call["src"], -1);
  const Values shape = shapeOf(collectiveOperand(call, "values"));
  const Integer count = std::ssize(shape) == std::ssize(shapeOf(*lines.source().as<Region>()))
                            ? *integerOf(shape[lines.dimension()])
                            : 0;
  if (count < 1 || count > lines.length())
    fail("{} must have the source's shape, with 1 to {} elements along dimension {}, not the shape {}",
         call.describeArgument("values"), lines.length(), lines.dimension(), describeShape(shape));
  if (call.has("indices") && !areSameShape(shape, shapeOf(call.region("indices"))))
    fail("{} must have the shape of the values, {}", call.describeArgument("indices"), describeShape(shape));
  return call.callWritten("selecting", "topk",
                          {lines.source(), lines.tileWith(count, call["values"], "values"),
                           lines.indicesWith(count, "indices"), lines.dimension(),
                           call.flag("largest", true)});
}

Value sort(Call& call) {
  Lines lines(call, call["src"], -1);
  return call.callWritten(
      "selecting", "sort",
      {lines.source(), lines.tileWith(lines.length(), call.get("dst", call["src"]), "dst"),
       lines.indicesWith(lines.length(), "indices"), lines.dimension(), call.flag("descending")});
}

/// The sources, results, function and dimension that `reduce` and `scan` of `folding.py` begin with.
Values foldArguments(Call& call, Value combine, bool isScan) {
  Values sources = oneOrSeveral(call["src"]),
         results = oneOrSeveral(isScan ? call.get("dst", call["src"]) : call["dst"]);
  if (sources.empty() || sources.size() != results.size())
    fail("{} needs a result for each of its {} sources, not {}", call.name(), sources.size(), results.size());
  Lines lines(call, sources[0], isScan ? 0 : -1);
  for (const auto [source, result] : llvm::zip(sources, results)) {
    toRegion(result, call.describeArgument("dst")); // Refuses None, which `tileWith` would pass on.
    source = lines.tileWith(lines.length(), source, "src");
    result = lines.tileWith(isScan ? lines.length() : 1, result, "dst");
  }
  return {call.context.tuple(sources), call.context.tuple(results), combine, lines.dimension()};
}

Value scan(Call& call, Value combine) {
  Values arguments = foldArguments(call, combine, true);
  arguments.emplace_back(call.flag("reverse"));
  arguments.emplace_back(call.context.within.kernel.getThreads());
  return call.callWritten("folding", "scan", arguments);
}

Value reduce(Call& call) {
  if (call["combine"].is<std::string>()) {
    const Builtin* word = Library::get().findBuiltin(Library::kLanguage + ("reduce_" + call.text("combine")));
    if (!word)
      fail("{} is a function, or a name such as 'sum' or 'max', not '{}'", call.describeArgument("combine"),
           call.text("combine"));
    return call.evaluator.invoke(
        word, {{"", call["src"]}, {"", call["dst"]}, {"", call["dim"]}, {"", call["clear"]}});
  }
  Values arguments = foldArguments(call, call["combine"], false);
  arguments.emplace_back(call.flag("clear", true));
  return call.callWritten("folding", "reduce", arguments);
}

} // namespace

void addFolds(Library& library) {
  for (const bool isLargest : {false, true})
    library.addWord(isLargest ? "argmax" : "argmin", "src dst dim? values?",
                    [isLargest](Call& call) { return findExtreme(call, isLargest); });
  library.addWord("topk", "src values indices? dim? largest?", topk);
  library.addWord("sort", "src dst? dim? descending? indices?", sort);
  library.addWord("reduce", "src dst combine dim? clear?", reduce);
  library.addWord("scan", "src dst combine dim? reverse?",
                  [](Call& call) { return scan(call, call["combine"]); });
  for (const auto& [name, combine] :
       {std::pair{"cumprod", "operator.mul"}, {"cummax", "tlc.language.max"}, {"cummin", "tlc.language.min"}})
    library.addWord(name, "src dst? dim? reverse?",
                    [combine](Call& call) { return scan(call, Library::get().findBuiltin(combine)); });

  for (const char* name : {"reduce_max", "reduce_min", "reduce_absmax"}) {
    const std::string path = Library::kLanguage + std::string(name);
    library.extend(path, "* nan_propagate?", [path](Call& call, const auto& ignoringNan) {
      if (!call.flag("nan_propagate") || !isFloat(dtypeOf(*call.region("dst").buffer)))
        return ignoringNan(call);
      const bool isInThread = isBetweenLocals(call);
      Lines lines(call, call["src"], -1, isInThread);
      return call.callWritten("folding", "spread_nan",
                              {lines.source(), lines.tileWith(1, call["dst"], "dst"), lines.dimension(),
                               call.flag("clear", true), Library::get().findBuiltin(path), isInThread});
    });
  }
}

} // namespace tlc::frontend
