# The settings that all of tlc's own C++ shares.

add_library(tlc_settings INTERFACE)
target_include_directories(tlc_settings INTERFACE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
target_include_directories(tlc_settings SYSTEM INTERFACE ${PROJECT_BINARY_DIR}/generated)
target_compile_options(tlc_settings INTERFACE -Wall -Wextra -Wno-missing-field-initializers -ffunction-sections
                       -fdata-sections $<$<BOOL:${TLC_WARNINGS_AS_ERRORS}>:-Werror>)
# Arm would fuse products with sums, and so give other quantized weights and other plans than x86-64.
target_compile_options(tlc_settings INTERFACE -ffp-contract=off)
target_link_options(tlc_settings INTERFACE LINKER:--gc-sections LINKER:--as-needed)

# tlc_component(NAME SOURCES... [LINKS targets...] [USES_MLIR]) adds one static library.
function(tlc_component name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "USES_MLIR" "" "LINKS")
  add_library(${name} STATIC ${arg_UNPARSED_ARGUMENTS})
  target_link_libraries(${name} PUBLIC tlc_settings ${arg_LINKS})
  if(arg_USES_MLIR)
    target_link_libraries(${name} PUBLIC tlc_mlir)
    target_precompile_headers(${name} REUSE_FROM tlc_mlir_headers)
  endif()
endfunction()

# tlc_library(TARGET NAME COMPONENTS...) adds the shared library tlc::NAME. The components that define the API are
# linked whole, since nothing in the library refers to much of it.
function(tlc_library target name)
  list(TRANSFORM ARGN REPLACE "(.+)" "$<TARGET_OBJECTS:\\1>" OUTPUT_VARIABLE objects)
  set(exports ${PROJECT_SOURCE_DIR}/cmake/Exports.map)
  add_library(${target} SHARED ${objects})
  add_library(tlc::${name} ALIAS ${target})
  target_link_libraries(${target} PRIVATE ${ARGN})
  target_include_directories(${target} INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
  target_compile_features(${target} INTERFACE cxx_std_20)
  # Each library calls its own functions, even in a process that has both.
  target_link_options(${target} PRIVATE LINKER:--version-script=${exports} LINKER:-z,defs LINKER:-Bsymbolic-functions)
  set_target_properties(${target} PROPERTIES EXPORT_NAME ${name} LINKER_LANGUAGE CXX LINK_DEPENDS ${exports}
                        BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH $ORIGIN)
endfunction()

# Parsing MLIR's headers takes most of a file's compile time, so it is done once.
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/generated/Empty.cpp CONTENT "")
add_library(tlc_mlir_headers OBJECT ${PROJECT_BINARY_DIR}/generated/Empty.cpp)
target_link_libraries(tlc_mlir_headers PRIVATE tlc_settings tlc_mlir)
target_precompile_headers(tlc_mlir_headers PRIVATE
  <mlir/Dialect/Arith/IR/Arith.h> <mlir/Dialect/Math/IR/Math.h> <mlir/Dialect/SCF/IR/SCF.h>
  <mlir/IR/Builders.h> <mlir/IR/BuiltinOps.h> <mlir/IR/IRMapping.h> <mlir/IR/Matchers.h> <mlir/Pass/Pass.h>
  <llvm/ADT/TypeSwitch.h>)
