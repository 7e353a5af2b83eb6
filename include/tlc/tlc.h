// The C++ API of tlc. Everything in it is thread-safe, reports failure by throwing `tlc::Error`, and never
// exits. It prints only the warning of a failed self-check that no `onWarning` takes.
//
//     tlc::Program program = tlc::compileFile("add.py", {.defines = {{"N", "1024"}}});
//     program.launch(inputs, outputs, stream);
#pragma once

#include "tlc/Arguments.h"
#include "tlc/Cache.h"
#include "tlc/Device.h"
#include "tlc/Error.h"
#include "tlc/Ops.h"
#include "tlc/Packing.h"
#include "tlc/Program.h"
#include "tlc/Quantized.h"
#include "tlc/Reports.h"
#include "tlc/SelfTest.h"
#include "tlc/Trace.h"
