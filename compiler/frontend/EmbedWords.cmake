# Writes OUTPUT, which defines Words.h's function, from the list of files WORDS.

set(source "#include \"compiler/frontend/library/Words.h\"\n\n")
string(APPEND source "std::span<const tlc::frontend::WordsFile> tlc::frontend::wordsFiles() {\n")
string(APPEND source "static constexpr WordsFile kFiles[] = {\n")
foreach(path IN LISTS WORDS)
  cmake_path(GET path STEM name)
  file(READ ${path} text)
  string(APPEND source "{\"${name}\", R\"words(${text})words\"},\n")
endforeach()
file(WRITE ${OUTPUT} "${source}};\nreturn kFiles;\n}\n")
