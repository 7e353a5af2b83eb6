// The public entry points of the compiler.
#include "compiler/Compiler.h"
#include "compiler/Targets.h"
#include "runtime/CApi.h"

#include <fmt/core.h>

#include <cerrno>
#include <cstdio>
#include <system_error>

namespace tlc {
namespace {

/// Stops at a limit, since a path may name a device or a pipe that never ends.
std::string readSource(const std::string& path) {
  constexpr std::size_t kLargestFile = std::size_t{64} << 20;
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(std::fopen(path.c_str(), "rbe"), std::fclose);
  std::string text;
  std::array<char, 8192> piece{};
  while (file && !std::feof(file.get()) && !std::ferror(file.get()) && text.size() <= kLargestFile)
    text.append(piece.data(), std::fread(piece.data(), 1, piece.size(), file.get()));
  if (!file || std::ferror(file.get()))
    throw Error(fmt::format("cannot read {}: {}", path, std::generic_category().message(errno)));
  if (text.size() > kLargestFile)
    throw Error(std::vector{
        Diagnostic{.message = "the file is over the limit on source size", .location = {path, 1, 1}}});
  return text;
}

GradientOptions gradientFromC(const tlc_gradient_options& given) {
  if (const int part = given.part; part < TLC_GRADIENT_WHOLE || part > TLC_GRADIENT_BACKWARD)
    throw Error(fmt::format("{} is not a tlc_gradient_part", part));
  GradientOptions converted{.deterministic = given.deterministic,
                            .part = static_cast<GradientOptions::Part>(given.part)};
  for (const char* name : runtime::spanOf(given.wrt, given.wrt_count, "wrt"))
    converted.wrt.emplace_back(runtime::notNull(name, "a name in wrt"));
  return converted;
}

Program compileFromC(const char* source, size_t bytes, const tlc_compile_options* options,
                     std::optional<GradientOptions> gradient) {
  using runtime::notNull;
  const tlc_compile_options given = options ? *options : tlc_compile_options{};
  const auto textOf = [](const char* text) { return text ? text : ""; };
  CompileOptions converted{.kernel = textOf(given.kernel),
                           .target = textOf(given.target),
                           .fastMath = given.fast_math,
                           .preferredFamily = textOf(given.preferred_family),
                           .gradient = std::move(gradient)};
  for (const tlc_define& define : runtime::spanOf(given.defines, given.define_count, "defines"))
    converted.defines[notNull(define.name, "name")] = notNull(define.value, "value");
  return compile({notNull(source, "source"), bytes}, converted,
                 given.file_name ? given.file_name : "<source>");
}

} // namespace

Program compile(const std::string& source, const CompileOptions& options, const std::string& fileName) {
  return runtime::VariantSource::toProgram(
      compiler::createCompiler(source, compiler::settleTarget(options), fileName));
}

Program compileFile(const std::string& path, const CompileOptions& options) {
  return compile(readSource(path), options, path);
}

} // namespace tlc

// NOLINTBEGIN(readability-identifier-naming): C's names
tlc_error* tlc_compile(const char* source, size_t bytes, const tlc_compile_options* options,
                       tlc_program** program) {
  return tlc::runtime::giveProgram(program, [&] { return tlc::compileFromC(source, bytes, options, {}); });
}

tlc_error* tlc_compile_gradient(const char* source, size_t bytes, const tlc_compile_options* options,
                                const tlc_gradient_options* gradient, tlc_program** program) {
  return tlc::runtime::giveProgram(program, [&] {
    return tlc::compileFromC(source, bytes, options,
                             tlc::gradientFromC(gradient ? *gradient : tlc_gradient_options{}));
  });
}
// NOLINTEND(readability-identifier-naming)
