// Every call checks its kernel's watches, so they compare identities where they can.
#include "python/binding/Watches.h"

#include <algorithm>
#include <bit>

namespace nb = nanobind;

namespace tlc::python {
namespace {

/// A function's closure may hold the function.
constexpr int kDeepestComparison = 8;

/// Python's stable interface has no accessors for functions, so their parts are asked for by name.
struct Functions {
  static const Functions& get() {
    static const Functions functions;
    return functions;
  }

  static nb::handle type(const char* name) {
    return nb::object(nb::module_::import_("types").attr(name)).release();
  }

  nb::handle function = type("FunctionType");
  nb::handle cell = type("CellType");
  nb::handle code = PyUnicode_InternFromString("__code__");
  nb::handle globals = PyUnicode_InternFromString("__globals__");
  nb::handle closure = PyUnicode_InternFromString("__closure__");
  nb::handle defaults = PyUnicode_InternFromString("__defaults__");
  nb::handle keywordDefaults = PyUnicode_InternFromString("__kwdefaults__");
  nb::handle contents = PyUnicode_InternFromString("cell_contents");
};

/// Null if asking raises, as an empty cell does. With a default, `nb::getattr` would print that on
/// Python 3.13.
nb::object attributeOf(nb::handle owner, nb::handle name) {
  PyObject* value = PyObject_GetAttr(owner.ptr(), name.ptr());
  if (value == nullptr)
    PyErr_Clear();
  return nb::steal(value);
}

bool isSameWithin(int depth, nb::handle left, nb::handle right) {
  if (left.is(right))
    return true;
  if (depth == 0 || !left || !right || !left.type().is(right.type()))
    return false;
  if (PyFloat_CheckExact(left.ptr()))
    return std::bit_cast<std::uint64_t>(nb::cast<double>(left)) ==
           std::bit_cast<std::uint64_t>(nb::cast<double>(right));
  if (PyLong_CheckExact(left.ptr()) || PyUnicode_CheckExact(left.ptr()))
    return left.equal(right);
  if (PyTuple_CheckExact(left.ptr())) {
    bool same = nb::len(left) == nb::len(right);
    for (std::size_t index = 0; same && index < nb::len(left); ++index)
      same = isSameWithin(depth - 1, nb::borrow<nb::tuple>(left)[index], nb::borrow<nb::tuple>(right)[index]);
    return same;
  }
  const Functions& names = Functions::get();
  const auto shares = [&](nb::handle name) {
    return isSameWithin(depth - 1, attributeOf(left, name), attributeOf(right, name));
  };
  if (left.type().is(names.cell))
    return shares(names.contents);
  return left.type().is(names.function) && shares(names.code) && shares(names.globals) &&
         shares(names.closure) && shares(names.defaults) && shares(names.keywordDefaults);
}

} // namespace

bool isSame(nb::handle left, nb::handle right) { return isSameWithin(kDeepestComparison, left, right); }

void Watches::item(nb::dict space, nb::str name) {
  nb::object value = nb::borrow(PyDict_GetItem(space.ptr(), name.ptr()));
  items_.push_back({std::move(space), std::move(name), std::move(value)});
}

void Watches::attribute(nb::object owner, nb::str name) {
  nb::object value = attributeOf(owner, name);
  attributes_.push_back({std::move(owner), std::move(name), std::move(value)});
}

void Watches::contents(nb::object container) {
  nb::object copy = container.attr("copy")();
  containers_.push_back({std::move(container), {}, std::move(copy)});
}

bool Watches::hold() const {
  const auto itemHolds = [](const Watch& watch) {
    return PyDict_GetItem(watch.owner.ptr(), watch.name.ptr()) == watch.value.ptr();
  };
  const auto attributeHolds = [](const Watch& watch) {
    return attributeOf(watch.owner, watch.name).is(watch.value);
  };
  const auto contentsHold = [](const Watch& watch) {
    const int equal = PyObject_RichCompareBool(watch.owner.ptr(), watch.value.ptr(), Py_EQ);
    PyErr_Clear(); // What cannot be compared is new.
    return equal == 1;
  };
  return std::ranges::all_of(items_, itemHolds) && std::ranges::all_of(attributes_, attributeHolds) &&
         std::ranges::all_of(containers_, contentsHold);
}

void bindWatches(nb::module_& module) {
  Functions::get(); // Now, since an import may let another thread in.
  module.def("is_same", &isSame, nb::arg("left").none(), nb::arg("right").none());
  nb::class_<Watches>(module, "Watches")
      .def(nb::init<>())
      .def("item", &Watches::item)
      .def("attribute", &Watches::attribute)
      .def("contents", &Watches::contents)
      .def("hold", &Watches::hold);
}

} // namespace tlc::python
