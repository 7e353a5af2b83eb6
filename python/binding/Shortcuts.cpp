// A call's values are its positional arguments, then its keyword arguments, each of which has a slot.
#include "python/binding/Shortcuts.h"

#include "python/binding/Exchange.h"
#include "python/binding/Reports.h"
#include "python/binding/Tensor.h"
#include "python/binding/Watches.h"

#include <nanobind/stl/string.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <bit>
#include <memory>

namespace nb = nanobind;

namespace tlc::python {
namespace {

constexpr std::size_t kMostShortcuts = 64;
constexpr std::int64_t kAnyExtent = -1;

using Values = std::vector<nb::handle>;

/// What the value in one slot must be like.
struct Slot {
  enum class Kind : std::uint8_t { Constant, Scalar, Tensor };

  bool read(nb::handle value, Argument& argument) const {
    if (kind == Kind::Constant)
      return isSame(value, example);
    return kind == Kind::Scalar ? readScalar(value, argument)
                                : readTensor(value, argument.emplace<DLTensor>());
  }

  static bool readScalar(nb::handle value, Argument& argument) {
    if (PyBool_Check(value.ptr()))
      argument = value.is(Py_True);
    else if (PyFloat_CheckExact(value.ptr()))
      argument = nb::cast<double>(value);
    else
      return PyLong_CheckExact(value.ptr()) && nb::try_cast(value, argument.emplace<std::int64_t>());
    return true;
  }

  bool readTensor(nb::handle value, DLTensor& tensor) const {
    if (!value.type().is(example))
      return false;
    if (exchange->view(value.ptr(), &tensor) != 0) {
      PyErr_Clear(); // The slow way says what is wrong.
      return false;
    }
    const auto fits = [](std::int64_t wanted, std::int64_t extent) {
      return wanted == kAnyExtent || wanted == extent;
    };
    return std::bit_cast<std::uint32_t>(tensor.dtype) == dtype &&
           std::bit_cast<std::uint64_t>(tensor.device) == place &&
           std::ranges::equal(shape, std::span(tensor.shape, tensor.ndim), fits) &&
           !(isNegated.is_valid() && isNegated(value).is(Py_True));
  }

  Kind kind = Kind::Constant;
  nb::object example; ///< A constant's value, or a tensor's type.
  const Exchange* exchange = nullptr;
  nb::object isNegated; ///< PyTorch negates lazily, which DLPack does not show.
  std::uint32_t dtype = 0;
  std::uint64_t place = 0;
  std::vector<std::int64_t> shape;
};

/// The fields are those of `Plan` in tlc/shortcuts.py.
struct Shortcut {
  Shortcut(nb::handle plan, const nb::dict& keywords)
      : owner(plan.attr("program")), program(nb::cast<Program>(owner.attr("native"))),
        allocate(plan.attr("allocate")), declines(plan.attr("declines")),
        defaults(nb::cast<nb::tuple>(plan.attr("defaults"))),
        inputs(nb::cast<std::vector<std::size_t>>(plan.attr("inputs"))),
        outputs(nb::cast<std::vector<std::size_t>>(plan.attr("outputs"))),
        results(nb::cast<std::vector<std::size_t>>(plan.attr("results"))),
        watches(nb::cast<std::vector<Watches>>(plan.attr("watches"))) {
    for (const auto [name, value] : keywords)
      names.push_back(nb::borrow(name));
  }

  nb::object owner;
  Program program;
  nb::object allocate;
  nb::object declines; ///< None, or a test of the values that sends a call to Python after all.
  nb::tuple defaults;  ///< Scalars in slots after the call's own.
  std::vector<std::size_t> inputs;
  std::vector<std::size_t> outputs; ///< Past the last slot if they are to be allocated.
  std::vector<std::size_t> results;
  std::vector<Watches> watches; ///< On what the functions among its constants refer to.
  std::vector<nb::object> names;
  std::vector<Slot> slots;
  std::size_t firstTensor = 0;

