# The shipped ops: their plans, and the source of kernels/ as strings.

set(embedded ${PROJECT_BINARY_DIR}/generated/ops/KernelFiles.cpp)
file(GLOB kernels CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/kernels/[a-z]*.py)
add_custom_command(OUTPUT ${embedded}
  COMMAND ${CMAKE_COMMAND} "-DFILES=${kernels}" -DOUTPUT=${embedded} -P ${CMAKE_CURRENT_SOURCE_DIR}/Embed.cmake
  DEPENDS Embed.cmake ${kernels} VERBATIM)

tlc_component(tlc_ops
  Arguments.cpp
  Attention.cpp
  AttentionTiles.cpp
  BlockProducts.cpp
  BlockQuantize.cpp
  BlockScaled.cpp
  CApi.cpp
  Call.cpp
  Convolution.cpp
  ConvolutionGemm.cpp
  ConvolutionShape.cpp
  ConvolutionStem.cpp
  ConvolutionStencil.cpp
  CrossEntropy.cpp
  Experts.cpp
  Grouped.cpp
  GroupedTiles.cpp
  Kernels.cpp
  Machine.cpp
  Matmul.cpp
  MatmulTiles.cpp
  Operand.cpp
  Operation.cpp
  Quantize.cpp
  QuantizedIntegers.cpp
  QuantizedMatmul.cpp
  QuantizedTiles.cpp
  QuantizedWeights.cpp
  PagedAttention.cpp
  Recipe.cpp
  Rotary.cpp
  RowGradients.cpp
  Rows.cpp
  ScoreOptions.cpp
  Sparse.cpp
  Swiglu.cpp
  TileModel.cpp
  Typed.cpp
  ${embedded}
  LINKS tlc_compiler)
