// Chooses the kernel of a file, gives it its parameters, and runs it.
#pragma once

#include "compiler/frontend/evaluator/Interpreter.h"

namespace tlc::frontend {

/// The definition of the kernel that the options ask for.
const Statement& chooseKernel(Context& context, Interpreter& interpreter);

/// Fills `context.defines`. Those that are no parameters of the kernel replace its module's constants.
void readDefines(Context& context, Interpreter& interpreter, SourceFiles& files, const Statement& kernel);

/// Builds `context.program`; or, in a survey, adds to `context.inferredConstants`.
void buildKernel(Context& context, Interpreter& interpreter, const Statement& definition);

} // namespace tlc::frontend
