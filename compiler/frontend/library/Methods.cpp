// The methods of strings, lists, tuples and dicts.
#include "compiler/frontend/ir/Scalars.h"
#include "compiler/frontend/library/Library.h"
#include "compiler/frontend/values/Containers.h"
#include "compiler/frontend/values/Folder.h"
#include "compiler/frontend/values/Text.h"

#include "llvm/ADT/StringExtras.h"

namespace tlc::frontend {
namespace {

using llvm::StringRef;

constexpr const char* kWhitespace = " \t\n\v\f\r";

StringRef selfText(Call& call) {
  const std::string& text = *call["self"].as<std::string>();
  call.context.spend(static_cast<std::int64_t>(text.size() / 8));
  return text;
}

llvm::SmallVector<StringRef> piecesOf(Call& call, std::string_view separatorName, std::int64_t cuts = -1) {
  const std::string separator = call.text(separatorName);
  if (separator.empty())
    fail("{} cannot be empty", call.describeArgument(separatorName));
  llvm::SmallVector<StringRef> pieces;
  selfText(call).split(pieces, separator, static_cast<int>(std::clamp<std::int64_t>(cuts, -1, INT32_MAX)));
  return pieces;
}

Value join(Context& context, llvm::ArrayRef<StringRef> pieces, StringRef separator) {
  Integer size = 0;
  for (const StringRef piece : pieces)
    Context::checkListSize((size += piece.size() + separator.size()) - separator.size());
  return context.string(llvm::join(pieces, separator));
}

Value split(Call& call) {
  llvm::SmallVector<StringRef> pieces;
  if (call.has("sep"))
    pieces = piecesOf(call, "sep", call.integer("maxsplit", -1));
  else
    for (StringRef rest = selfText(call); !(rest = rest.ltrim()).empty();
         rest = rest.substr(pieces.back().size()))
      pieces.push_back(std::ssize(pieces) == call.integer("maxsplit", -1) ? rest
                                                                          : rest.take_until(llvm::isSpace));
  Values strings;
  for (const StringRef piece : pieces)
    strings.push_back(call.context.string(piece.str()));
  return call.context.list(std::move(strings));
}

Value format(Call& call) {
  std::string result;
  std::size_t nextPosition = 0;
  for (StringRef rest = selfText(call); !rest.empty(); Context::checkListSize(result.size())) {
    if (rest.front() != '{' || rest.starts_with("{{")) {
      result += rest.front();
      rest = rest.drop_front(rest.starts_with("{{") || rest.starts_with("}}") ? 2 : 1);
      continue;
    }
    const auto [field, after] = rest.drop_front().split('}');
    const auto [name, style] = field.split(':');
    std::size_t position = name.empty() ? nextPosition++ : SIZE_MAX;
    name.getAsInteger(10, position);
    const auto keyword = std::ranges::find(call.keywords, std::string_view(name), &Argument::keyword);
    if (position >= call.rest.size() && keyword == call.keywords.end())
      fail("format has no value for the field {{{}}}", field.str());
    result += formatValue(call.context, position < call.rest.size() ? call.rest[position] : keyword->value,
                          style.str());
    rest = after;
  }
  return call.context.string(std::move(result));
}

Value hasAffix(Call& call, bool atStart) {
  return llvm::any_of(oneOrSeveral(call["affix"]), [&](Value affix) {
    const std::string text = toText(call.context, affix);
    return atStart ? selfText(call).starts_with(text) : selfText(call).ends_with(text);
  });
}

void addStringMethods(Library& library) {
  const auto addEdit = [&](StringRef name, StringRef signature,
                           std::string (*edit)(StringRef, const std::string&)) {
    library.add("<str>.", name, signature, [edit](Call& call) {
      return call.context.string(edit(selfText(call), call.text("text", kWhitespace)));
    });
  };
  addEdit("lower", "self", [](StringRef self, const std::string&) { return self.lower(); });
  addEdit("upper", "self", [](StringRef self, const std::string&) { return self.upper(); });
  addEdit("strip", "self text?",
          [](StringRef self, const std::string& text) { return self.trim(text).str(); });
  addEdit("lstrip", "self text?",
          [](StringRef self, const std::string& text) { return self.ltrim(text).str(); });
  addEdit("rstrip", "self text?",
          [](StringRef self, const std::string& text) { return self.rtrim(text).str(); });
  addEdit("removeprefix", "self text", [](StringRef self, const std::string& text) {
    self.consume_front(text);
    return self.str();
  });
  addEdit("removesuffix", "self text", [](StringRef self, const std::string& text) {
    self.consume_back(text);
    return self.str();
  });
  for (const auto& [name, holds] : {std::pair{"isdigit", &llvm::isDigit}, {"isalpha", &llvm::isAlpha}})
    library.add("<str>.", name, "self", [holds](Call& call) {
      return !selfText(call).empty() && llvm::all_of(selfText(call), holds);
    });
  library.add("<str>.", "startswith", "self affix", [](Call& call) { return hasAffix(call, true); });
  library.add("<str>.", "endswith", "self affix", [](Call& call) { return hasAffix(call, false); });
  library.add("<str>.", "count", "self text", [](Call& call) { return piecesOf(call, "text").size() - 1; });
  library.add("<str>.", "find", "self text", [](Call& call) -> Value {
    const StringRef self = selfText(call);
    const std::size_t found = self.find(call.text("text"));
    return found == StringRef::npos
               ? -1
               : lengthOf(call.context, call.context.string(self.take_front(found).str()));
  });
  library.add("<str>.", "split", "self sep? maxsplit?", split);
  library.add("<str>.", "format", "self * **", format);
  library.add("<str>.", "replace", "self old new count?", [](Call& call) {
    return join(call.context, piecesOf(call, "old", call.integer("count", -1)), call.text("new"));
  });
  library.add("<str>.", "join", "self items", [](Call& call) {
    llvm::SmallVector<StringRef> pieces;
    for (const Value item : itemsOf(call.context, call["items"])) {
      if (!item.is<std::string>())
        fail("join takes strings, not {}", describe(item));
      pieces.push_back(*item.as<std::string>());
    }
    return join(call.context, pieces, selfText(call));
  });
}

Values& selfItems(Call& call) { return call["self"].as<Sequence>()->items; }

Values::iterator findItem(Call& call) {
  const auto found =
      llvm::find_if(selfItems(call), [&](Value item) { return areEqual(call.context, item, call["item"]); });
  if (found == selfItems(call).end())
    fail("{} is not among the items", describe(call["item"]));
  return found;
}

void addListMethods(Library& library) {
  const auto addChange = [&](StringRef name, StringRef signature, Value (*change)(Call&, Values&)) {
    library.add("<list>.", name, signature, [change](Call& call) {
      checkChangeable(call.context, call["self"].as<Sequence>()->block);
      const Value result = change(call, selfItems(call));
      Context::checkListSize(selfItems(call).size());
      return result;
    });
  };
  addChange("append", "self item", [](Call& call, Values& items) {
    items.push_back(call["item"]);
    return Value();
  });
  addChange("extend", "self items", [](Call& call, Values& items) {
    llvm::append_range(items, itemsOf(call.context, call["items"]));
    return Value();
  });
  addChange("insert", "self index item", [](Call& call, Values& items) {
    const std::int64_t index = call.integer("index"), size = std::ssize(items);
    call.context.spend(size / 16);
    items.insert(items.begin() + std::clamp<std::int64_t>(index < 0 ? index + size : index, 0, size),
                 call["item"]);
    return Value();
  });
  addChange("pop", "self index?", [](Call& call, Values& items) {
    const auto position = items.begin() + toPosition(call.context, call.get("index", -1), items.size());
    const Value item = *position;
    call.context.spend((items.end() - position) / 16);
    items.erase(position);
    return item;
  });
  addChange("remove", "self item", [](Call& call, Values& items) {
    call.context.spend(std::ssize(items) / 16);
    items.erase(findItem(call));
    return Value();
  });
  addChange("clear", "self", [](Call& /*call*/, Values& items) {
    items.clear();
    return Value();
  });
  addChange("reverse", "self", [](Call& call, Values& items) {
    call.context.spend(std::ssize(items));
    std::ranges::reverse(items);
    return Value();
  });
  addChange("sort", "self key? reverse?", [](Call& call, Values& items) {
    const Arguments arguments{{"", call["self"]}, {"", call["key"]}, {"", call["reverse"]}};
    items = call.evaluator.invoke(Library::get().findBuiltin("sorted"), arguments).as<Sequence>()->items;
    return Value();
  });
  library.add("<list>.", "copy", "self", [](Call& call) { return call.context.list(selfItems(call)); });
  library.add("", "<list>.index <tuple>.index", "self item",
              [](Call& call) { return findItem(call) - selfItems(call).begin(); });
  library.add("", "<list>.count <tuple>.count", "self item", [](Call& call) {
    return llvm::count_if(selfItems(call),
                          [&](Value item) { return areEqual(call.context, item, call["item"]); });
  });
}

void addDictMethods(Library& library) {
  library.add("<dict>.", "keys", "self",
              [](Call& call) { return call.context.list(call["self"].as<Dict>()->keys); });
  library.add("<dict>.", "values", "self",
              [](Call& call) { return call.context.list(call["self"].as<Dict>()->values); });
  library.add("<dict>.", "items", "self", [](Call& call) {
    const Dict& dict = *call["self"].as<Dict>();
    Values pairs;
    for (const auto [key, value] : llvm::zip(dict.keys, dict.values))
      pairs.push_back(call.context.tuple({key, value}));
    return call.context.list(std::move(pairs));
  });
  library.add("<dict>.", "get", "self key default?", [](Call& call) {
    const Value* entry = findEntry(call.context, *call["self"].as<Dict>(), call["key"]);
    return entry ? *entry : call["default"];
  });
  library.add("<dict>.", "update", "self * **", [](Call& call) {
    updateDict(call.context, *call["self"].as<Dict>(),
               call.evaluator.invoke(Library::get().findBuiltin("dict"), call.others()));
    return Value();
  });
  library.add("<dict>.", "copy", "self", [](Call& call) {
    return foldBinary(call.context, Operator::BitOr, call["self"], call["self"]);
  });
  library.add("<dict>.", "pop", "self key *", [](Call& call) {
    const bool isAbsent = !findEntry(call.context, *call["self"].as<Dict>(), call["key"]);
    return isAbsent && !call.rest.empty() ? call.rest[0]
                                          : removeItem(call.context, call["self"], call["key"]);
  });
  library.add("<dict>.", "setdefault", "self key default?", [](Call& call) {
    if (!findEntry(call.context, *call["self"].as<Dict>(), call["key"]))
      setItem(call.context, call["self"], call["key"], call["default"]);
    return getItem(call.context, call["self"], call["key"]);
  });
}

} // namespace

void addMethods(Library& library) {
  addStringMethods(library);
  addListMethods(library);
  addDictMethods(library);
  library.addWritten("python", "<str>.partition <str>.rsplit dict.fromkeys");
  library.add("<set>.", "add", "self item", [](Call& call) {
    checkChangeable(call.context, call["self"].as<Sequence>()->block, "a set");
    selfItems(call).push_back(call["item"]);
    selfItems(call) = makeSet(call.context, selfItems(call)).as<Sequence>()->items;
    return Value();
  });
  library.add("<number>.", "bit_length", "self", [](Call& call) {
    const std::int64_t number = toConstant(call.context, call["self"], "the number");
    return std::bit_width(llvm::AbsoluteValue(number));
  });
  library.add("<number>.", "bit_count", "self", [](Call& call) {
    return std::popcount(llvm::AbsoluteValue(toConstant(call.context, call["self"], "the number")));
  });
}

} // namespace tlc::frontend
