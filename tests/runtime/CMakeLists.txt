tlc_unit_test(runtime_test BindingTest.cpp ScalarsTest.cpp LINKS tlc_runtime)

# A program that is linked with this library gets it when it opens the driver, on a machine with a GPU too.
add_library(stand_in_driver SHARED StandInDriver.cpp)
target_link_libraries(stand_in_driver PRIVATE tlc_settings)
set_target_properties(stand_in_driver PROPERTIES OUTPUT_NAME cuda SOVERSION 1
                      LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/driver)
tlc_unit_test(gpu_launch_test GpuTest.cpp LINKS tlc_runtime stand_in_driver)

add_library(stand_in_hip SHARED StandInHip.cpp)
target_link_libraries(stand_in_hip PRIVATE tlc_settings)
set_target_properties(stand_in_hip PROPERTIES OUTPUT_NAME amdhip64 SOVERSION 6
                      LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/driver)
tlc_unit_test(hip_launch_test HipTest.cpp LINKS tlc_runtime stand_in_hip)

tlc_unit_test(oldest_nvrtc_test OldestNvrtcTest.cpp ../simulator/Trial.cpp LINKS tlc_runtime)
target_compile_definitions(oldest_nvrtc_test PRIVATE TLC_SOURCE_DIR="${PROJECT_SOURCE_DIR}")

tlc_unit_test(api_test ApiTest.cpp AttentionTest.cpp ConvolutionTest.cpp ExpertsTest.cpp LINKS tlc)
tlc_unit_test(compare_test CompareTest.cpp LINKS tlc_compiler)
tlc_unit_test(self_check_test SelfCheckTest.cpp LINKS tlc_compiler)
tlc_unit_test(threads_test ThreadsTest.cpp LINKS tlc_compiler)
tlc_unit_test(storage_test CacheTest.cpp SavedProgramTest.cpp LINKS tlc)
