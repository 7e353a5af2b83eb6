// Iterates over, indexes and changes compile-time containers.
#include "compiler/frontend/values/Containers.h"

#include "compiler/frontend/ir/Arithmetic.h"
#include "compiler/frontend/ir/Scalars.h"
#include "compiler/frontend/values/Classes.h"
#include "compiler/frontend/values/Folder.h"
#include "compiler/frontend/values/Text.h"

#include "llvm/Support/ConvertUTF.h"

namespace tlc::frontend {
namespace {

std::vector<std::string_view> charactersOf(std::string_view text) {
  std::vector<std::string_view> characters;
  for (; !text.empty(); text.remove_prefix(characters.back().size()))
    characters.push_back(text.substr(0, llvm::getNumBytesForUTF8(text[0])));
  return characters;
}

/// Keys that are equal have the same text.
std::string keyText(Context& context, Value key, int depth = 0) {
  if (depth > limits::kNesting)
    exceedLimit("nesting", limits::kNesting, "levels");
  key = plainOf(key);
  if (const auto* space = key.as<Namespace>())
    return space->path;
  if (key.is<Buffer>() || key.is<Function>() || key.is<const Builtin>() || key.is<Class>() ||
      (key.is<Instance>() && classOf(key)->kind == Class::Kind::Plain))
    return fmt::format("{}", key.identity());
  if (isRunTime(key) && (depth == 0 || !constantOf(key)))
    failAsRunTime(context, key, "a key");
  if (key.is<Dict>() || (key.is<Sequence>() && key.as<Sequence>()->kind != Sequence::Kind::Tuple))
    fail("{} cannot be a key", describe(key));
  if (const auto* tuple = key.as<Sequence>()) {
    std::string text = "(";
    for (const Value item : tuple->items) {
      context.spend(1);
      Context::checkListSize((text += keyText(context, item, depth + 1) + ",").size());
    }
    return text + ")";
  }
  const auto* real = key.as<double>();
  if (real && std::fabs(*real) < 0x1p100 && *real == std::floor(*real))
    key = static_cast<Integer>(*real);
  return toRepr(context, integerOf(key) ? *integerOf(key) : key);
}

Integer countSteps(Integer start, Integer stop, Integer step) {
  return std::max<Integer>((stop - start + step + (step > 0 ? -1 : 1)) / step, 0);
}

std::vector<std::size_t> positionsOf(Context& context, const Slice& slice, std::size_t count) {
  const auto size = static_cast<std::int64_t>(count);
  const std::int64_t step = slice.step.is<None>() ? 1 : toConstant(context, slice.step, "a slice's step");
  if (step == 0)
    fail("a slice's step cannot be 0");
  const std::int64_t first = step > 0 ? 0 : -1, last = first + size;
  const auto resolve = [&](Value bound, std::int64_t otherwise) {
    if (bound.is<None>())
      return otherwise;
    const std::int64_t position = toConstant(context, bound, "a slice's bound");
    return std::clamp(position < 0 ? position + size : position, first, last);
  };
  const std::int64_t start = resolve(slice.start, step > 0 ? first : last);
  const Integer steps = countSteps(start, resolve(slice.stop, step > 0 ? last : first), step);
  std::vector<std::size_t> positions(steps);
  for (std::int64_t i = 0; i < steps; ++i)
    positions[i] = start + i * step;
  return positions;
}

} // namespace

Iterator iterate(Context& context, Value iterable) {
  if (auto* generator = iterable.as<Generator>()) {
    if (generator->block != context.within.block && context.within.block &&
        context.within.block->kind == "loop")
      fail("a generator from outside the run-time loop on line {} would be used up by its first iteration; "
           "make it a tuple",
           context.within.block->location.line);
    if (generator->isUsedUp)
      context.warn("this generator is used up, so it gives nothing more; make it a tuple to use it again");
    return [generator] {
      const std::optional<Value> item = generator->isUsedUp ? std::nullopt : generator->next();
      generator->isUsedUp = !item;
      return item;
    };
  }
  // As in Python, a loop over a list also meets what its body appends.
  if (const auto* sequence = iterable.as<Sequence>())
    return [&context, sequence, next = std::size_t{0}]() mutable {
      context.spend(1);
      return next < sequence->items.size() ? std::optional(sequence->items[next++]) : std::nullopt;
    };
  // A range is not made into a list, which has a limit of its own.
  const auto* range = iterable.as<Loop>();
  return [range, count = lengthOf(context, iterable), items = range ? Values{} : itemsOf(context, iterable),
          next = Integer{0}]() mutable -> std::optional<Value> {
    if (next == count)
      return std::nullopt;
    return range ? *constantOf(range->start) + next++ * *constantOf(range->step) : items[next++];
  };
}

Value makeGenerator(Context& context, Iterator next) {
  return context.make(Generator{std::move(next), context.within.block});
}

Values itemsOf(Context& context, Value iterable) {
  if (iterable.is<Generator>()) {
    Values items;
    for (const Iterator next = iterate(context, iterable); const std::optional<Value> item = next();) {
      items.push_back(*item);
      Context::checkListSize(items.size());
    }
    return items;
  }
  const Integer length = lengthOf(context, iterable);
  Context::checkListSize(length);
  context.spend(static_cast<std::int64_t>(length));
  if (const auto* sequence = iterable.as<Sequence>())
    return sequence->items;
  if (const auto* dict = iterable.as<Dict>())
    return dict->keys;
  if (const auto* type = iterable.as<Class>())
    return type->enumerators;
  Values items;
  if (const auto* text = iterable.as<std::string>())
    for (const std::string_view character : charactersOf(*text))
      items.push_back(context.string(std::string(character)));
  else
    for (const auto* range = iterable.as<Loop>(); static_cast<Integer>(items.size()) < length;)
      items.emplace_back(*constantOf(range->start) + *constantOf(range->step) * items.size());
  return items;
}

Integer lengthOf(Context& context, Value container) {
  if (const auto* sequence = container.as<Sequence>())
    return sequence->items.size();
  if (const auto* dict = container.as<Dict>())
    return dict->keys.size();
  if (const auto* type = container.as<Class>(); type && type->kind == Class::Kind::Enum)
    return type->enumerators.size();
  if (const auto* text = container.as<std::string>()) {
    context.spend(static_cast<std::int64_t>(text->size() / 8));
    return charactersOf(*text).size();
  }
  const auto* range = container.as<Loop>();
  if (!range || range->kind != Loop::Kind::Range)
    fail("expected a tuple, list, dict, string or range, but found {}", describe(container));
  const auto bound = [&](Value value) { return toConstant(context, value, "this range"); };
  return countSteps(bound(range->start), bound(range->stop), bound(range->step));
}

Value contains(Context& context, Value container, Value item) {
  if (const std::optional<Value> answer = context.callMethod(container, "__contains__", {item}))
    return truthOf(context, *answer);
  if (const auto* dict = container.as<Dict>())
    return findEntry(context, *dict, item) != nullptr;
  if (const auto* text = container.as<std::string>()) {
    const auto* part = item.as<std::string>();
    if (!part)
      fail("only a string can be in a string, not {}", describe(item));
    context.spend(static_cast<std::int64_t>(text->size() * (1 + part->size() / 64) / 8));
    return text->find(*part) != std::string::npos;
  }
  Value found = false;
  for (const Value candidate : itemsOf(context, container))
    found =
        applyBinary(context, Operator::BitOr, found, applyBinary(context, Operator::Equal, item, candidate));
  return found;
}

std::size_t toPosition(Context& context, Value index, std::size_t size) {
  if (isRunTime(index) && !constantOf(index))
    failUnlessUnrolled(
        "a tuple or list takes a compile-time index, which only a short 'range' gives in a kernel; loop "
        "over the items themselves, or keep them in a T.alloc_local buffer");
  const std::int64_t given = toConstant(context, index, "an index");
  const auto count = static_cast<std::int64_t>(size);
  if (given < -count || given >= count)
    fail("the index {} is out of range for {} items", given, size);
  return given < 0 ? given + count : given;
}

Value getItem(Context& context, Value container, Value index) {
  if (const auto* dict = container.as<Dict>()) {
    const Value* entry = findEntry(context, *dict, index);
    if (!entry)
      fail("the dict has no key {}", toRepr(context, index));
    return *entry;
  }
  if (const auto* type = container.as<Class>(); type && type->kind == Class::Kind::Enum) {
    const std::optional<Value> member = findMember(*type, toText(context, index));
    if (!member)
      fail("{} has no member {}", type->name, toRepr(context, index));
    return *member;
  }
  const auto* sequence = container.as<Sequence>();
  if (sequence ? sequence->kind == Sequence::Kind::Set
               : !container.is<std::string>() && !container.is<Loop>() && !container.is<Generator>())
    fail("{} cannot be indexed", describe(container));
  const Values expanded = sequence ? Values{} : itemsOf(context, container);
  const Values& items = sequence ? sequence->items : expanded;
  const auto* slice = index.as<Slice>();
  if (!slice)
    return items[toPosition(context, index, items.size())];

  Values chosen;
  for (const std::size_t position : positionsOf(context, *slice, items.size()))
    chosen.push_back(items[position]);
  if (!container.is<std::string>())
    return context.sequence(sequence ? sequence->kind : Sequence::Kind::List, std::move(chosen));
  std::string text;
  for (const Value character : chosen)
    text += *character.as<std::string>();
  return context.string(std::move(text));
}

void setItem(Context& context, Value container, Value index, Value item) {
  if (auto* dict = container.as<Dict>()) {
    checkChangeable(context, dict->block);
    const auto [entry, isNew] = dict->positions.try_emplace(keyText(context, index), dict->keys.size());
    if (isNew) {
      Context::checkListSize(dict->positions.size());
      dict->keys.push_back(index);
      dict->values.emplace_back();
    }
    dict->values[entry->second] = item;
    return;
  }
  auto* list = container.as<Sequence>();
  if (!list || list->kind != Sequence::Kind::List)
    fail("cannot assign to an item of {}", describe(container));
  checkChangeable(context, list->block);
  list->items[toPosition(context, index, list->items.size())] = item;
}

Value removeItem(Context& context, Value container, Value index) {
  const Value item = getItem(context, container, index);
  if (auto* dict = container.as<Dict>()) {
    checkChangeable(context, dict->block);
    const Dict old = std::exchange(*dict, Dict{dict->block});
    context.spend(std::ssize(old.keys));
    for (const auto [key, value] : llvm::zip(old.keys, old.values))
      if (keyText(context, key) != keyText(context, index))
        setItem(context, dict, key, value);
    return item;
  }
  setItem(context, container, index, item);
  Values& items = container.as<Sequence>()->items;
  context.spend(std::ssize(items) / 16);
  items.erase(items.begin() + static_cast<std::ptrdiff_t>(toPosition(context, index, items.size())));
  return item;
}

void checkChangeable(Context& context, const RunTimeBlock* block, std::string_view what) {
  const RunTimeBlock* current = context.within.block;
  if (block != current && current)
    failUnlessUnrolled("{} from outside the run-time {} on line {} cannot be changed inside it; use "
                       "T.alloc_local or T.alloc_var",
                       what, current->kind, current->location.line);
}

Value makeSet(Context& context, const Values& items) {
  Dict* unique = makeDict(context);
  for (const Value item : items)
    setItem(context, unique, item, {});
  return context.sequence(Sequence::Kind::Set, unique->keys);
}

Dict* makeDict(Context& context) {
  context.spend(8);
  return context.make(Dict{context.within.block});
}

const Value* findEntry(Context& context, const Dict& dict, Value key) {
  const auto entry = dict.positions.find(keyText(context, key));
  return entry == dict.positions.end() ? nullptr : &dict.values[entry->second];
}

void updateDict(Context& context, Dict& dict, Value entries) {
  for (const Value item : itemsOf(context, entries)) {
    const Values pair =
        entries.is<Dict>() ? Values{item, getItem(context, entries, item)} : itemsOf(context, item);
    if (pair.size() != 2)
      fail("an entry of a dict is a pair, not {} items", pair.size());
    setItem(context, &dict, pair[0], pair[1]);
  }
}

} // namespace tlc::frontend
