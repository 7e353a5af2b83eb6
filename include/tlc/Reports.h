// What the compiler can tell about targets and compiled programs, as plain data.
#pragma once

#include "tlc/Error.h"

#include <cstdint>
#include <string>
#include <vector>

namespace tlc {

struct InstructionInfo {
  std::string name;                      ///< Its family, with ".sp" or ".block_scale" for those forms.
  std::string shape;                     ///< "m x n x k", where n may be a range such as "8..256".
  std::vector<std::string> operandTypes; ///< A and B may each have any of these.
  std::string accumulatorType;
  std::string scaleType; ///< Empty unless it takes block scales.
  int scaleBlock = 0;

  bool operator==(const InstructionInfo&) const = default;
};

struct TargetInfo {
  std::string name;
  std::string description;
  int sharedBytesPerBlock = 0;
  std::vector<std::string> families; ///< Of matrix instructions, best first.
  int multiprocessors = 0;           ///< What programs see when no such GPU is at hand.
  int waveSize = 0;
  std::vector<InstructionInfo> instructions; ///< Best first.
};

struct KernelInfo {
  std::string entry;
  int threads = 0;
  int sharedBytes = 0;
  bool persistent = false;
};

/// What the vendor's compiler says of one kernel. AMD's counts spilled registers, which gives both figures of
/// spills.
struct KernelResources {
  std::string entry;
  int registers = 0; ///< For each thread, like the next three.
  int stackBytes = 0;
  int spillStoreBytes = 0;
  int spillLoadBytes = 0;
};

struct ResourceReport {
  std::vector<KernelResources> kernels;
  /// Its warnings, and its notices of lost speed, such as serialised wgmma or an ignored setmaxnreg.
  std::vector<std::string> warnings;
  std::string log;
};

/// Which thread holds each element of a fragment, and in which of its registers.
struct FragmentLayout {
  struct Owner {
    int thread = 0; ///< The lowest, when several hold the element.
    int slot = 0;   ///< Counts that thread's elements of the fragment.
  };

  std::string name;
  SourceLocation location;
  std::vector<std::int64_t> shape;
  std::string digits; ///< The layout as the IR spells it.
  int threads = 0;
  int slots = 0;             ///< For each thread.
  int replicas = 1;          ///< How many times each element is held.
  std::vector<Owner> owners; ///< One for each element, in row-major order.
};

/// What the compiler's model of the GPU expects of one pipelined loop.
struct LoopSchedule {
  struct Span {
    std::string track; ///< A unit such as "matrix", or a warpgroup such as "warpgroup 0".
    SourceLocation location;
    std::int64_t begin = 0; ///< In cycles.
    std::int64_t end = 0;
  };

  SourceLocation location;
  std::int64_t cycles = 0; ///< Of one iteration of the source's loop.
  int steps = 1;           ///< How many of those one trip of the compiled loop runs.
  std::string bound;       ///< The unit that limits it.
  std::vector<Span> spans; ///< About two iterations of the steady state.
};

} // namespace tlc
