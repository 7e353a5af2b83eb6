// What each GPU offers, as data. Passes ask for capabilities, never for an architecture's name.
#pragma once

#include "dialects/target/Rates.h"
#include "dialects/tile/Layout.h"

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/StringRef.h"

#include <cstdint>
#include <string>
#include <vector>

namespace tlc {

/// D[m, n] += A[m, k] * B[k, n], by `threads` threads together.
struct MatrixInstruction {
  std::string name;
  llvm::StringRef family;
  /// A and B may each have any of these. Types go by their names in the language.
  std::vector<llvm::StringRef> operandTypes;
  llvm::StringRef accumulatorType;
  int m = 0, n = 0, k = 0;
  int maxN = 0; ///< One instruction covers any multiple of `n` up to this.
  int threads = 0;
  /// It has never run on hardware, so it checks itself on each GPU before its first use.
  bool isUntried = false;
  /// The hardware's own shape is this many times smaller along both m and n: parts of a wave each run one.
  int parts = 1;
  /// Runs in the background, reading B, and A unless it is in registers, from shared memory by descriptor.
  bool asynchronous = false;
  /// One thread starts it, with D, and A unless that is in shared memory, in tensor memory. `threads` and the
  /// layouts are then those of the moves between there and registers.
  bool usesTmem = false;
  bool needsKMajor = false;    ///< It cannot transpose what it reads by descriptor.
  bool swapsOperands = false;  ///< It is given B, then A, and so leaves the transpose of its own result.
  bool takesNibbles = false;   ///< `k` and the layouts then count bytes, of two elements each.
  bool isSparse = false;       ///< A is 2:4 sparse, and holds half of `k`.
  tile::Layout a, b, d;        ///< Over (m, k), (k, n) and (m, n).
  tile::Layout metadata;       ///< Over (m, k / 16), in 16-bit words.
  llvm::StringRef scaleType;   ///< Of the scales that it applies to both operands; empty if it takes none.
  int scaleBlock = 0;          ///< So many elements along K share a scale.
  tile::Layout scaleA, scaleB; ///< Over (m, blocks) and (n, blocks), where the scales are in registers.
};

enum class Vendor : std::uint8_t { Nvidia, Amd };

struct Target {
  llvm::StringRef name;
  Vendor vendor = Vendor::Nvidia;
  llvm::StringRef description;
  int waveSize = 0;
  int multiprocessors = 0; ///< Of a typical card, for when none is at hand.
  int sharedBytesPerBlock = 0;
  int sharedBytesPerMultiprocessor = 0;
  int registersPerMultiprocessor = 0;
  int registersPerThread = 0;
  int tmemColumns = 0; ///< Of a multiprocessor's tensor memory.
  Rates rates;
  bool hasMatrixLoad = false;                  ///< ldmatrix
  bool hasMatrixStore = false;                 ///< stmatrix
  bool hasNamedBarriers = false;               ///< bar.sync and bar.arrive of some warps
  bool hasLaneMatch = false;                   ///< match.any
  bool hasAsyncCopy = false;                   ///< cp.async, and mbarriers that count only arrivals
  bool hasHalfPairAtomics = false;             ///< red.add.f16x2
  bool hasVectorAtomics = false;               ///< red.add of 16 bytes of f16, bf16 or f32
  bool hasBulkCopy = false;                    ///< TMA, mbarriers that count bytes, and the async proxy
  bool hasMulticast = false;                   ///< Clusters, and TMA into several of their blocks
  bool hasRegisterHandoff = false;             ///< setmaxnreg
  bool hasDependentLaunch = false;             ///< griddepcontrol
  std::vector<MatrixInstruction> instructions; ///< Best first.

  const MatrixInstruction* findInstruction(llvm::StringRef instructionName) const;
  Target without(llvm::ArrayRef<std::string> instructionNames) const;
};

llvm::ArrayRef<Target> allTargets();

/// Null for an unknown name.
const Target* findTarget(llvm::StringRef name);

} // namespace tlc
