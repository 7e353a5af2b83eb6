// The usual call, of PyTorch's or NumPy's tensors and plain values, runs no Python. For anything else the
// methods of `Operation` in tlc/ops/_operation.py are asked.
#include "python/binding/Ops.h"

#include "python/binding/Exchange.h"
#include "python/binding/Reports.h"
#include "python/binding/Tensor.h"
#include "python/binding/Xla.h"

#include <nanobind/stl/function.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/unique_ptr.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <forward_list>
#include <unordered_map>

namespace nb = nanobind;

namespace tlc::python {
namespace {

/// A type of tensor that is read without Python: through its `Exchange`, or else as a buffer.
struct Reader {
  const Exchange* exchange = nullptr;
  nb::object isNegated; ///< PyTorch negates lazily, which DLPack does not show.
};

/// What Python has said about types and values, for all ops. It holds them, so that no address is used again.
struct Knowledge {
  std::unordered_map<PyObject*, Reader> readers;
  std::unordered_map<PyObject*, std::string> dtypes;
  std::map<std::tuple<PyObject*, int, int, std::string>, nb::object> allocators;
  std::map<std::string, std::unordered_map<PyObject*, std::string>, std::less<>> fieldNames;
  std::vector<nb::object> held;
};

Knowledge& knowledge() {
  static auto& known = *new Knowledge; // Never destroyed, since Python is gone by then.
  return known;
}

/// Such as "quantized.codes". Joining the two anew would take longer than reading the field.
std::string_view fieldName(std::string_view record, nb::handle field) {
  auto& records = knowledge().fieldNames;
  const auto found = records.find(record);
  auto& names = found != records.end() ? found->second : records[std::string(record)];
  if (const auto known = names.find(field.ptr()); known != names.end())
    return known->second;
  std::string joined = std::string(record) + "." + nb::cast<std::string>(field);
  knowledge().held.push_back(nb::borrow(field));
  return names[field.ptr()] = std::move(joined);
}

/// A function's name and parameters, and what all its calls consult.
struct Operation {
  std::string name;
  std::vector<std::string> parameters;
  std::size_t required = 0;
  std::vector<std::string> numbers; ///< The parameters for which a tensor stands for its one element.
  nb::object recordType;            ///< Its fields become arguments of their own.
  nb::object options;               ///< The launch needs no Python while `options()` gives `plain`.
  nb::object plain;
};

void check(int status) {
  if (status != 0)
    throw nb::python_error();
}

/// One call. It keeps alive all that its values point to.
class Invocation {
public:
  Invocation(nb::handle self, const Operation& operation) : self_(self), operation_(operation) {
    arguments_.reserve(kUsualArguments);
  }

  void add(std::string_view name, nb::handle value) {
    if (name == "out") {
      out_ = value.is_none() ? nb::handle() : value;
    } else if (PyObject_TypeCheck(value.ptr(),
                                  reinterpret_cast<PyTypeObject*>(operation_.recordType.ptr()))) {
      addFields(name, value);
    } else {
      arguments_.push_back({name, convert(name, value)});
    }
  }

  /// Whether an argument is one that only Python can take apart.
  bool needsPython() const { return needsPython_; }

  ops::Call prepare() const {
    const nb::gil_scoped_release release; // It may have to compile.
    return ops::call(operation_.name, arguments_);
  }

  nb::object run() {
    const ops::Call call = prepare();
    if (isPlain_ && (!out_ || call.outputs().size() == 1) && operation_.options().is(operation_.plain))
      if (nb::object result = launch(call); result.is_valid())
        return result;
    nb::list tensors;
    for (const nb::handle tensor : tensors_)
      tensors.append(tensor);
    return self_.attr("_launch")(call, tensors, out_ ? out_ : nb::none());
  }

