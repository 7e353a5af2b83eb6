// Launches that XLA makes from its own threads, on its own stream, with no Python.
#pragma once

#include <nanobind/nanobind.h>

namespace tlc::python {

void bindXla(nanobind::module_& module);

} // namespace tlc::python
