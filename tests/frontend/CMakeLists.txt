tlc_unit_test(frontend_tests
  Compile.cpp
  ControlFlowTest.cpp
  ErrorsTest.cpp
  EvaluatorTest.cpp
  FilesTest.cpp
  ScalarsTest.cpp
  TileLangErrorsTest.cpp
  TilesTest.cpp
  LINKS tlc_frontend)
