// The `tlc` command. It exits with 0 when done, 1 after a diagnosed error and 2 on wrong usage.
#include "tools/tlc/Commands.h"

#include <cstdio>
#include <new>

namespace {

using namespace tlc::command;

void dispatch(const Options& options) {
  switch (options.command) {
  case Command::Compile: return compileKernel(options);
  case Command::Run: return runKernel(options);
  case Command::Check: return printWarnings(tlc::compileFile(options.file, options.compile));
  case Command::Explain: return explainKernel(options);
  case Command::Bench: return benchKernel(options);
  case Command::Export: return exportKernel(options);
  case Command::SelfTest: return runSelfTests(options);
  case Command::Targets: return listTargets();
  case Command::Doctor: return listDependencies();
  case Command::ListCache: return listCache();
  case Command::ClearCache: return tlc::Cache::standard().clear();
  }
}

int fail(int status, const char* prefix, const char* message) {
  if (*message != '\0')
    std::fprintf(stderr, "%s%s\n", prefix, message);
  return status;
}

} // namespace

int main(int count, char** words) {
  try {
    dispatch(parseCommandLine(count, words));
    return 0;
  } catch (const UsageError& error) {
    return fail(2, "tlc: ", error.what());
  } catch (const tlc::Error& error) {
    return fail(1, "", error.what());
  } catch (const std::bad_alloc&) {
    return fail(1, "error: ", "out of memory");
  } catch (const std::exception& error) {
    return fail(1, "error: ", error.what());
  }
}
