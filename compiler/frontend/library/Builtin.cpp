// Binds the arguments of a builtin, and checks their kinds.
#include "compiler/frontend/library/Builtin.h"

#include "compiler/frontend/ir/Regions.h"
#include "compiler/frontend/ir/Scalars.h"
#include "compiler/frontend/library/Library.h"
#include "compiler/frontend/values/Classes.h"
#include "compiler/frontend/values/Containers.h"

#include "llvm/ADT/StringExtras.h"

namespace tlc::frontend {

Builtin::Builtin(std::string path, llvm::StringRef signature, std::function<Value(Call&)> run)
    : path(std::move(path)), run(std::move(run)) {
  for (llvm::StringRef word : llvm::split(signature, ' ')) {
    takesRest |= word == "*";
    takesKeywords |= word == "**";
    ignoresRest |= word == "~";
    takesGenerators |= word == "&";
    if (word.ltrim("*~&").empty())
      continue;
    Slot& slot = slots.emplace_back();
    slot.isIgnored = word.consume_front("~");
    slot.isLazy = word.consume_back("@");
    slot.isOptional = word.consume_back("?") || slot.isIgnored;
    slot.isKeywordOnly = takesRest || slot.isIgnored;
    slot.name = word;
  }
}

std::string displayName(llvm::StringRef path) {
  if (path.consume_front("<")) // A method.
    return (path.split('>').first + path.split('>').second).str();
  return path.consume_front("tlc.language.") ? "T." + path.str() : path.str();
}

Arguments positional(llvm::ArrayRef<Value> values) {
  Arguments arguments;
  for (const Value value : values)
    arguments.push_back({"", value});
  return arguments;
}

Call::Call(Context& context, Evaluator& evaluator, const Builtin& builtin, Arguments arguments)
    : context(context), evaluator(evaluator), builtin_(builtin) {
  std::size_t nextPosition = 0;
  for (Argument& argument : arguments) {
    const Builtin::Slot* slot = slotFor(argument, nextPosition);
    if (slot && slot->isIgnored) {
      context.remark(fmt::format("{} only steers TileLang, and is ignored", describeArgument(slot->name)));
    } else if (slot) {
      if (!slot->isLazy)
        force(argument);
      if (!bound_.emplace(slot->name, argument).second)
        fail("{} is given twice", describeArgument(slot->name));
    } else if (!builtin.ignoresRest) {
      force(argument);
      if (argument.keyword.empty())
        rest.push_back(argument.value);
      else
        keywords.push_back(argument);
    }
  }
  for (const Builtin::Slot& slot : builtin.slots)
    if (!slot.isOptional && !bound_.contains(slot.name))
      fail("{} needs the argument '{}'", name(), slot.name);
}

const Builtin::Slot* Call::slotFor(const Argument& argument, std::size_t& nextPosition) const {
  const std::vector<Builtin::Slot>& slots = builtin_.slots;
  if (argument.keyword.empty()) {
    if (nextPosition < slots.size() && !slots[nextPosition].isKeywordOnly)
      return &slots[nextPosition++];
    if (!builtin_.takesRest && !builtin_.ignoresRest)
      fail("{} takes at most {} positional argument{}", name(), nextPosition, nextPosition == 1 ? "" : "s");
    return nullptr;
  }
  for (const Builtin::Slot& slot : slots)
    if (argument.keyword == slot.name || argument.keyword == slot.otherName)
      return &slot;
  if (builtin_.takesKeywords || builtin_.ignoresRest)
    return nullptr;
  std::vector<std::string> names;
  for (const Builtin::Slot& slot : slots)
    if (!slot.isIgnored)
      names.push_back(slot.name);
  const std::string suggestion = suggest(argument.keyword, names);
  fail("{} has no parameter '{}'{}", name(), argument.keyword,
       suggestion.empty() && !names.empty() ? "; it takes " + llvm::join(names, ", ") : suggestion);
}

Value Call::force(Argument& argument) {
  if (const Expression* source = std::exchange(argument.source, nullptr))
    argument.value = evaluator.evaluate(*source);
  if (argument.value.is<Generator>() && !builtin_.takesGenerators)
    argument.value = context.list(itemsOf(context, argument.value));
  return argument.value;
}

Value Call::operator[](std::string_view parameter) {
  const auto found = bound_.find(parameter);
  return found == bound_.end() ? Value() : force(found->second);
}

std::int64_t Call::integer(std::string_view parameter, std::int64_t otherwise) {
  return toConstant(context, get(parameter, otherwise), describeArgument(parameter));
}

std::int64_t Call::count(std::string_view parameter, std::int64_t least, std::int64_t otherwise) {
  const std::int64_t given = integer(parameter, otherwise);
  if (given < least)
    fail("{} must be at least {}, not {}", describeArgument(parameter), least, given);
  return given;
}

bool Call::flag(std::string_view parameter, bool otherwise) {
  const Value value = get(parameter, otherwise);
  if (!isNumber(value))
    fail("{} must be True or False, not {}", describeArgument(parameter), describe(value));
  return integer(parameter, otherwise) != 0;
}

std::string Call::text(std::string_view parameter, const std::string& otherwise) {
  const Value value = plainOf((*this)[parameter]);
  if (!value.is<None>() && !value.is<std::string>())
    fail("{} must be a string, not {}", describeArgument(parameter), describe(value));
  return value.is<None>() ? otherwise : *value.as<std::string>();
}

Region Call::region(std::string_view parameter) {
  return toRegion((*this)[parameter], describeArgument(parameter));
}

std::size_t Call::choice(std::string_view parameter, llvm::ArrayRef<std::string> options) {
  const std::string given = text(parameter, options.front());
  const auto* found = llvm::find(options, given);
  if (found == options.end())
    fail("{} must be one of {}, not '{}'", describeArgument(parameter), llvm::join(options, ", "), given);
  return found - options.begin();
}

Arguments Call::others() const {
  Arguments arguments = positional(rest);
  llvm::append_range(arguments, keywords);
  return arguments;
}

Value Call::callWritten(const std::string& file, const std::string& function, const Values& arguments) {
  return evaluator.invoke(evaluator.writtenWord(file, function), positional(arguments));
}

Value Call::callWord(const std::string& name, Arguments arguments) {
  return evaluator.invoke(Library::get().findBuiltin(Library::kLanguage + name), std::move(arguments));
}

std::string Call::describeArgument(std::string_view parameter) const {
  return fmt::format("'{}' of {}", parameter, name());
}

} // namespace tlc::frontend
