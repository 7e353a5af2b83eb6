// The command line, as plain data.
#pragma once

#include "tlc/tlc.h"

#include <map>
#include <stdexcept>
#include <string>

namespace tlc::command {

/// Ends the command with status 2.
struct UsageError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

enum class Command : std::uint8_t {
  Compile,
  Run,
  Check,
  Explain,
  Bench,
  Export,
  SelfTest,
  Targets,
  Doctor,
  ListCache,
  ClearCache
};
enum class Emit : std::uint8_t { Input, Tile, Simt, Source, Manifest, Ptx, Binary, Program };
enum class DeviceChoice : std::uint8_t { Auto, Gpu, Simulator };

struct Options {
  Command command = Command::Targets;
  std::string file;
  CompileOptions compile;
  bool stops = false; ///< After `compile.afterPass`.
  Emit emit = Emit::Source;
  std::string output; ///< "-" is standard output.
  bool html = false;
  bool stamps = false;   ///< The program is explained as it would be traced.
  std::string traceFile; ///< Empty for no trace.
  TraceOptions trace;
  std::map<std::string, std::string> inputFiles; ///< By parameter name, like the next.
  std::map<std::string, std::string> outputFiles;
  DeviceChoice device = DeviceChoice::Auto;
  SimulatorOptions simulator;
  bool compare = false; ///< The run is on both the GPU and the simulator, and keeps the result of `device`.
  std::string only;     ///< A part of the name of each self-test that is run.
  double timeLimit = 0; ///< Of each, in seconds.
  unsigned jobs = 1;
};

/// Answers `--help` and `--version` itself, and then exits.
Options parseCommandLine(int count, char** words);

} // namespace tlc::command
