add_subdirectory(frontend)
add_subdirectory(emit)

set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS check/probe.py)
file(READ check/probe.py probe)
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/generated/compiler/check/probe.inc CONTENT "R\"probe(@probe@)probe\"" @ONLY)

# The driver behind the public API.
tlc_component(tlc_compiler USES_MLIR Compile.cpp Compiler.cpp DescribeLayouts.cpp DescribeTiming.cpp SourceLines.cpp Targets.cpp
  check/Probe.cpp check/SelfCheck.cpp check/SelfTest.cpp
  LINKS tlc_emit tlc_runtime tlc_frontend tlc_passes)
