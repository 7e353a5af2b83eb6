tlc_component(tlc_syntax
  syntax/Ast.cpp
  syntax/Lexer.cpp
  syntax/ParseExpressions.cpp
  syntax/ParseLiterals.cpp
  syntax/ParseStatements.cpp
  syntax/Parser.cpp
  LINKS tlc_llvm_support fmt::fmt-header-only)

set(embedded_words ${PROJECT_BINARY_DIR}/generated/frontend/Words.cpp)
file(GLOB words CONFIGURE_DEPENDS library/words/*.py tilelang/words/*.py)
add_custom_command(OUTPUT ${embedded_words}
  COMMAND ${CMAKE_COMMAND} "-DWORDS=${words}" -DOUTPUT=${embedded_words} -P ${CMAKE_CURRENT_SOURCE_DIR}/EmbedWords.cmake
  DEPENDS EmbedWords.cmake ${words} VERBATIM)

tlc_component(tlc_frontend USES_MLIR
  ${embedded_words}
  Context.cpp
  Frontend.cpp
  evaluator/ArgumentSizes.cpp
  evaluator/BuildKernel.cpp
  evaluator/Calls.cpp
  evaluator/ChooseKernel.cpp
  evaluator/Classes.cpp
  evaluator/ControlFlow.cpp
  evaluator/Defines.cpp
  evaluator/Displays.cpp
  evaluator/Exits.cpp
  evaluator/Expressions.cpp
  evaluator/Modules.cpp
  evaluator/Names.cpp
  evaluator/SourceFiles.cpp
  evaluator/Statements.cpp
  evaluator/UnknownWords.cpp
  ir/Analysis.cpp
  ir/Arithmetic.cpp
  ir/Fractions.cpp
  ir/Loops.cpp
  ir/Matching.cpp
  ir/Overlap.cpp
  ir/Program.cpp
  ir/Regions.cpp
  ir/Roles.cpp
  ir/Scalars.cpp
  ir/Slopes.cpp
  ir/Types.cpp
  library/Attributes.cpp
  library/Builtin.cpp
  library/Control.cpp
  library/Decorators.cpp
  library/Effects.cpp
  library/Folds.cpp
  library/Gradients.cpp
  library/Library.cpp
  library/Math.cpp
  library/Methods.cpp
  library/Objects.cpp
  library/Products.cpp
  library/Python.cpp
  library/Rings.cpp
  library/ScalarFunctions.cpp
  library/Storage.cpp
  library/Tiles.cpp
  library/Windows.cpp
  tilelang/Addresses.cpp
  tilelang/Annotations.cpp
  tilelang/Atomics.cpp
  tilelang/BlockReductions.cpp
  tilelang/Clusters.cpp
  tilelang/CopiesByHand.cpp
  tilelang/Device.cpp
  tilelang/GridBarrier.cpp
  tilelang/Groups.cpp
  tilelang/Mbarriers.cpp
  tilelang/RandomStreams.cpp
  tilelang/ReadBack.cpp
  tilelang/Reducers.cpp
  tilelang/Scalars.cpp
  tilelang/Statements.cpp
  tilelang/Table.cpp
  tilelang/UserC.cpp
  tilelang/Vectors.cpp
  tilelang/Views.cpp
  tilelang/Warps.cpp
  values/Classes.cpp
  values/Containers.cpp
  values/Folder.cpp
  values/Text.cpp
  values/Value.cpp
  LINKS tlc_syntax tlc_dialects)
