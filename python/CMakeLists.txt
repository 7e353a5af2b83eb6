# Lays out the package in python/ of the build tree: the extension, and links to the Python source, kernels/ and bin/.

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

set(package ${PROJECT_BINARY_DIR}/python/tlc)
nanobind_add_module(tlc_python NB_SUPPRESS_WARNINGS NOMINSIZE NB_DOMAIN tlc STABLE_ABI
  binding/Module.cpp binding/Ops.cpp binding/Packing.cpp binding/Reports.cpp binding/Shortcuts.cpp binding/Tensor.cpp binding/Watches.cpp
  binding/Xla.cpp)
target_link_libraries(tlc_python PRIVATE tlc tlc_settings)
set_target_properties(tlc_python PROPERTIES
  OUTPUT_NAME _native LIBRARY_OUTPUT_DIRECTORY ${package} BUILD_RPATH_USE_ORIGIN ON INSTALL_RPATH $ORIGIN/lib)

file(MAKE_DIRECTORY ${package})
file(GLOB sources CONFIGURE_DEPENDS tlc/*.py tlc/*.pyi tlc/py.typed)
file(GLOB subpackages CONFIGURE_DEPENDS tlc/*/__init__.py)
list(TRANSFORM subpackages REPLACE "/__init__.py$" "")
set(folders ${PROJECT_SOURCE_DIR}/kernels ${subpackages})
file(GLOB earlier ${package}/*)
foreach(link ${earlier})
  if(NOT EXISTS ${link}) # Its source has moved.
    file(REMOVE ${link})
  endif()
endforeach()
foreach(source ${sources} ${folders} ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
  cmake_path(GET source FILENAME name)
  file(CREATE_LINK ${source} ${package}/${name} SYMBOLIC)
endforeach()

add_custom_command(OUTPUT ${package}/language.pyi COMMAND tlc-stubs > ${package}/language.pyi DEPENDS tlc-stubs)
add_custom_target(tlc_language_stubs DEPENDS ${package}/language.pyi)
add_dependencies(tlc_python tlc_language_stubs)

# A wheel holds the library and the command too. `cmake --install` leaves this component out.
set(for_wheel COMPONENT python EXCLUDE_FROM_ALL)
install(FILES ${sources} ${package}/language.pyi DESTINATION tlc ${for_wheel})
install(DIRECTORY ${folders} DESTINATION tlc ${for_wheel}
        FILES_MATCHING PATTERN *.py PATTERN __pycache__ EXCLUDE)
install(TARGETS tlc_python LIBRARY DESTINATION tlc ${for_wheel})
install(TARGETS tlc tlc_command LIBRARY DESTINATION tlc/lib ${for_wheel} RUNTIME DESTINATION tlc/bin ${for_wheel})
