// Compiles emitted source with NVRTC, which needs no GPU.
#pragma once

#include "runtime/device/cuda/Release.h"
#include "runtime/program/Assembly.h"
#include "runtime/support/SharedLibrary.h"

#include <string_view>

namespace tlc::runtime::cuda {

/// What a driver of that release loads on a GPU whose compute capability is later than the target's.
std::string compileForLater(const std::string& source, const Manifest& manifest, int capability,
                            Release driver);

/// Throws, and says what to install, unless a driver of that release loads what NVRTC compiles.
void checkNvrtcSuits(Release driver);

/// False if NVRTC or the driver is too old for targets such as sm_100f.
bool supportsFamilyTargets();

std::string nvrtcFile();

/// Its release, its file and why it was chosen. Throws if it does not suit the driver.
std::string describeNvrtc();

/// A target that is newer than NVRTC is compiled as an older one. If no cubin for that one runs on the
/// target, the binary is PTX and a null byte, which the driver loads in the same way.
Assembly assemble(const std::string& source, const Manifest& manifest);

/// From what `ptxas -v` prints.
ResourceReport parseResourceReport(std::string_view log);

/// The first that suits the driver, or else the first of all. Throws an error that says where it looked.
SharedLibrary findNvrtc();

} // namespace tlc::runtime::cuda
