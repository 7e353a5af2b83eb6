// Python's built-in functions.
#include "compiler/frontend/ir/Arithmetic.h"
#include "compiler/frontend/ir/Scalars.h"
#include "compiler/frontend/ir/Types.h"
#include "compiler/frontend/library/Library.h"
#include "compiler/frontend/values/Containers.h"
#include "compiler/frontend/values/Folder.h"
#include "compiler/frontend/values/Text.h"

#include "llvm/ADT/StringExtras.h"

#include <list>

namespace tlc::frontend {
namespace {

Values itemsOrNothing(Call& call) {
  return call.has("items") ? itemsOf(call.context, call["items"]) : Values{};
}

/// A stable order, by the call's `key` if it has one.
Values sorted(Call& call, const Values& items, bool isDescending) {
  // A list's merge sort stays within its bounds even if the keys, like NaNs, have no consistent order.
  std::list<std::pair<Value, Value>> keyed;
  for (const Value item : items)
    keyed.emplace_back(call.has("key") ? call.evaluator.invoke(call["key"], {{"", item}}) : item, item);
  keyed.sort([&](const auto& a, const auto& b) {
    const Value isBefore =
        foldBinary(call.context, isDescending ? Operator::Greater : Operator::Less, a.first, b.first);
    return *isBefore.as<bool>();
  });
  const auto ordered = llvm::make_second_range(keyed);
  return {ordered.begin(), ordered.end()};
}

Value toInt(Call& call) {
  const Value value = call.get("x", 0);
  if (const auto* text = value.as<std::string>()) {
    std::int64_t parsed = 0;
    const std::int64_t base = call.integer("base", 10);
    if (base < 0 || base == 1 || base > 36 || llvm::StringRef(*text).trim().getAsInteger(base, parsed))
      fail("'{}' is not an integer", *text);
    return parsed;
  }
  const mlir::Type type = naturalType(call.context, value);
  if (isRunTime(value))
    return cast(call.context, value, type.isUnsignedInteger(64) ? type : call.context.builder.getIndexType());
  return value.is<double>() ? truncate(*value.as<double>()) : *integerOf(value);
}

Value toFloat(Call& call) {
  const Value value = call.get("x", 0);
  if (const auto* text = value.as<std::string>()) {
    double parsed = 0;
    if (!llvm::to_float(llvm::StringRef(*text).trim(), parsed) || text->empty())
      fail("'{}' is not a float", *text);
    return parsed;
  }
  const mlir::Type type = naturalType(call.context, value);
  if (isRunTime(value))
    return cast(call.context, value, type.isF64() ? type : call.context.builder.getF32Type());
  return *realOf(value);
}

Value roundNumber(Call& call) {
  const Value number = call["number"];
  if (!call.has("ndigits")) {
    const auto* real = number.as<double>();
    return real ? truncate(std::nearbyint(*real)) : roundToEven(call.context, number);
  }
  if (!realOf(number))
    failAsRunTime(call.context, number, "a number that is rounded to digits");
  const std::int64_t digits = std::clamp<std::int64_t>(call.integer("ndigits"), -30, 400);
  if (digits >= 0 && !number.is<double>())
    return number;
  const double unit = std::pow(10, -digits);
  double rounded = std::nearbyint(*realOf(number) / unit) * unit;
  if (digits >= 0) // Decimal text rounds the exact value, as Python does.
    llvm::to_float(fmt::format("{:.{}f}", *realOf(number), digits), rounded);
  return number.is<double>() ? Value(rounded) : Value(truncate(rounded));
}

/// One tuple for each position of the shortest iterable.
Iterator zip(Context& context, const Values& iterables, bool isStrict) {
  std::vector<Iterator> columns;
  for (const Value iterable : iterables)
    columns.push_back(iterate(context, iterable));
  return [&context, columns, isStrict, rows = 0]() mutable -> std::optional<Value> {
    Values row;
    for (const Iterator& column : columns) {
      if (const std::optional<Value> item = column())
        row.push_back(*item);
      else if (!isStrict)
        return std::nullopt;
    }
    if (row.empty())
      return std::nullopt;
    if (row.size() < columns.size())
      fail("zip got iterables of different lengths: one ends after {} items", rows);
    ++rows;
    return context.tuple(std::move(row));
  };
}

/// A list, which can be used again, unless the items come from a generator.
Value iterableOf(Context& context, const Values& sources, Iterator next) {
  const Value generator = makeGenerator(context, std::move(next));
  return llvm::any_of(sources, std::mem_fn(&Value::is<Generator>))
             ? generator
             : context.list(itemsOf(context, generator));
}

/// Stops at the first compile-time item that decides the result.
Value foldTruths(Call& call, Operator op) {
  const bool decisive = op == Operator::BitOr;
  Value result = !decisive;
  for (const Iterator next = iterate(call.context, call["items"]);
       const std::optional<Value> item = next();) {
    call.context.spend(1);
    const Value truth = truthOf(call.context, *item);
    result = applyBinary(call.context, op, result, truth);
    if (truth.is<bool>() && *truth.as<bool>() == decisive)
      break;
  }
  return result;
}

void addConversions(Library& library) {
  library.add("", "int", "x? base?", toInt);
  library.add("", "float", "x?", toFloat);
  library.add("", "bool", "x?", [](Call& call) { return truthOf(call.context, call["x"]); });
  library.add("", "str", "x",
              [](Call& call) { return call.context.string(toText(call.context, call["x"])); });
  library.add("", "repr", "x",
              [](Call& call) { return call.context.string(toRepr(call.context, call["x"])); });
  library.add("", "tuple", "items?", [](Call& call) { return call.context.tuple(itemsOrNothing(call)); });
  library.add("", "list", "items?", [](Call& call) { return call.context.list(itemsOrNothing(call)); });
  library.add("", "set frozenset", "items?",
              [](Call& call) { return makeSet(call.context, itemsOrNothing(call)); });
  library.add("", "dict", "* **", [](Call& call) {
    Dict* dict = makeDict(call.context);
    for (const Value entries : call.rest)
      updateDict(call.context, *dict, entries);
    for (const Argument& entry : call.keywords)
      setItem(call.context, dict, call.context.string(std::string(entry.keyword)), entry.value);
    return dict;
  });
  library.add("", "slice", "start stop? step?", [](Call& call) {
    return call.context.make(call.isGiven("stop") ? Slice{call["start"], call["stop"], call["step"]}
                                                  : Slice{{}, call["start"]});
  });
}

void addIteration(Library& library) {
  library.add("", "range", "start stop? step?",
              [](Call& call) { return makeRange(call, Loop::Kind::Range); });
  library.add("", "len", "items", [](Call& call) -> Value {
    if (const std::optional<Value> length = call.context.callMethod(call["items"], "__len__", {}))
      return *length;
    const auto* buffer = call["items"].as<Buffer>();
    return buffer && !buffer->shape.empty() ? buffer->shape[0] : lengthOf(call.context, call["items"]);
  });
  library.add("", "iter", "& items",
              [](Call& call) { return makeGenerator(call.context, iterate(call.context, call["items"])); });
  library.add("", "next", "& items *", [](Call& call) {
    if (!call["items"].is<Generator>())
      fail("next takes a generator, not {}", describe(call["items"]));
    const std::optional<Value> item = iterate(call.context, call["items"])();
    if (!item && call.rest.empty())
      fail("the generator has no further item");
    return item ? *item : call.rest[0];
  });
  library.add("", "zip", "& * strict?", [](Call& call) {
    return iterableOf(call.context, call.rest, zip(call.context, call.rest, call.flag("strict")));
  });
  library.add("", "enumerate", "& items start?", [](Call& call) {
    return iterableOf(call.context, {call["items"]},
                      [&context = call.context, next = iterate(call.context, call["items"]),
                       position = Integer{call.integer("start")}]() mutable -> std::optional<Value> {
                        const std::optional<Value> item = next();
                        return item ? std::optional(context.tuple({position++, *item})) : std::nullopt;
                      });
  });
  library.add("", "reversed", "items", [](Call& call) {
    const Values items = itemsOf(call.context, call["items"]);
    return call.context.list({items.rbegin(), items.rend()});
  });
  library.add("", "sorted", "items key? reverse?", [](Call& call) {
    return call.context.list(sorted(call, itemsOf(call.context, call["items"]), call.flag("reverse")));
  });
  library.add("", "map", "& function *", [](Call& call) {
    const Iterator rows = zip(call.context, call.rest, false);
    return makeGenerator(
        call.context,
        [rows, &evaluator = call.evaluator, function = call["function"]]() -> std::optional<Value> {
          const std::optional<Value> row = rows();
          if (!row)
            return std::nullopt;
          return evaluator.invoke(function, positional(row->as<Sequence>()->items));
        });
  });
  library.add("", "sum", "items start?", [](Call& call) {
    Value total = call.get("start", 0);
    for (const Value item : itemsOf(call.context, call["items"]))
      total = add(call.context, total, item);
    return total;
  });
  library.add("", "all", "& items", [](Call& call) { return foldTruths(call, Operator::BitAnd); });
  library.add("", "any", "& items", [](Call& call) { return foldTruths(call, Operator::BitOr); });
}

void addModules(Library& library) {
  library.addWritten("python", "filter hex bin format functools.partial functools.reduce itertools.product "
                               "itertools.chain itertools.accumulate itertools.permutations "
                               "itertools.combinations copy.copy copy.deepcopy types.SimpleNamespace "
                               "operator.getitem operator.itemgetter operator.attrgetter");
  constexpr std::array kOperators{"or_", "xor",     "and_",     "lshift", "rshift", "add", "sub",
                                  "mul", "truediv", "floordiv", "mod",    "matmul", "pow", "lt",
                                  "le",  "gt",      "ge",       "eq",     "ne"};
  for (const auto [position, name] : llvm::enumerate(kOperators))
    library.add("operator.", name, "a b", [op = static_cast<Operator>(position)](Call& call) {
      return applyBinary(call.context, op, call["a"], call["b"]);
    });
  for (const auto& [name, op] : {std::pair{"neg", Operator::Negate},
                                 {"pos", Operator::Plus},
                                 {"invert", Operator::Invert},
                                 {"not_", Operator::Not}})
    library.add("operator.", name, "a", [op](Call& call) { return applyUnary(call.context, op, call["a"]); });
  library.add("", "typing.cast", "type@ value", [](Call& call) { return call["value"]; });
  library.addConstant("typing.TYPE_CHECKING", 0.0);
  library.add("", "warnings.warn", "message ~", [](Call& call) {
    call.context.warn(toText(call.context, call["message"]));
    return Value();
  });
}

} // namespace

Integer truncate(double real) {
  if (!(std::fabs(real) < 0x1p126))
    fail("the float {} cannot be made an integer", real);
  return static_cast<Integer>(real);
}

Value extremeOf(Call& call, bool isMaximum) {
  const Values items = call.rest.size() == 1 ? itemsOf(call.context, call.rest[0]) : call.rest;
  if (items.empty() && !call.isGiven("default"))
    fail("{} needs at least one value", call.name());
  if (items.empty())
    return call["default"];
  if (call.has("key"))
    return sorted(call, items, isMaximum).front();
  Value best = items.front();
  for (const Value item : llvm::drop_begin(items))
    best = (isMaximum ? maximum : minimum)(call.context, best, item);
  return best;
}

void addPythonFunctions(Library& library) {
  addConversions(library);
  addIteration(library);
  addModules(library);
  library.add("", "min", "* key? default?", [](Call& call) { return extremeOf(call, false); });
  library.add("", "max", "* key? default?", [](Call& call) { return extremeOf(call, true); });
  library.add("", "abs operator.abs tlc.language.abs", "x",
              [](Call& call) { return absolute(call.context, call["x"]); });
  library.add("", "round", "number ndigits?", roundNumber);
  library.add("", "divmod", "a b", [](Call& call) {
    return call.context.tuple(
        {floorDivide(call.context, call["a"], call["b"]), modulo(call.context, call["a"], call["b"])});
  });
  // The library never prints, so the text becomes a remark.
  library.add("", "print", "* sep? end? flush?", [](Call& call) {
    std::vector<std::string> parts;
    for (const Value value : call.rest)
      parts.push_back(isRunTime(value) ? "<" + describe(value) + ">" : toText(call.context, value));
    call.context.remark(*call.context.string(llvm::join(parts, call.text("sep", " "))).as<std::string>());
    return Value();
  });
}

} // namespace tlc::frontend
