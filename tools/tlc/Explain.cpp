// `tlc explain`: the compiler's choices by source line, and the resources that they lead to.
#include "tools/tlc/Explain.h"

#include "tools/tlc/Commands.h"
#include "tools/tlc/OutputFiles.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringRef.h"

#include <fmt/core.h>

namespace tlc::command {
namespace {

/// A long line is cut, and control characters are kept from the terminal.
std::string excerpt(llvm::StringRef line) {
  constexpr std::size_t kWidest = 160;
  line = line.trim();
  std::size_t end = std::min(line.size(), kWidest);
  while (end > 0 && end < line.size() && (line[end] & 0xc0) == 0x80)
    --end;
  std::string text = line.take_front(end).str();
  std::ranges::replace_if(
      text, [](unsigned char character) { return character < ' ' && character != '\t'; }, '?');
  return end < line.size() ? text + "..." : text;
}

std::string describeLines(const Program& program) {
  struct Line {
    std::string heading;
    std::vector<std::string> messages;
  };
  std::map<std::pair<std::string, int>, Line> lines;
  for (const Diagnostic& diagnostic : program.diagnostics()) {
    const SourceLocation& place = diagnostic.location;
    Line& line = lines[{place.file, place.line}];
    line.heading = place.line > 0 ? fmt::format("{}:{}: {}", place.file, place.line, excerpt(place.text))
                                  : "the whole program:";
    std::string message =
        (diagnostic.severity == Diagnostic::Severity::Warning ? "warning: " : "") + diagnostic.message;
    for (const Diagnostic::Note& note : diagnostic.notes)
      message += fmt::format(
          "\n        {}{}", note.message,
          note.location.line > 0 ? fmt::format(" ({}:{})", note.location.file, note.location.line) : "");
    if (!llvm::is_contained(line.messages, message))
      line.messages.push_back(std::move(message));
  }

  std::string text;
  for (const auto& [place, line] : lines) {
    text += line.heading + "\n";
    for (const std::string& message : line.messages)
      text += fmt::format("    {}\n", message);
  }
  return text.empty() ? text : text + "\n";
}

std::string describeKernels(const Program& program) {
  ResourceReport report;
  std::string problem;
  try {
    report = program.resources();
  } catch (const Error& error) {
    problem = fmt::format("registers and spills are not known: {}\n", error.diagnostics().front().message);
  }

  std::string text;
  for (const KernelInfo& kernel : program.kernels()) {
    text += fmt::format("kernel {}: {} threads{}\n", kernel.entry, kernel.threads,
                        kernel.persistent ? ", persistent" : "");
    if (const auto used = std::ranges::find(report.kernels, kernel.entry, &KernelResources::entry);
        used != report.kernels.end())
      text += fmt::format(
          "    registers: {} a thread\n    spills: {} bytes stored, {} bytes loaded\n    stack: {} bytes\n",
          used->registers, used->spillStoreBytes, used->spillLoadBytes, used->stackBytes);
    text += fmt::format("    shared memory: {} bytes\n", kernel.sharedBytes);
  }
  for (const std::string& warning : report.warnings)
    text += fmt::format("warning from the assembler: {}\n", warning);
  return text + problem;
}

} // namespace

std::string explainAsText(const Program& program) {
  return fmt::format("{} for {}\n\n{}{}", program.signature().name, program.target(), describeLines(program),
                     describeKernels(program));
}

void explainKernel(const Options& options) {
  const Program compiled = compileFile(options.file, options.compile);
  const Program program = options.stamps ? compiled.withStamps() : compiled;
  writeFiles({{options.output, options.html ? explainAsHtml(program) : explainAsText(program)}});
}

} // namespace tlc::command