  /// `values` are those of the slots, and `arguments` what was read from them.
  nb::object launch(Values& values, std::vector<Argument>& arguments) const {
    const Exchange& exchange = *slots[firstTensor].exchange;
    const DLDevice place = std::get<DLTensor>(arguments[firstTensor]).device;
    std::vector<Argument> passed(inputs.size());
    std::ranges::transform(inputs, passed.begin(), [&](std::size_t slot) { return arguments[slot]; });

    std::vector<nb::object> made;
    if (!outputs.empty() && outputs.front() == slots.size())
      for (const TensorType& type : program.inferOutputs(passed)) {
        values.push_back(made.emplace_back(allocate(type.shape, type.dtype)));
        check(exchange.view(values.back().ptr(), &arguments.emplace_back().emplace<DLTensor>()));
      }
    std::vector<DLTensor> written(outputs.size());
    std::ranges::transform(outputs, written.begin(),
                           [&](std::size_t slot) { return std::get<DLTensor>(arguments[slot]); });

    Stream stream = nullptr;
    if (place.device_type != kDLCPU)
      check(exchange.currentStream(place.device_type, place.device_id, &stream));
    {
      const nb::gil_scoped_release release; // A new variant has to compile.
      program.launch(passed, written, stream);
    }
    if (results.size() <= 1)
      return results.empty() ? nb::none() : nb::borrow(values[results.front()]);
    nb::list returned;
    for (const std::size_t slot : results)
      returned.append(values[slot]);
    return nb::tuple(returned);
  }

  static void check(int status) {
    if (status != 0)
      throw nb::python_error();
  }
};

class Shortcuts {
public:
  /// They serve only while `options()` gives `plain`.
  Shortcuts(nb::object options, nb::object plain) : options_(std::move(options)), plain_(std::move(plain)) {}

  /// Forgets them all. Later ones serve only while the watches hold.
  void restart(Watches watches) {
    shortcuts_.clear();
    watches_ = std::make_shared<const Watches>(std::move(watches));
  }

  /// `NotImplemented` if no earlier call was like this one.
  nb::object call(const nb::tuple& positional, nb::handle keywords) {
    if (shortcuts_.empty() || !options_().is(plain_) || !std::shared_ptr(watches_)->hold())
      return nb::not_implemented();
    Values values, names;
    values.reserve(kUsualValues);
    for (const nb::handle value : positional)
      values.push_back(value);
    if (keywords)
      for (const auto [name, value] : nb::borrow<nb::dict>(keywords)) {
        names.push_back(name);
        values.push_back(value);
      }
    const std::size_t given = values.size();
    std::vector<Argument> arguments;
    // Reading a value may run Python, and so let another thread change the list.
    for (std::size_t index = 0; index < shortcuts_.size(); ++index) {
      const std::shared_ptr<const Shortcut> shortcut = shortcuts_[index];
      values.resize(given);
      for (const nb::handle value : shortcut->defaults)
        values.push_back(value);
      bool fits =
          values.size() == shortcut->slots.size() && std::ranges::equal(names, shortcut->names, isSame);
      arguments.resize(values.size());
      for (std::size_t slot = 0; fits && slot < values.size(); ++slot)
        fits = shortcut->slots[slot].read(values[slot], arguments[slot]);
      if (!fits || !std::ranges::all_of(shortcut->watches, &Watches::hold))
        continue;
      if (!shortcut->declines.is_none() && shortcut->declines(values).is(Py_True))
        break;
      std::swap(shortcuts_[index], shortcuts_[index / 2]);
      latest = shortcut->owner;
      return shortcut->launch(values, arguments);
    }
    return nb::not_implemented();
  }