  /// An `XlaLaunch` of the same call on other memory. It touches no Python.
  void launchAt(std::span<void* const> addresses, DLDevice place, Stream stream) const {
    Relocation relocate{addresses.begin(), place};
    std::vector arguments = arguments_;
    for (ops::NamedValue& argument : arguments)
      relocate(argument.value);
    const ops::Call call = ops::call(operation_.name, arguments);
    std::vector<DLTensor> outputs;
    for (const TensorType& type : call.outputs())
      outputs.push_back({.data = *relocate.next++,
                         .device = place,
                         .ndim = static_cast<int>(type.shape.size()),
                         .dtype = dataTypeOf(type.dtype),
                         .shape = const_cast<std::int64_t*>(type.shape.data())});
    call.launch(outputs, stream);
  }

private:
  static constexpr std::size_t kUsualArguments = 12;
  static constexpr int kDeepestList = 8;

  /// Gives each tensor that it meets the next address.
  struct Relocation {
    std::span<void* const>::iterator next;
    DLDevice place;
    std::forward_list<std::vector<ops::Value>> lists;

    void operator()(ops::Value& value) {
      if (auto* tensor = std::get_if<DLTensor>(&value)) {
        tensor->data = *next++;
        tensor->device = place;
      } else if (auto* list = std::get_if<ops::List>(&value)) {
        std::vector<ops::Value>& items = lists.emplace_front(list->items, list->items + list->count);
        list->items = items.data();
        std::ranges::for_each(items, std::ref(*this));
      }
    }
  };

  void addFields(std::string_view name, nb::handle record) {
    const nb::object fields = nb::steal(PyObject_GenericGetDict(record.ptr(), nullptr));
    check(fields.is_valid() ? 0 : -1);
    for (const auto [field, part] : nb::borrow<nb::dict>(fields))
      if (!part.is_none()) {
        const std::string_view qualified = fieldName(name, field);
        arguments_.push_back({qualified, convert(qualified, part)});
      }
  }

  ops::Value convert(std::string_view name, nb::handle value, int depth = 0) {
    PyObject* object = value.ptr();
    if (value.is_none())
      return {};
    if (PyBool_Check(object))
      return value.is(Py_True);
    if (std::int64_t number = 0; PyLong_CheckExact(object) && nb::try_cast(value, number))
      return number;
    if (PyFloat_CheckExact(object))
      return nb::cast<double>(value);
    if (std::string_view text; PyUnicode_Check(object) && nb::try_cast(value, text))
      return text;
    if ((PyTuple_Check(object) || PyList_Check(object)) && depth < kDeepestList) {
      std::vector<ops::Value>& items = lists_.emplace_front();
      for (const nb::handle item : held_.emplace_front(nb::tuple(value)))
        items.push_back(convert(name, item, depth + 1));
      return ops::List{items.data(), items.size()};
    }
    const bool isNumber = std::ranges::count(operation_.numbers, name) != 0;
    if (DLTensor tensor; !isNumber && read(value, tensor)) {
      tensors_.push_back(value);
      return tensor;
    }
    if (const auto dtype = knowledge().dtypes.find(object); dtype != knowledge().dtypes.end())
      return dtype->second;
    return askPython(name, value, isNumber);
  }

  ops::Value askPython(std::string_view name, nb::handle value, bool isNumber) {
    const nb::handle answer = held_.emplace_front(self_.attr("_convert")(value, name, isNumber));
    if (answer.is(Py_NotImplemented))
      return needsPython_ = true, ops::Value();
    if (nb::isinstance<nb::bytes>(answer))
      return ops::Foreign{nb::borrow<nb::bytes>(answer).c_str()};
    if (nb::isinstance<ops::Function>(answer))
      return isPlain_ = false, nb::cast<const ops::Function*>(answer);
    if (!nb::isinstance<Tensor>(answer))
      return convert(name, answer);
    tensors_.push_back(value);
    if (DLTensor tensor; read(value, tensor)) // Python has just told how.
      return tensor;
    isPlain_ = false;
    return nb::cast<const Tensor&>(answer).view();
  }

