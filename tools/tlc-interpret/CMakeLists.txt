set(Boost_USE_STATIC_LIBS ON)
find_package(Boost REQUIRED CONFIG COMPONENTS context)

# The loops over lanes and elements. They are free of MLIR, and worth optimising in any build.
tlc_component(tlc_interpreter_core Lanes.cpp Memory.cpp Rings.cpp Scalars.cpp Tasks.cpp Tiles.cpp
              LINKS tlc_llvm_support fmt::fmt-header-only Boost::context)
target_compile_options(tlc_interpreter_core PRIVATE -O2)

tlc_component(tlc_interpreter USES_MLIR BufferOps.cpp ByHand.cpp Clusters.cpp Interpreter.cpp Roles.cpp
              LINKS tlc_interpreter_core tlc_dialects Boost::context)

add_executable(tlc-interpret Main.cpp)
target_link_libraries(tlc-interpret PRIVATE tlc_interpreter tlc_frontend)
