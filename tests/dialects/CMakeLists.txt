tlc_unit_test(dialects_test LayoutTest.cpp SharedLayoutTest.cpp TargetTest.cpp LINKS tlc_dialects)
target_compile_definitions(dialects_test PRIVATE TLC_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