  /// If this fails, Python says what is wrong.
  bool read(nb::handle value, DLTensor& tensor, bool toWrite = false) {
    const auto found = knowledge().readers.find(value.type().ptr());
    if (found == knowledge().readers.end())
      return false;
    const auto& [exchange, isNegated] = found->second;
    if (!exchange) {
      try {
        tensor = buffers_.emplace_front(value, std::nullopt, false).view();
      } catch (const nb::builtin_exception&) {
        return false;
      }
      return !toWrite || buffers_.front().writable();
    }
    const bool isNew = toWrite && !out_;
    if (!isNew && isNegated.is_valid() && isNegated(value).is(Py_True))
      return false;
    const bool isRead = exchange->view(value.ptr(), &tensor) == 0;
    if (!isRead)
      PyErr_Clear();
    return isRead;
  }

  /// Gives nothing if Python has to do it.
  nb::object launch(const ops::Call& call) {
    nb::list results;
    std::vector<DLTensor> outputs(call.outputs().size());
    for (std::size_t index = 0; index < outputs.size(); ++index) {
      const TensorType& type = call.outputs()[index];
      const nb::object result = out_ ? nb::borrow(out_) : allocate(type, call.place());
      if (DLTensor& output = outputs[index];
          !read(result, output, /*toWrite=*/true) ||
          !std::ranges::equal(std::span(output.shape, output.ndim), type.shape))
        return {};
      results.append(result);
    }
    Stream stream = nullptr;
    if (const DLDevice place = call.place(); place.device_type != kDLCPU) {
      const Exchange* exchange = knowledge().readers.at(tensors_.front().type().ptr()).exchange;
      if (!exchange)
        return {};
      check(exchange->currentStream(place.device_type, place.device_id, &stream));
    }
    {
      const nb::gil_scoped_release release; // A new variant has to compile.
      call.launch(outputs, stream);
    }
    return outputs.size() == 1 ? nb::borrow(results[0]) : nb::tuple(results);
  }

  nb::object allocate(const TensorType& type, DLDevice place) {
    const nb::handle like = tensors_.front();
    const std::tuple key{like.type().ptr(), int{place.device_type}, place.device_id, type.dtype};
    auto found = knowledge().allocators.find(key);
    if (found == knowledge().allocators.end())
      found = knowledge().allocators.emplace(key, self_.attr("_allocator")(like, type.dtype)).first;
    return found->second(type.shape);
  }

