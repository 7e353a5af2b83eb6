# The shipped ops: their plans, and the source of kernels/ as strings.

set(embedded ${PROJECT_BINARY_DIR}/generated/ops/KernelFiles.cpp)
file(GLOB kernels CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/kernels/[a-z]*.py)
add_custom_command(OUTPUT ${embedded}
  COMMAND ${CMAKE_COMMAND} "-DFILES=${kernels}" -DOUTPUT=${embedded} -P ${CMAKE_CURRENT_SOURCE_DIR}/Embed.cmake
  DEPENDS Embed.cmake ${kernels} VERBATIM)

tlc_component(tlc_ops
  Arguments.cpp
  CApi.cpp
  Call.cpp
  Kernels.cpp
  Machine.cpp
  Operand.cpp
  Operation.cpp
  Recipe.cpp
  Typed.cpp
  attention/Attention.cpp
  attention/AttentionTiles.cpp
  attention/PagedAttention.cpp
  attention/ScoreOptions.cpp
  convolution/Convolution.cpp
  convolution/ConvolutionGemm.cpp
  convolution/ConvolutionShape.cpp
  convolution/ConvolutionStem.cpp
  convolution/ConvolutionStencil.cpp
  products/Experts.cpp
  products/Grouped.cpp
  products/GroupedTiles.cpp
  products/Matmul.cpp
  products/MatmulTiles.cpp
  products/Sparse.cpp
  products/TileModel.cpp
  quantized/BlockProducts.cpp
  quantized/BlockQuantize.cpp
  quantized/BlockScaled.cpp
  quantized/Quantize.cpp
  quantized/QuantizedIntegers.cpp
  quantized/QuantizedMatmul.cpp
  quantized/QuantizedTiles.cpp
  quantized/QuantizedWeights.cpp
  rows/CrossEntropy.cpp
  rows/Rotary.cpp
  rows/RowGradients.cpp
  rows/Rows.cpp
  rows/Swiglu.cpp
  ${embedded}
  LINKS tlc_compiler)
