// Finds the schedule of a loop: which statements run an iteration late, in what order, and with which
// versions.
//
// It tries the source order, and then tails of the graph that run late. Attention hides its softmax with the
// tail from its second product, a GEMM keeps its products running with that of its release, and a promotion
// is a tail itself. No schedule changes the order of a sum.
#pragma once

#include "passes/schedule/Replay.h"

#include <random>

namespace tlc {

struct Choice {
  Schedule schedule;
  Prediction prediction;
};

Schedule sourceOrder(const LoopGraph& graph);

/// As `registers`, asks what a loop would gain with no limit. Orders that save registers are then not tried.
inline constexpr int64_t kAnyRegisters = INT32_MAX;

/// `registers` is what a thread's fragments may take. Without `mayPeel`, only releases may run late.
Choice findSchedule(const LoopGraph& graph, int64_t registers, bool mayPeel);

/// A random legal schedule, for testing.
Schedule drawSchedule(const LoopGraph& graph, bool mayPeel, std::mt19937_64& random);

} // namespace tlc
