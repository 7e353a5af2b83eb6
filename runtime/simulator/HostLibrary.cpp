// Writes the source and its headers to a temporary folder, runs the compiler there, and opens the result.
#include "runtime/simulator/HostLibrary.h"

#include "runtime/storage/Files.h"
#include "templates/Templates.h"
#include "tlc/Cache.h"
#include "tlc/Error.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Allocator.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Program.h"
#include "llvm/Support/StringSaver.h"

#include <atomic>
#include <dlfcn.h>
#include <fmt/core.h>

#include <cstdlib>
#include <fstream>

namespace tlc::simulator {
namespace {

constexpr std::size_t kLongestLog = 4000;
constexpr int kMostErrors = 3;

constexpr const char* kFlags[] = {
    "-std=c++17", "-shared", "-fPIC", "-fvisibility=hidden", "-pipe", "-w",
    // Optimising takes longer than the runs it would speed up, and would blur the sites of instructions.
    "-O0", "-ffp-contract=off",
    // Registers that were never written hold junk, as on a GPU.
    "-ftrivial-auto-var-init=pattern",
    // Linking the C++ library would take longer than compiling.
    "-nodefaultlibs"};

class TemporaryFolder {
public:
  TemporaryFolder() {
    // dlopen answers a path that it has seen with the library of that time, and random names do recur.
    static std::atomic<std::uint64_t> count;
    check(llvm::sys::fs::createUniqueDirectory(fmt::format("tlc-simulator-{}", count++), path_));
    check(llvm::sys::fs::create_directory(path("tlc")));
  }
  TemporaryFolder(const TemporaryFolder&) = delete;
  ~TemporaryFolder() { std::ignore = llvm::sys::fs::remove_directories(path_); }

  std::string path(std::string_view name) const { return fmt::format("{}/{}", path_.str().str(), name); }

  void write(std::string_view name, std::string_view text) const {
    if (!(std::ofstream(path(name)) << text << std::flush))
      throw Error(fmt::format("the simulator cannot write {}", path(name)));
  }

private:
  static void check(std::error_code error) {
    if (error)
      throw Error(fmt::format("the simulator cannot make a temporary folder: {}", error.message()));
  }

