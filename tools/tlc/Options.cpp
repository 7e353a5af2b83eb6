// Declares the commands and their options.
#include "tools/tlc/Options.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Support/FileSystem.h"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <set>
#include <thread>

namespace tlc::command {
namespace {

namespace cl = llvm::cl;

cl::OptionCategory category("Options");

cl::SubCommand compileCommand("compile", "Compile a kernel to source, IR, PTX or a binary");
cl::SubCommand runCommand("run", "Run a kernel on .npy files, on the GPU or the simulator");
cl::SubCommand checkCommand("check", "Report a kernel's errors and warnings");
cl::SubCommand explainCommand("explain", "Tell what each line became, and what the kernel costs");
cl::SubCommand benchCommand("bench", "Time a kernel on the GPU");
cl::SubCommand exportCommand("export", "Write a binary, a C header and a launcher that need only the driver");
cl::SubCommand selfTestCommand("selftest",
                               "Test the matrix instructions and the ops on this GPU, and write a report");
cl::SubCommand doctorCommand("doctor", "Tell what was found on this machine, and how to get the rest");
cl::SubCommand cacheCommand("cache", "List or clear the cache of binaries and tuning records");
cl::SubCommand targetsCommand("targets", "List the targets and their matrix instructions");
cl::SubCommandGroup withFile{&compileCommand, &runCommand,   &checkCommand,
                             &explainCommand, &benchCommand, &exportCommand};
cl::SubCommandGroup withInputs{&runCommand, &benchCommand};

cl::list<std::string> files(cl::Positional, cl::desc("FILE"), cl::sub(withFile), cl::cat(category));
cl::opt<std::string> cacheAction(cl::Positional, cl::desc("[list|clear]"), cl::init("list"),
                                 cl::sub(cacheCommand), cl::cat(category));
cl::opt<std::string> kernel("kernel", cl::value_desc("NAME"), cl::desc("The kernel, if the file has several"),
                            cl::sub(withFile), cl::cat(category));
cl::list<std::string> defines("D", cl::Prefix, cl::value_desc("NAME=VALUE"),
                              cl::desc("Set a parameter or size to a Python literal or a dtype's name"),
                              cl::sub(withFile), cl::cat(category));
cl::opt<std::string> target("target", cl::value_desc("NAME"),
                            cl::desc("The target (default: the GPU's, else sm_90a)"), cl::sub(withFile),
                            cl::sub(selfTestCommand), cl::cat(category));
cl::opt<bool> fastMath("fast-math", cl::desc("Allow approximate division and functions"), cl::sub(withFile),
                       cl::cat(category));
cl::opt<std::string> prefer("prefer", cl::value_desc("FAMILY"),
                            cl::desc("The only family of matrix instructions to use"), cl::sub(withFile),
                            cl::cat(category));
cl::opt<std::string>
    gradient("gradient", cl::value_desc("A,B"), cl::ValueOptional,
             cl::desc("Take the kernel's gradient by these tensors (default: all its floats)"),
             cl::sub(withFile), cl::cat(category));
cl::opt<bool> deterministic("deterministic", cl::desc("Make a gradient give the same bits on every run"),
                            cl::sub(withFile), cl::cat(category));

cl::opt<Emit> emit("emit", cl::desc("What to write"), cl::init(Emit::Source),
                   cl::values(clEnumValN(Emit::Input, "input", "the tile dialect, from the front end"),
                              clEnumValN(Emit::Tile, "tile", "the tile dialect, scheduled"),
                              clEnumValN(Emit::Simt, "simt", "the simt dialect"),
                              clEnumValN(Emit::Source, "source", "device source (default)"),
                              clEnumValN(Emit::Manifest, "manifest", "what a launch needs, as JSON"),
                              clEnumValN(Emit::Ptx, "ptx", "PTX, for NVIDIA's targets"),
                              clEnumValN(Emit::Binary, "binary", "a cubin or an AMD code object"),
                              clEnumValN(Emit::Program, "program",
                                         "a saved program, which the runtime alone launches")),
                   cl::sub(compileCommand), cl::cat(category));
cl::opt<std::string> printAfter("print-after", cl::value_desc("PASS"),
                                cl::desc("Print the IR to standard error after that pass"),
                                cl::sub(compileCommand), cl::cat(category));
cl::opt<std::string> stopAfter("stop-after", cl::value_desc("PASS"),
                               cl::desc("Write the IR after that pass, and run no later one"),
                               cl::sub(compileCommand), cl::cat(category));
cl::opt<std::string> output("o", cl::value_desc("OUT"),
                            cl::desc("The file to write (default: standard output)"), cl::init("-"),
                            cl::sub(compileCommand), cl::sub(explainCommand), cl::cat(category));
cl::opt<std::string> folder("o", cl::value_desc("DIR"), cl::desc("The folder to write"), cl::Required,
                            cl::sub(exportCommand), cl::cat(category));
cl::opt<bool> html("html", cl::desc("Write a web page that also draws schedules and layouts"),
                   cl::sub(explainCommand), cl::cat(category));
cl::opt<bool> stamps("stamps", cl::desc("Tell what the kernel costs with the clock stamps of --trace"),
                     cl::sub(explainCommand), cl::cat(category));

cl::list<std::string> inputs("in", cl::value_desc("NAME=x.npy"), cl::desc("Read an argument"),
                             cl::sub(withInputs), cl::cat(category));
cl::list<std::string> outputs("out", cl::value_desc("NAME=y.npy"), cl::desc("Write a tensor after the run"),
                              cl::sub(runCommand), cl::cat(category));
cl::opt<DeviceChoice> device("device", cl::desc("Where to run"), cl::init(DeviceChoice::Auto),
                             cl::values(clEnumValN(DeviceChoice::Auto, "auto",
                                                   "the GPU if it can, else the simulator (default)"),
                                        clEnumValN(DeviceChoice::Gpu, "gpu", "the first GPU"),
                                        clEnumValN(DeviceChoice::Simulator, "sim", "the simulator")),
                             cl::sub(runCommand), cl::sub(selfTestCommand), cl::cat(category));
cl::opt<bool> sanitize("sanitize",
                       cl::desc("Report races, missing fences, overruns and the like (simulator)"),
                       cl::sub(runCommand), cl::cat(category));
cl::opt<bool>
    compare("compare",
            cl::desc("Run on both the GPU and the simulator, and report the first element that differs"),
            cl::sub(runCommand), cl::cat(category));
cl::opt<std::uint64_t> seed("seed", cl::value_desc("N"),
                            cl::desc("Seeds random inputs and the simulator's scheduler"),
                            cl::sub(withInputs), cl::cat(category));
cl::opt<std::string> traceFile("trace", cl::value_desc("OUT.json"),
                               cl::desc("Write when each warpgroup was at which line, for Perfetto"),
                               cl::sub(withInputs), cl::cat(category));
cl::opt<int> traceBlocks("trace-blocks", cl::value_desc("N"), cl::desc("How many blocks are traced"),
                         cl::init(TraceOptions().blocks), cl::sub(withInputs), cl::cat(category));
cl::opt<int> traceStamps("trace-stamps", cl::value_desc("N"),
                         cl::desc("The most stamps that a warpgroup records"),
                         cl::init(TraceOptions().stamps), cl::sub(withInputs), cl::cat(category));
cl::opt<bool> traceLoops("trace-only-loops", cl::desc("Time the trips of loops, and not their lines"),
                         cl::sub(withInputs), cl::cat(category));

cl::opt<std::string> report("o", cl::value_desc("OUT"),
                            cl::desc("The report's file (default: tlc-selftest.txt)"),
                            cl::init("tlc-selftest.txt"), cl::sub(selfTestCommand), cl::cat(category));
cl::opt<std::string> only("only", cl::value_desc("TEXT"),
                          cl::desc("Run the tests that have this in their name"), cl::sub(selfTestCommand),
                          cl::cat(category));
cl::opt<double> timeLimit("time-limit", cl::value_desc("SECONDS"),
                          cl::desc("When a test is stopped (default: 120)"), cl::init(120),
                          cl::sub(selfTestCommand), cl::cat(category));
cl::opt<unsigned> jobs("jobs", cl::value_desc("N"), cl::desc("How many tests run at once (default: up to 4)"),
                       cl::init(std::clamp(std::thread::hardware_concurrency(), 1U, 4U)),
                       cl::sub(selfTestCommand), cl::cat(category));

std::map<std::string, std::string> splitAssignments(const cl::list<std::string>& option) {
  const std::string flag = (option.ArgStr.size() == 1 ? "-" : "--") + option.ArgStr.str();
  std::map<std::string, std::string> values;
  for (const std::string& assignment : option) {
    const auto [name, value] = llvm::StringRef(assignment).split('=');
    if (name.empty() || value.empty())
      throw UsageError(fmt::format("{} takes {}, not '{}'", flag, option.ValueStr.str(), assignment));
    if (!values.emplace(name, value).second)
      throw UsageError(fmt::format("{} names '{}' twice", flag, name.str()));
  }
  return values;
}

std::optional<GradientOptions> chosenGradient() {
  if (gradient.getNumOccurrences() == 0) {
    if (deterministic)
      throw UsageError("--deterministic is an option of --gradient");
    return std::nullopt;
  }
  GradientOptions options{.deterministic = deterministic};
  if (!gradient.empty())
    for (const llvm::StringRef name : llvm::split(gradient.getValue(), ','))
      options.wrt.push_back(name.trim().str());
  if (llvm::is_contained(options.wrt, ""))
    throw UsageError(
        fmt::format("--gradient takes names with commas between them, not '{}'", gradient.getValue()));
  return options;
}

Command chosenCommand() {
  if (cacheAction != "list" && cacheAction != "clear")
    throw UsageError(fmt::format("cache takes list or clear, not '{}'", cacheAction.getValue()));
  for (const auto& [subcommand, command] :
       {std::pair(&compileCommand, Command::Compile),
        {&runCommand, Command::Run},
        {&checkCommand, Command::Check},
        {&explainCommand, Command::Explain},
        {&benchCommand, Command::Bench},
        {&exportCommand, Command::Export},
        {&selfTestCommand, Command::SelfTest},
        {&doctorCommand, Command::Doctor},
        {&cacheCommand, cacheAction == "clear" ? Command::ClearCache : Command::ListCache},
        {&targetsCommand, Command::Targets}})
    if (*subcommand)
      return command;
  throw UsageError(
      "name a command: compile, run, check, explain, bench, export, selftest, targets, doctor or cache; "
      "`tlc --help` describes them");
}

/// No output may replace the kernel's file, or another output.
void checkDestinations(const Options& options) {
  std::vector<std::string> paths = {options.output};
  if (!options.traceFile.empty())
    paths.push_back(options.traceFile);
  for (const auto& [name, path] : options.outputFiles)
    paths.push_back(path);
  std::set<std::filesystem::path> seen;
  for (const std::string& path :
       llvm::make_filter_range(paths, [](const std::string& name) { return name != "-"; })) {
    if (llvm::sys::fs::is_regular_file(path) && llvm::sys::fs::equivalent(path, options.file))
      throw UsageError(fmt::format("the output {} is the kernel's own file", path));
    std::error_code error;
    const std::filesystem::path resolved =
        std::filesystem::weakly_canonical(std::filesystem::absolute(path, error), error);
    if (!error && !std::filesystem::is_other(resolved, error) && !seen.insert(resolved).second)
      throw UsageError(fmt::format("two outputs go to {}", path));
  }
}

} // namespace

Options parseCommandLine(int count, char** words) {
  for (cl::SubCommand* subcommand : cl::getRegisteredSubcommands())
    cl::HideUnrelatedOptions(category, *subcommand);
  cl::SetVersionPrinter([](llvm::raw_ostream& stream) { stream << "tlc " << version() << '\n'; });
  // LLVM has then said what is wrong. Given a stream, it returns instead of exiting with 1.
  if (!cl::ParseCommandLineOptions(count, words, "a tile-level GPU kernel compiler\n", &llvm::errs()))
    throw UsageError("");

  const Command command = chosenCommand();
  if (llvm::any_of(withFile.getSubCommands(), [](cl::SubCommand* named) { return bool(*named); }) &&
      files.size() != 1)
    throw UsageError(fmt::format("{} takes one FILE, but got {}", words[1], files.size()));
  if (sanitize && !compare && device == DeviceChoice::Gpu)
    throw UsageError("--sanitize needs the simulator; leave out --device gpu");
  if (traceFile.empty() &&
      llvm::any_of(std::array<cl::Option*, 4>{&traceFile, &traceBlocks, &traceStamps, &traceLoops},
                   std::mem_fn(&cl::Option::getNumOccurrences)))
    throw UsageError("name the trace's file with --trace");
  if (!traceFile.empty() && compare)
    throw UsageError("give either --trace or --compare");
  if (!printAfter.empty() && !stopAfter.empty())
    throw UsageError("give either --print-after or --stop-after");
  if (jobs == 0 || !(timeLimit > 0))
    throw UsageError("--jobs and --time-limit must be above 0");

  Options options{.command = command,
                  .file = files.empty() ? "" : files.front(),
                  .compile = {.kernel = kernel,
                              .defines = splitAssignments(defines),
                              .target = target,
                              .fastMath = fastMath,
                              .preferredFamily = prefer,
                              .afterPass = stopAfter.empty() ? printAfter : stopAfter,
                              .gradient = chosenGradient()},
                  .stops = !stopAfter.empty(),
                  .emit = emit,
                  .output = exportCommand     ? folder
                            : selfTestCommand ? report
                                              : output,
                  .html = html,
                  .stamps = stamps,
                  .traceFile = traceFile,
                  .trace = {traceBlocks, traceStamps, !traceLoops},
                  .inputFiles = splitAssignments(inputs),
                  .outputFiles = splitAssignments(outputs),
                  .device = benchCommand           ? DeviceChoice::Gpu
                            : sanitize && !compare ? DeviceChoice::Simulator
                                                   : device.getValue(),
                  .simulator = {.seed = seed, .sanitize = sanitize},
                  .compare = compare,
                  .only = only,
                  .timeLimit = timeLimit,
                  .jobs = jobs};
  checkDestinations(options);
  return options;
}

} // namespace tlc::command