  nb::handle self_;
  const Operation& operation_;
  std::vector<ops::NamedValue> arguments_;
  std::vector<nb::handle> tensors_;
  nb::handle out_;
  bool isPlain_ = true, needsPython_ = false;
  std::forward_list<std::vector<ops::Value>> lists_;
  std::forward_list<nb::object> held_;
  std::forward_list<Tensor> buffers_;
};

nb::object invoke(nb::handle self, const nb::tuple& positional, nb::handle keywords, bool launches) {
  const Operation& operation = nb::cast<const Operation&>(self);
  const std::span<const std::string> names = operation.parameters;
  const std::size_t count = positional.size();
  const auto isKeyword = [&](const std::string& name) {
    return keywords && PyDict_GetItemString(keywords.ptr(), name.c_str());
  };
  const auto stillRequired = names.first(operation.required).subspan(std::min(count, operation.required));
  // The declaration raises Python's own error for a call that does not fit it.
  if (count > names.size() || !std::ranges::all_of(stillRequired, isKeyword))
    return nb::steal(PyObject_Call(nb::getattr(self, "__wrapped__").ptr(), positional.ptr(), keywords.ptr()));

  Invocation invocation(self, operation);
  for (std::size_t index = 0; index < count; ++index)
    invocation.add(names[index], positional[index]);
  if (keywords)
    for (const auto [name, value] : nb::borrow<nb::dict>(keywords))
      invocation.add(nb::cast<std::string_view>(name), value);
  if (invocation.needsPython())
    return self.attr("_call_anew")(positional, keywords ? nb::borrow<nb::dict>(keywords) : nb::dict());
  return launches ? invocation.run() : nb::cast(invocation.prepare());
}

/// The tensors among the `values` are contiguous, and have no memory.
void addXlaCall(nb::handle self, std::int64_t key, const nb::dict& values) {
  // XLA does not say when it drops a computation, so all that the invocation points to stays.
  static auto& invocations = *new std::map<std::int64_t, Invocation>;
  const auto [entry, isNew] = invocations.try_emplace(key, self, nb::cast<const Operation&>(self));
  if (!isNew)
    return;
  knowledge().held.push_back(values);
  for (const auto [name, value] : values)
    entry->second.add(nb::cast<std::string_view>(name), value);
  addXlaLaunch(key, std::bind_front(&Invocation::launchAt, &entry->second));
}

PyObject* callInstance(PyObject* self, PyObject* positional, PyObject* keywords) {
  return resultOrRaise(
      [&] { return invoke(self, nb::borrow<nb::tuple>(positional), keywords, /*launches=*/true); });
}

std::unique_ptr<Tensor> tensorOf(const DLTensor& view) {
  return std::make_unique<Tensor>(reinterpret_cast<std::uintptr_t>(view.data) + view.byte_offset,
                                  Shape(view.shape, view.shape + view.ndim),
                                  Shape(view.strides, view.strides + view.ndim), nameOf(view.dtype),
                                  Place(view.device.device_type, view.device.device_id));
}

/// `start(program, inputs, outputs)` launches each step.
void launchBy(const ops::Call& call, const std::vector<const Tensor*>& outputs, std::uintptr_t stream,
              const nb::callable& start) {
  const auto launcher = [&](const Program& program, std::span<const Argument> inputs,
                            std::span<const DLTensor> written) {
    const auto convert = []<typename Value>(const Value& value) {
      if constexpr (std::is_same_v<Value, DLTensor>)
        return nb::cast(tensorOf(value));
      else
        return nb::cast(value);
    };
    nb::list given, made;
    for (const Argument& input : inputs)
      given.append(std::visit(convert, input));
    for (const DLTensor& output : written)
      made.append(convert(output));
    start(program, given, made);
  };
  call.launch(viewsOf(outputs), reinterpret_cast<Stream>(stream), launcher);
}

} // namespace

void bindOps(nb::module_& module) {
  static PyType_Slot slots[] = {{Py_tp_call, reinterpret_cast<void*>(callInstance)}, {}};
  nb::class_<Operation>(module, "Operation", nb::type_slots(slots))
      .def(nb::init<std::string, std::vector<std::string>, std::size_t, std::vector<std::string>, nb::object,
                    nb::object, nb::object>())
      .def("_prepare",
           [](nb::handle self, const nb::tuple& positional, const nb::dict& keywords) {
             return invoke(self, positional, keywords, /*launches=*/false);
           })
      .def("_add_xla_call", &addXlaCall);

  nb::class_<ops::Function>(module, "Function")
      .def(nb::init<std::string>())
      .def("add_module", [](ops::Function& function, const std::string& name, const nb::bytes& text,
                            const nb::bytes& fileName) {
        function.modules[name] = {{text.c_str(), text.size()}, {fileName.c_str(), fileName.size()}};
      });

  nb::class_<ops::Call>(module, "Call")
      .def("outputs", [](const ops::Call& call) { return toPython(call.outputs()); })
      .def("place",
           [](const ops::Call& call) { return Place(call.place().device_type, call.place().device_id); })
      .def("programs", &ops::Call::programs)
      .def("launch", &launchBy);

  module.def("read_directly", [](const nb::type_object& type, bool asBuffer) {
    if (const Exchange* exchange = Exchange::of(type); exchange || asBuffer)
      if (knowledge()
              .readers
              .try_emplace(type.ptr(), asBuffer ? nullptr : exchange,
                           nb::getattr(type, "is_neg", nb::handle()))
              .second)
        knowledge().held.push_back(type);
  });
  module.def("remember_dtype", [](const nb::object& dtype, const std::string& name) {
    if (knowledge().dtypes.try_emplace(dtype.ptr(), name).second)
      knowledge().held.push_back(dtype);
  });
}

} // namespace tlc::python
