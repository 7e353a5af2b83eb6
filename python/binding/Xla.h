// Launches that XLA makes from its own threads, on its own stream, with no Python.
#pragma once

#include "tlc/tlc.h"

#include <nanobind/nanobind.h>

#include <functional>

namespace tlc::python {

/// Is given the address of each of a foreign call's operands, and then of each of its results.
using XlaLaunch = std::function<void(std::span<void* const> addresses, DLDevice place, Stream stream)>;

/// It is kept for good, unless the key has one already.
void addXlaLaunch(std::int64_t key, const XlaLaunch& launch);

void bindXla(nanobind::module_& module);

} // namespace tlc::python
