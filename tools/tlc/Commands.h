// One function for each command. Failures are thrown.
#pragma once

#include "tools/tlc/Options.h"

namespace tlc::command {

void compileKernel(const Options& options);
void runKernel(const Options& options);
void explainKernel(const Options& options);
void benchKernel(const Options& options);
void exportKernel(const Options& options);
void runSelfTests(const Options& options);
void listTargets();
void listDependencies();
void listCache();

Device chooseDevice(const Options& options);
/// What `tlc doctor` prints.
std::string describeMachine();

/// To standard error.
void printWarnings(const Program& program);

} // namespace tlc::command
