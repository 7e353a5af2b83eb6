// Notices when a Python value that a kernel was compiled with has changed.
#pragma once

#include <nanobind/nanobind.h>

#include <vector>

namespace tlc::python {

class Watches {
public:
  /// `space[name]` is as it is now, or stays missing.
  void item(nanobind::dict space, nanobind::str name);
  void attribute(nanobind::object owner, nanobind::str name);
  /// A list, dict or set equals its copy of now.
  void contents(nanobind::object container);

  bool hold() const;

private:
  struct Watch {
    nanobind::object owner;
    nanobind::object name;
    nanobind::object value;
  };

  std::vector<Watch> items_;
  std::vector<Watch> attributes_;
  std::vector<Watch> containers_;
};

/// Whether two compile-time values are spelt alike, as 1 and 1.0, or 0.0 and -0.0, are not. Functions are, if
/// they have the same code, globals, defaults and closure.
bool isSame(nanobind::handle left, nanobind::handle right);

void bindWatches(nanobind::module_& module);

} // namespace tlc::python
