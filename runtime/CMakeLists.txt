# What the back ends build on: errors, the device interface and the cache.
tlc_component(tlc_runtime_base support/Error.cpp device/HostDevice.cpp storage/Cache.cpp storage/Files.cpp storage/Writing.cpp
  LINKS fmt::fmt-header-only tlc_llvm_support)

add_subdirectory(simulator)

# Checks arguments and launches compiled source. It needs no MLIR.
tlc_component(tlc_runtime
  CApi.cpp
  compare/Compare.cpp
  compare/Differences.cpp
  compare/Replica.cpp
  device/Dependencies.cpp
  device/DeviceHandle.cpp
  device/cuda/Driver.cpp
  device/cuda/FindNvrtc.cpp
  device/cuda/Gpu.cpp
  device/cuda/Image.cpp
  device/cuda/Nvrtc.cpp
  device/cuda/PoolAllocator.cpp
  device/cuda/ResourceReport.cpp
  device/gpu/CachingAllocator.cpp
  device/gpu/Driver.cpp
  device/gpu/Gpu.cpp
  device/gpu/LoadedModule.cpp
  device/gpu/Measure.cpp
  device/gpu/Rtc.cpp
  device/gpu/Survey.cpp
  device/hip/FindRocm.cpp
  device/hip/Gpu.cpp
  device/hip/Hiprtc.cpp
  export/Export.cpp
  export/Launcher.cpp
  export/Support.cpp
  launch/Binding.cpp
  launch/EncodeScalar.cpp
  launch/Executable.cpp
  launch/Tensor.cpp
  packing/Array.cpp
  packing/BlockFormats.cpp
  packing/BlockImporters.cpp
  packing/Checks.cpp
  packing/Codes.cpp
  packing/Importers.cpp
  packing/Packing.cpp
  packing/Quantize.cpp
  packing/Quantized.cpp
  packing/WeightFile.cpp
  program/Assembly.cpp
  program/Expression.cpp
  program/Operators.cpp
  program/Program.cpp
  program/Signature.cpp
  program/VariantKey.cpp
  program/Variants.cpp
  storage/SavedProgram.cpp
  support/DataTypes.cpp
  support/SharedLibrary.cpp
  trace/Stamps.cpp
  trace/TraceEvents.cpp
  LINKS tlc_runtime_base tlc_simulator tlc_templates)
set_source_files_properties(CApi.cpp program/Program.cpp PROPERTIES COMPILE_DEFINITIONS TLC_VERSION="${PROJECT_VERSION}")

tlc_library(tlc_runtime_library runtime tlc_runtime tlc_runtime_base)
set_target_properties(tlc_runtime_library PROPERTIES OUTPUT_NAME tlc_runtime)