  /// Does nothing unless the call has tensors, all of which `Exchange` reaches.
  void add(nb::handle plan, const nb::dict& keywords) {
    auto shortcut = std::make_shared<Shortcut>(plan, keywords);
    const nb::object values = plan.attr("values");
    const nb::object shapes = plan.attr("shapes");
    for (const nb::handle value : values) {
      const std::size_t index = shortcut->slots.size();
      Slot& slot = shortcut->slots.emplace_back(Slot{.example = nb::borrow(value)});
      const nb::object shape = shapes.attr("get")(index);
      if (!shape.is_none()) {
        if (!describeTensor(value, nb::cast<std::vector<std::int64_t>>(shape), slot))
          return;
      } else if (std::ranges::count(shortcut->inputs, index) != 0) {
        slot = {.kind = Slot::Kind::Scalar};
      }
      if (Argument argument; !slot.read(value, argument))
        return;
    }
    shortcut->firstTensor =
        std::ranges::find(shortcut->slots, Slot::Kind::Tensor, &Slot::kind) - shortcut->slots.begin();
    if (shortcut->firstTensor == shortcut->slots.size())
      return;
    shortcuts_.insert(shortcuts_.begin(), std::move(shortcut));
    shortcuts_.resize(std::min(shortcuts_.size(), kMostShortcuts));
  }

  nb::object latest = nb::none();

private:
  static constexpr std::size_t kUsualValues = 16;

  static bool describeTensor(nb::handle value, std::vector<std::int64_t> shape, Slot& slot) {
    const Exchange* exchange = Exchange::of(value.type());
    if (!exchange)
      return false;
    DLTensor tensor;
    Shortcut::check(exchange->view(value.ptr(), &tensor));
    slot = {.kind = Slot::Kind::Tensor,
            .example = nb::borrow(value.type()),
            .exchange = exchange,
            .isNegated = nb::getattr(value.type(), "is_neg", nb::handle()),
            .dtype = std::bit_cast<std::uint32_t>(tensor.dtype),
            .place = std::bit_cast<std::uint64_t>(tensor.device),
            .shape = std::move(shape)};
    return true;
  }

  nb::object options_;
  nb::object plain_;
  std::shared_ptr<const Watches> watches_ = std::make_shared<const Watches>();
  std::vector<std::shared_ptr<const Shortcut>> shortcuts_; ///< Those in use drift to the front.
};

/// A `__call__` in Python would add a fifth to the time of a launch.
PyObject* callInstance(PyObject* self, PyObject* positional, PyObject* keywords) {
  return resultOrRaise([&] {
    nb::object result =
        nb::cast<Shortcuts&>(nb::handle(self)).call(nb::borrow<nb::tuple>(positional), keywords);
    if (!result.is(nb::not_implemented()))
      return result;
    return nb::steal(PyObject_Call(nb::getattr(self, "_call_anew").ptr(), positional, keywords));
  });
}

/// Names `method` the type's `__call__`, and leaves the slot that Python itself calls as it is.
void showAsCall(const nb::type_object& type, const nb::object& method) {
  nb::steal<nb::dict>(PyObject_GenericGetDict(type.ptr(), nullptr))["__call__"] = method;
  PyType_Modified(reinterpret_cast<PyTypeObject*>(type.ptr()));
}

} // namespace

void bindShortcuts(nb::module_& module) {
  static PyType_Slot slots[] = {{Py_tp_call, reinterpret_cast<void*>(callInstance)}, {}};
  module.attr("ANY_EXTENT") = kAnyExtent;
  nb::class_<Shortcuts>(module, "Shortcuts", nb::type_slots(slots))
      .def(nb::init<nb::object, nb::object>())
      .def_static("_show_as_call", showAsCall)
      .def("_restart", &Shortcuts::restart)
      .def("_try", &Shortcuts::call)
      .def("_add", &Shortcuts::add)
      .def_rw("_latest", &Shortcuts::latest, nb::for_setter(nb::arg("program").none()));
}

} // namespace tlc::python
