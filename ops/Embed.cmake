# Writes OUTPUT, which defines Kernels.h's list of files, from the list FILES.

set(source "#include \"ops/Kernels.h\"\n\nnamespace tlc::ops {\n\nconstexpr KernelFile kFiles[] = {\n")
foreach(path IN LISTS FILES)
  cmake_path(GET path STEM module)
  file(READ ${path} text)
  string(APPEND source "{\"${module}\", R\"kernel(${text})kernel\"},\n")
endforeach()
file(WRITE ${OUTPUT} "${source}};

std::span<const KernelFile> kernelFiles() { return kFiles; }

} // namespace tlc::ops
")
