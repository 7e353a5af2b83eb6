tlc_unit_test(simulator_test AmdTest.cpp AssemblyTest.cpp FaultsTest.cpp InstructionsTest.cpp ProductsTest.cpp
  RingGemmTest.cpp SanitizerTest.cpp ScaledTest.cpp Tcgen05Test.cpp Trial.cpp LINKS tlc_runtime)

# The kernels and tables are built in, so that the program can be taken to a machine with a GPU.
file(GLOB kernels CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/kernels kernels/*)
foreach(name IN LISTS kernels)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS kernels/${name})
  file(READ kernels/${name} text)
  string(APPEND entries "{\"${name}\", R\"kernel(${text})kernel\"},\n")
endforeach()
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/generated/tests/simulator/Kernels.inc CONTENT "@entries@" @ONLY)
