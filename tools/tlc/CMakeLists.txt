add_executable(tlc_command Arguments.cpp Compile.cpp DrawSchedules.cpp Explain.cpp ExplainHtml.cpp HostTensor.cpp
               Machine.cpp Main.cpp Npy.cpp Options.cpp OutputFiles.cpp Run.cpp Targets.cpp
               selftest/Isolated.cpp selftest/Ops.cpp selftest/SelfTest.cpp selftest/Trial.cpp)
target_link_libraries(tlc_command PRIVATE tlc tlc_runtime_base)
set_target_properties(tlc_command PROPERTIES OUTPUT_NAME tlc BUILD_WITH_INSTALL_RPATH ON
                      INSTALL_RPATH $ORIGIN/../lib)
