tlc_unit_test(emit_test DescribeTest.cpp PrintTest.cpp LINKS tlc_emit tlc_runtime)
tlc_unit_test(schedules_test SchedulesTest.cpp ${PROJECT_SOURCE_DIR}/tools/tlc/DrawSchedules.cpp LINKS tlc_compiler)

# The device headers include each other as they are embedded: side by side, under tlc/.
tlc_unit_test(narrow_floats_test NarrowFloatsTest.cpp LINKS tlc_llvm_support)
file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/templates/tlc)
foreach(header sim/host sim/perturbation sim/scalars common/conversions common/floats common/integers common/types)
  configure_file(${PROJECT_SOURCE_DIR}/templates/${header}.h ${CMAKE_CURRENT_BINARY_DIR}/templates/tlc COPYONLY)
endforeach()
target_include_directories(narrow_floats_test PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/templates)
