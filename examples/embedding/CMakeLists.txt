# Ways to use an installed tlc: cmake -S examples/embedding -B build-examples -DCMAKE_PREFIX_PATH=DIR
cmake_minimum_required(VERSION 3.25)
project(embedding C CXX)
find_package(tlc 0.1 REQUIRED)

add_executable(compile_and_save CompileAndSave.cpp)
target_link_libraries(compile_and_save PRIVATE tlc::tlc)

add_executable(load_and_launch LoadAndLaunch.cpp)
target_link_libraries(load_and_launch PRIVATE tlc::runtime)

add_executable(from_c from_c.c)
target_link_libraries(from_c PRIVATE tlc::tlc)

add_executable(call_ops CallOps.cpp)
target_link_libraries(call_ops PRIVATE tlc::tlc)

add_executable(ops_from_c ops_from_c.c)
target_link_libraries(ops_from_c PRIVATE tlc::tlc)

find_library(CUDA_DRIVER NAMES cuda libcuda.so.1)
if(CUDA_DRIVER)
  set(EXPORT_TARGET sm_90a CACHE STRING "The target of the exported kernel")
  add_custom_command(OUTPUT axpy.c axpy.h DEPENDS axpy.py
    COMMAND tlc::command export ${CMAKE_CURRENT_SOURCE_DIR}/axpy.py --target ${EXPORT_TARGET} -o .)
  add_executable(exported exported.c axpy.c)
  target_include_directories(exported PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
  target_link_libraries(exported PRIVATE ${CUDA_DRIVER})
endif()