  llvm::SmallString<128> path_;
};

std::string printEntryPoint(std::span<const Launch> launches) {
  std::string kernels;
  for (const Launch& launch : launches)
    kernels += fmt::format("TLC_DESCRIBE_KERNEL({}), ", launch.entry);
  return fmt::format(R"(
extern "C" __attribute__((visibility("default")))
const tlc::simulator::Kernel* tlc_connect(const tlc::simulator::Host* host) {{
  static constexpr tlc::simulator::Kernel tlc_kernels[] = {{{}{{}}}};
  tlc::host = host;
  return tlc_kernels;
}}
)",
                     kernels);
}

/// The compiler's complaints about the user's own C, each with its line of that; empty if it has none.
std::string errorsInUserText(llvm::StringRef log, llvm::StringRef source) {
  llvm::SmallVector<llvm::StringRef> lines;
  source.split(lines, '\n');
  const auto lineOf = [&](llvm::StringRef text) { return llvm::find(lines, text) - lines.begin() + 1; };
  const auto first = lineOf("namespace user_c {"), last = lineOf("} // namespace user_c");
  std::string errors;
  int count = 0;
  for (const llvm::StringRef entry : llvm::split(log, '\n')) {
    auto [place, message] = entry.split(" error: ");
    place = place.rsplit("kernels.cpp:").second;
    if (int line = 0; !message.empty() && !place.consumeInteger(10, line) && first < line && line < last &&
                      ++count <= kMostErrors)
      errors += fmt::format("\n  {}\n      {}", message.str(), lines[line - 1].trim().str());
  }
  return errors;
}

void compile(std::vector<std::string> command, const std::string& source, const TemporaryFolder& folder) {
  for (const templates::Header& header : templates::headers(templates::Backend::Simulator))
    folder.write(header.name, header.text);
  folder.write("kernels.cpp", source);
  command.insert(command.end(), {"-I", folder.path(""), folder.path("kernels.cpp"), "-o",
                                 folder.path("kernels.so"), "-lm", "-lc", "-lgcc"});
  const std::string logPath = folder.path("log");
  const std::optional<llvm::StringRef> streams[] = {"", logPath, logPath};
  std::string problem;
  if (llvm::sys::ExecuteAndWait(command[0], std::vector<llvm::StringRef>(command.begin(), command.end()),
                                std::nullopt, streams, 0, 0, &problem) == 0)
    return;
  if (const auto log = llvm::MemoryBuffer::getFile(logPath))
    problem += (*log)->getBuffer().take_front(kLongestLog).rtrim().str();
  if (problem.find("tlc: inline assembly") != std::string::npos)
    throw Error("the simulator cannot run this kernel: its C has inline assembly, which only a GPU can run; "
                "put that under '#ifdef __CUDA_ARCH__', with plain C for the simulator under '#else'");
  if (const std::string errors = errorsInUserText(problem, source); !errors.empty())
    throw Error(
        fmt::format("the simulator cannot compile this kernel's C:{}\nIf only a GPU has that, put it under "
                    "'#ifdef __CUDA_ARCH__', with plain C for the simulator under '#else'",
                    errors));
  throw Error(fmt::format("{} could not compile the kernel for the simulator:\n{}", command[0], problem));
}

void compileOrRecall(const std::string& source, const std::string& label, const TemporaryFolder& folder) {
  std::vector<std::string> command = findCompiler();
  // Further words of CXX may name files that the key does not cover.
  const Cache cache = command.size() == 1 ? Cache::standard() : Cache("", 0);
  command.insert(command.end(), std::begin(kFlags), std::end(kFlags));
  const std::string compiler = runtime::identityOf(command[0]);
  std::vector<std::string_view> key = {compiler, source};
  key.insert(key.end(), command.begin(), command.end());
  for (const templates::Header& header : templates::headers(templates::Backend::Simulator))
    key.insert(key.end(), {header.name, header.text});

  if (const std::optional<std::string> library = cache.find(key))
    return folder.write("kernels.so", *library);
  compile(command, source, folder);
  cache.store(key, label, runtime::readFile(folder.path("kernels.so")));
}

} // namespace

std::vector<std::string> findCompiler() {
  llvm::BumpPtrAllocator allocator;
  llvm::StringSaver saver(allocator);
  llvm::SmallVector<const char*> words;
  if (const char* chosen = std::getenv("CXX"))
    llvm::cl::TokenizeGNUCommandLine(chosen, saver, words);
  if (!words.empty()) {
    std::vector<std::string> command(words.begin(), words.end());
    const auto path = llvm::sys::findProgramByName(command[0]);
    if (command[0].empty() || !path)
      throw Error(fmt::format("the simulator cannot find '{}', the C++ compiler that CXX names", command[0]));
    command[0] = *path;
    return command;
  }
  for (const char* name : {"clang++-22", "clang++", "g++", "c++"})
    if (const auto path = llvm::sys::findProgramByName(name))
      return {*path};
  throw Error("the simulator needs a C++ compiler: install clang++ or g++, or name one in CXX");
}

HostLibrary::HostLibrary(const std::string& source, const Manifest& manifest, const Host& host)
    : handle_(nullptr, dlclose) {
  const TemporaryFolder folder;
  compileOrRecall(source + printEntryPoint(manifest.launches),
                  fmt::format("{} for {}, simulated", manifest.signature.name, manifest.target), folder);
  handle_.reset(dlopen(folder.path("kernels.so").c_str(), RTLD_NOW | RTLD_LOCAL));
  void* connect = handle_ ? dlsym(handle_.get(), "tlc_connect") : nullptr;
  if (connect == nullptr)
    throw Error(fmt::format("the simulator cannot load the compiled kernel: {}", dlerror()));
  kernels_ = reinterpret_cast<const Kernel* (*)(const Host*)>(connect)(&host);
}

} // namespace tlc::simulator
