add_subdirectory(frontend)
add_subdirectory(emit)

# The driver behind the public API.
tlc_component(tlc_compiler USES_MLIR Compile.cpp Compiler.cpp DescribeLayouts.cpp DescribeTiming.cpp SourceLines.cpp Targets.cpp
  LINKS tlc_emit tlc_runtime tlc_frontend tlc_passes)
