# Finds MLIR 22 and offers it as static archives: tlc_llvm_support and tlc_mlir.
#
# Packaged MLIR targets depend on the 150 MB shared LLVM library. tlc needs only LLVM's support code, so it
# names the archives itself.

find_program(TLC_LLVM_CONFIG NAMES llvm-config-22 llvm-config REQUIRED)
execute_process(COMMAND ${TLC_LLVM_CONFIG} --prefix OUTPUT_VARIABLE llvm_prefix OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(MLIR 22.1 REQUIRED CONFIG HINTS ${llvm_prefix}/lib/cmake/mlir)
find_package(Threads REQUIRED)

# A cross build takes only mlir-tblgen from this machine. Its sysroot has the rest, at the same paths.
foreach(path LLVM_LIBRARY_DIR LLVM_INCLUDE_DIR LLVM_INCLUDE_DIRS MLIR_INCLUDE_DIRS)
  list(TRANSFORM ${path} PREPEND "${CMAKE_SYSROOT}")
endforeach()

function(tlc_archive_group target)
  list(TRANSFORM ARGN REPLACE "(.+)" "${LLVM_LIBRARY_DIR}/lib\\1.a" OUTPUT_VARIABLE archives)
  list(JOIN archives "," archives)
  add_library(${target} INTERFACE)
  target_link_libraries(${target} INTERFACE "$<LINK_GROUP:RESCAN,${archives}>")
endfunction()

tlc_archive_group(tlc_llvm_support LLVMSupport LLVMDemangle)
target_include_directories(tlc_llvm_support SYSTEM INTERFACE ${LLVM_INCLUDE_DIRS})
target_link_libraries(tlc_llvm_support INTERFACE Threads::Threads ${CMAKE_DL_LIBS})

tlc_archive_group(tlc_mlir
  MLIRAnalysis MLIRArithDialect MLIRArithUtils MLIRAsmParser MLIRBytecodeOpInterface MLIRBytecodeReader
  MLIRBytecodeWriter MLIRCallInterfaces MLIRCastInterfaces MLIRControlFlowDialect MLIRControlFlowInterfaces
  MLIRDataLayoutInterfaces MLIRDebug MLIRDialect MLIRDialectUtils MLIRFunctionInterfaces MLIRIR MLIRIRDL
  MLIRDestinationStyleOpInterface
  MLIRInferIntRangeCommon MLIRInferIntRangeInterface MLIRInferTypeOpInterface MLIRLoopLikeInterface
  MLIRMathDialect MLIRMemorySlotInterfaces MLIRObservers MLIROptLib MLIRPDLDialect MLIRPDLInterpDialect
  MLIRPDLToPDLInterp MLIRParallelCombiningOpInterface MLIRParser MLIRPass MLIRPluginsLib MLIRPresburger
  MLIRRemarkStreamer MLIRRewrite MLIRRewritePDL MLIRSCFDialect MLIRShapedOpInterfaces MLIRSideEffectInterfaces
  MLIRSubsetOpInterface MLIRSupport MLIRTensorDialect MLIRTransformUtils MLIRTransforms MLIRUBDialect
  MLIRValueBoundsOpInterface MLIRViewLikeInterface)
target_include_directories(tlc_mlir SYSTEM INTERFACE ${MLIR_INCLUDE_DIRS})
target_link_libraries(tlc_mlir INTERFACE tlc_llvm_support)

# tlc_tablegen(TARGET FILE.td OUTPUT "FLAGS" [OUTPUT "FLAGS"]...) generates each OUTPUT beside FILE.td's place
# in the generated tree.
function(tlc_tablegen target source)
  file(RELATIVE_PATH folder ${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR}/${source})
  cmake_path(GET folder PARENT_PATH folder)
  set(folder ${PROJECT_BINARY_DIR}/generated/${folder})
  file(MAKE_DIRECTORY ${folder})
  while(ARGN)
    list(POP_FRONT ARGN output flags)
    separate_arguments(flags)
    add_custom_command(OUTPUT ${folder}/${output}
      COMMAND mlir-tblgen ${flags} -I ${LLVM_INCLUDE_DIR} -I ${PROJECT_SOURCE_DIR} --write-if-changed
              ${CMAKE_CURRENT_SOURCE_DIR}/${source} -o ${folder}/${output} -d ${folder}/${output}.d
      DEPENDS ${source} DEPFILE ${folder}/${output}.d VERBATIM)
    list(APPEND outputs ${folder}/${output})
  endwhile()
  add_custom_target(${target} DEPENDS ${outputs})
endfunction()
