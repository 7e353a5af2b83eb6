// `tlc.ops` in the extension: it converts a call's arguments for <tlc/Call.h>.
#pragma once

#include <nanobind/nanobind.h>

namespace tlc::python {

void bindOps(nanobind::module_& module);

} // namespace tlc::python
