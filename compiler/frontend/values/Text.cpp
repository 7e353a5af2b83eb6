// Writes compile-time values as Python does.
#include "compiler/frontend/values/Text.h"

#include "compiler/frontend/ir/Scalars.h"
#include "compiler/frontend/values/Classes.h"

#include "llvm/ADT/StringExtras.h"

namespace tlc::frontend {
namespace {

void appendRepr(Context& context, Value value, int depth, std::string& text) {
  const auto appendAll = [&](std::string_view brackets, const Values& items, const Values& entries) {
    text += brackets.front();
    for (std::size_t i = 0; i < items.size(); ++i) {
      text += i > 0 ? ", " : "";
      appendRepr(context, items[i], depth + 1, text);
      if (!entries.empty())
        appendRepr(context, entries[i], depth + 1, text += ": ");
    }
    text += brackets == "()" && items.size() == 1 ? ",)" : brackets.substr(1);
  };
  Context::checkListSize(text.size());
  context.spend(4);
  if (depth > limits::kNesting)
    exceedLimit("nesting", limits::kNesting, "levels");

  if (isRunTime(value) && !constantOf(value)) {
    failAsRunTime(context, value, "what is written into a string");
  } else if (value.is<None>() || value.is<bool>()) {
    text += describe(value);
  } else if (const auto integer = constantOf(value)) {
    text += fmt::to_string(*integer);
  } else if (const auto* real = value.as<double>()) {
    const std::string digits = fmt::format("{}", *real);
    text += digits + (digits.find_first_of(".en") == std::string::npos ? ".0" : "");
  } else if (const auto* string = value.as<std::string>()) {
    context.spend(static_cast<std::int64_t>(string->size() / 8));
    text += '\'';
    for (const char c : *string)
      text += c == '\n' ? "\\n" : c == '\'' || c == '\\' ? std::string{'\\', c} : std::string{c};
    text += '\'';
  } else if (const Class* type = classOf(value); type && type->kind == Class::Kind::Enum) {
    text += type->name + "." + *value.as<Instance>()->attributes.at("name").as<std::string>();
  } else if (type && type->kind == Class::Kind::Data) {
    text += type->name + "(";
    for (const auto [position, field, item] : llvm::enumerate(type->fields, fieldsOf(value)))
      appendRepr(context, item, depth + 1, text += (position > 0 ? ", " : "") + field.name + "=");
    text += ")";
  } else if (const auto* sequence = value.as<Sequence>()) {
    appendAll(std::array{"()", "[]", "{}"}[static_cast<int>(sequence->kind)], sequence->items, {});
  } else if (const auto* dict = value.as<Dict>()) {
    appendAll("{}", dict->keys, dict->values);
  } else if (value.is<Namespace>()) {
    fail("cannot write {}", describe(value));
  } else {
    text += fmt::format("<{}>", describe(value));
  }
}

} // namespace

std::string toRepr(Context& context, Value value) {
  std::string text;
  appendRepr(context, value, 0, text);
  return text;
}

std::string toText(Context& context, Value value) {
  value = plainOf(value);
  return value.is<std::string>() ? *value.as<std::string>() : toRepr(context, value);
}

std::string formatValue(Context& context, Value value, const std::string& format) {
  if (format.empty())
    return toText(context, value);
  for (llvm::StringRef rest = format; !(rest = rest.drop_until(llvm::isDigit)).empty();) {
    std::int64_t width = 0;
    Context::checkListSize(rest.consumeInteger(10, width) ? INT64_MAX : width);
  }
  const std::string pattern = "{:" + format + "}";
  try {
    if (realOf(value) && (value.is<double>() || llvm::StringRef("eEfFgG").contains(format.back())))
      return fmt::format(fmt::runtime(pattern), *realOf(value));
    if (const auto integer = integerOf(value))
      return fmt::format(fmt::runtime(pattern), *integer);
    return fmt::format(fmt::runtime(pattern), toText(context, value));
  } catch (const fmt::format_error&) {
    fail("cannot write {} in the format '{}'", describe(value), format);
  }
}

std::string formatWithPercent(Context& context, llvm::StringRef text, Value arguments) {
  const auto* tuple = arguments.as<Sequence>();
  const Values values = tuple && tuple->kind == Sequence::Kind::Tuple ? tuple->items : Values{arguments};
  std::string result;
  std::size_t used = 0;
  for (std::size_t mark = 0; (mark = text.find('%')) != llvm::StringRef::npos;) {
    result += text.take_front(mark);
    const std::size_t end = text.find_first_not_of("+-#. 0123456789", mark + 1);
    if (end == llvm::StringRef::npos || (text[end] != '%' && used == values.size()))
      fail("this format needs more than {} values", values.size());
    std::string flags = text.slice(mark + 1, end).str();
    llvm::replace(flags, '-', '<');
    const char conversion = text[end];
    if (conversion == '%') {
      result += '%';
    } else if (conversion == 's' || conversion == 'r') {
      const std::string written = (conversion == 's' ? toText : toRepr)(context, values[used++]);
      result += formatValue(context, context.string(written), flags.starts_with('<') ? flags : ">" + flags);
    } else {
      result += formatValue(context, values[used++], flags + (conversion == 'i' ? 'd' : conversion));
    }
    Context::checkListSize(result.size());
    text = text.substr(end + 1);
  }
  if (used < values.size())
    fail("this format takes {} values, not {}", used, values.size());
  return result + text.str();
}

} // namespace tlc::frontend
