// Turns the C++ API's plain data into the dataclasses of `tlc.reports`.
#pragma once

#include "tlc/tlc.h"

#include <nanobind/nanobind.h>

#include <string>
#include <vector>

namespace tlc::python {

/// Source files need not be valid UTF-8, so bad bytes are replaced.
nanobind::object toPython(const std::string& text);
nanobind::object toPython(const SourceLocation& location);
nanobind::object toPython(const Diagnostic::Note& note);
nanobind::object toPython(const Diagnostic& diagnostic);
nanobind::object toPython(const ParameterInfo& parameter);
nanobind::object toPython(const SignatureInfo& signature);
nanobind::object toPython(const TensorType& type);
nanobind::object toPython(const TargetInfo& target);
nanobind::object toPython(const KernelInfo& kernel);
nanobind::object toPython(const KernelResources& resources);
nanobind::object toPython(const ResourceReport& report);
nanobind::object toPython(const LoopSchedule::Span& span);
nanobind::object toPython(const LoopSchedule& schedule);
nanobind::object toPython(const Trace::Site& site);
nanobind::object toPython(const Trace::Span& span);
nanobind::object toPython(const Trace::Track& track);

template <typename Number>
  requires std::is_arithmetic_v<Number>
nanobind::object toPython(Number number) {
  return nanobind::cast(number);
}

template <typename Item>
nanobind::object toPython(const std::vector<Item>& items) {
  nanobind::list list;
  for (const Item& item : items)
    list.append(toPython(item));
  return nanobind::tuple(list);
}

/// Sets Python's pending exception to the same `tlc.Error`.
void raiseInPython(const Error& error);

/// For a slot of a Python type, from which no exception may leave.
template <typename Work>
PyObject* resultOrRaise(const Work& work) try {
  return work().release().ptr();
} catch (const Error& error) {
  return raiseInPython(error), nullptr;
} catch (nanobind::python_error& error) {
  return error.restore(), nullptr;
} catch (const std::exception& error) {
  return PyErr_Format(PyExc_RuntimeError, "%s", error.what());
}

} // namespace tlc::python
