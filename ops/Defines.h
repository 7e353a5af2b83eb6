// The compile-time parameters that a plan gives a kernel.
#pragma once

#include <fmt/format.h>

#include <concepts>
#include <map>
#include <string>
#include <vector>

namespace tlc::ops {

/// A value as the text of `-D`.
struct Literal {
  Literal() = default;
  Literal(bool value) : text(value ? "True" : "False") {}
  Literal(std::integral auto value) : text(std::to_string(value)) {}
  Literal(double value) : text(fmt::format("{:.17e}", value)) {}
  Literal(std::string_view value) : text(fmt::format("{:?}", value)) {}
  Literal(const std::string& value) : Literal(std::string_view(value)) {}
  Literal(const char* value) : Literal(std::string_view(value)) {}
  /// A tuple.
  template <typename Item>
  Literal(const std::vector<Item>& items) : text("(") {
    for (const Item& item : items)
      text += Literal(item).text + ",";
    text += ")";
  }
  /// A dict.
  template <typename Item>
  Literal(const std::map<std::string, Item>& items) : text("{") {
    for (const auto& [name, item] : items)
      text += Literal(name).text + ":" + Literal(item).text + ",";
    text += "}";
  }

  std::string text = "None";
};

using Defines = std::map<std::string, Literal>;

} // namespace tlc::ops
