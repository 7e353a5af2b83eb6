// tlc-interpret: the reference that compiled kernels are compared with. docs/testing.md tells how to use it.
#include "compiler/frontend/Frontend.h"
#include "tools/tlc-interpret/Interpreter.h"

#include "mlir/Parser/Parser.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Support/Error.h"
#include "llvm/Support/MemoryBuffer.h"

namespace cl = llvm::cl;
using namespace tlc;

namespace {

constexpr int kFailed = 1, kUndefined = 3;

struct Flags {
  cl::opt<std::string> file{cl::Positional, cl::Required,
                            cl::desc("FILE: a kernel, or IR that ends in .mlir")};
  cl::list<std::string> defines{"D", cl::desc("NAME=VALUE: a parameter, a size or a scalar")};
  cl::list<std::string> inputs{"in", cl::desc("NAME=FILE: an argument as row-major bytes, or a memory")};
  cl::list<std::string> outputs{"out", cl::desc("NAME=FILE: where to save a tensor, or a memory")};
  cl::list<std::string> placements{
      "place",
      cl::desc("NAME=MEMORY,OFFSET,STRIDE...: a tensor lies in what --in calls MEMORY; all in bytes")};
  cl::list<std::string> counters{
      "counter", cl::desc("NAME: a tensor of tickets; no result depends on which block draws which")};
  cl::opt<bool> exact{"exact",
                      cl::desc("Count a result that a device may round in another way as undefined")};
};

std::map<std::string, std::string> byName(const cl::list<std::string>& assignments) {
  std::map<std::string, std::string> values;
  for (const llvm::StringRef assignment : assignments)
    values.emplace(assignment.split('='));
  return values;
}

interpreter::Placement parsePlacement(llvm::StringRef text) {
  const auto [memory, list] = text.split(',');
  interpreter::Point numbers;
  for (const llvm::StringRef number : llvm::split(list, ','))
    if (!llvm::to_integer(number, numbers.emplace_back(), 10))
      llvm::ExitOnError("--place: ")(llvm::createStringError("'" + number + "' is not a number of bytes"));
  return {memory.str(), numbers.front(), {numbers.begin() + 1, numbers.end()}};
}

std::unique_ptr<llvm::MemoryBuffer> readFile(const std::string& path) {
  const llvm::ExitOnError orExit(path + ": ");
  return orExit(llvm::errorOrToExpected(llvm::MemoryBuffer::getFile(path)));
}

void writeFile(const std::string& path, const std::string& bytes) {
  llvm::ExitOnError(path + ": ")(llvm::writeToOutput(path, [&](llvm::raw_ostream& stream) {
    stream << bytes;
    return llvm::Error::success();
  }));
}

} // namespace

int main(int argc, char** argv) {
  const Flags flags;
  cl::ParseCommandLineOptions(argc, argv, "Runs a kernel by the definition of the language\n");
  interpreter::Arguments arguments{.numbers = byName(flags.defines),
                                   .counters = {flags.counters.begin(), flags.counters.end()}};
  for (const auto& [name, path] : byName(flags.inputs))
    arguments.memories[name] = readFile(path)->getBuffer();
  for (const auto& [name, text] : byName(flags.placements))
    arguments.placements[name] = parsePlacement(text);

  mlir::MLIRContext context(mlir::MLIRContext::Threading::DISABLED);
  context.loadDialect<tile::TileDialect>();
  context.printOpOnDiagnostic(false);
  llvm::SourceMgr sources;
  sources.AddNewSourceBuffer(readFile(flags.file), {});
  const mlir::SourceMgrDiagnosticHandler printer(sources, &context);
  const mlir::OwningOpRef module =
      llvm::StringRef(flags.file).ends_with(".mlir")
          ? mlir::parseSourceFile<mlir::ModuleOp>(sources, &context)
          : frontend::buildProgram(sources, {.defines = arguments.numbers}, context);
  if (!module)
    return kFailed;

  interpreter::Interpreter interpreter(arguments, flags.exact);
  try {
    interpreter.run(*module.get().getOps<tile::ProgramOp>().begin());
  } catch (const interpreter::Undefined& problem) {
    interpreter.current()->emitError("undefined: ") << problem.what();
    return kUndefined;
  } catch (const std::exception& problem) {
    interpreter.current()->emitError(problem.what());
    return kFailed;
  }
  for (const auto& [name, path] : byName(flags.outputs)) {
    if (!arguments.memories.contains(name)) {
      llvm::errs() << "--out: there is no tensor or memory " << name << "\n";
      return kFailed;
    }
    writeFile(path, arguments.memories[name]);
  }
}
