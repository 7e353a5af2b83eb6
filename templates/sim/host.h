// The boundary between a kernel compiled for the host and the simulator that runs it. Both include this file.
#pragma once

namespace tlc::simulator {

enum class Effect : unsigned char { Read, Write, Atomic };
enum class Space : unsigned char { Shared, Global };
enum class MatrixType : unsigned char {
  F64,
  F32,
  I32,
  F16,
  BF16,
  I8,
  U8,
  I4,
  U4,
  E4M3,
  E5M2,
  E4M3Fnuz,
  E5M2Fnuz,
  E2M1,
  E8M0, ///< Only scales have this type and the next.
  UE4M3
};

/// Instructions that only some targets have.
enum class Feature : unsigned char {
  NamedBarrier,
  MatrixLoad,
  AsyncCopy,
  MatrixStore,
  VectorAtomic,
  BulkCopy,
  Cluster,
  RegisterHandoff,
  Tcgen05,
  Wgmma
};

/// Where an instruction stands. Threads that run one together must agree on `code`.
struct Site {
  int line;
  const void* code;
};

struct MatrixTypes {
  MatrixType d, a, b;
};

/// One thread's operands of an mma. `metadata` makes it sparse.
struct MmaOperands {
  int m, n, k;
  MatrixTypes types;
  void* d;
  const void *a, *b, *metadata;
  int scaleBlock = 0; ///< So many elements along K share a scale; 0 for no scales.
  MatrixType scaleType = MatrixType::E8M0;
  const void *scalesA = nullptr, *scalesB = nullptr;
};

/// One thread's operands of a wgmma. `a` is a descriptor unless `aRegisters` is set.
struct WgmmaOperands {
  int n;
  MatrixTypes types;
  bool transposeA, transposeB, accumulate;
  void* d;
  const void* aRegisters;
  long long a, b;
  const void* metadata;
};

/// The operands of a tcgen05.mma. `d` and the scales are addresses in tensor memory, and `a` and `b`
/// descriptors.
struct Tcgen05Operands {
  enum class Kind : unsigned char { F16, Tf32, F8, MxF8, MxF4, NvF4 };

  Kind kind;
  unsigned descriptor;
  long long d, a, b;
  bool accumulate;
  bool hasAInTmem = false; ///< `a` is then an address too.
  long long scalesA = 0, scalesB = 0;
};

/// What a kernel may ask of the simulator. Each function acts for the thread that calls it.
struct Host {
  int (*threadId)();
  int (*blockId)();
  int (*blockCount)();
  int (*blockThreads)();
  int (*waveSize)();
  void (*yield)();
  void (*fail)(int line, const char* message);
  void (*require)(int line, Feature feature);
  int (*errorDirection)();

  /// `where` is an offset in shared memory or a global address.
  void (*load)(int line, Space space, long long where, void* value, int bytes);
  void (*loadAtomically)(int line, Space space, long long where, void* value, int bytes, bool acquires);
  void (*store)(int line, Space space, long long where, const void* value, int bytes);
  /// Returns the place, which the caller updates at once.
  void* (*atomic)(int line, Space space, long long where, int bytes, bool acquires, bool releases);
  /// For a user's C, whose accesses the sanitizer does not see.
  void* (*exposeShared)(int offset, int bytes, bool isWritten);

  void (*shuffle)(Site site, void* value, int bytes, int sourceLane);
  void (*exchange)(int line, unsigned long long mask, unsigned long long value, unsigned long long* all);
  void (*syncLanes)(int line, unsigned long long mask);
  void (*setRegisters)(Site site, int count, bool claims);
  void (*barrier)(Site site, int id, int threads);
  void (*barrierArrive)(Site site, int id, int threads);
  void (*meetCluster)(Site site);
  void (*clusterArrive)(Site site);
  void (*clusterWait)(Site site);
  void (*sendShared)(int line, long long block, long long to, long long from, long long barrier, int bytes);
  void (*copySharedTo)(int line, long long block, long long to, long long from, int bytes);
  void (*syncWarp)(Site site);
  void (*fenceProxyAsync)();
  void (*mbarrierInit)(int line, long long offset, int arrivals);
  void (*mbarrierArrive)(int line, long long offset, int expectedBytes);
  void (*mbarrierExpect)(int line, long long offset, long long bytes);
  void (*mbarrierArriveIn)(int line, long long block, long long offset);
  void (*mbarrierWait)(int line, long long offset, long long parity);

  void (*cpAsync)(int line, long long offset, const void* address, int bytes, bool valid);
  void (*cpAsyncCommit)();
  void (*cpAsyncWait)(int pending);
  void (*cpAsyncArrive)(int line, long long offset, bool counts);
  void (*tmaLoad)(int line, long long offset, const void* map, long long barrier, const long long* at,
                  int rank);
  void (*tmaLoadIn)(int line, int block, long long offset, const void* map, long long barrier,
                    const long long* at, int rank);
  void (*tmaStore)(int line, const void* map, long long offset, const long long* at, int rank,
                   void (*combine)(void* to, const void* from, int bytes));
  void (*tmaStoreDrain)();
  void (*tmaStoreCommit)();
  void (*tmaStoreWait)(int pending);

  void (*moveMatrices)(Site site, Effect effect, int count, bool transpose, void* registers,
                       long long offset);
  void (*mma)(Site site, MmaOperands operands);
  void (*wgmma)(Site site, WgmmaOperands operands);
  void (*wgmmaFence)(Site site);
  void (*wgmmaCommit)(Site site);
  void (*wgmmaWait)(Site site, int pending);

  bool (*electOne)(Site site);
  void (*tmemAllocate)(Site site, long long offset, int columns);
  void (*tmemFree)(Site site, long long address, int columns);
  void (*tmemMove)(Site site, Effect effect, int bits, int count, void* registers, long long address);
  void (*tmemWait)(Site site, Effect effect);
  void (*tmemFenceBefore)();
  void (*tmemFenceAfter)();
  void (*tcgen05Mma)(int line, Tcgen05Operands operands);
  /// `blocks` has a bit for each rank of the cluster, or none for this block alone.
  void (*tcgen05Commit)(int line, long long blocks, long long offset);
};

/// What the simulator may ask of a kernel.
struct Kernel {
  void (*run)(const void* const* arguments); ///< As one thread. Takes the address of each argument.
  int parameters;
  int threads;
  int residentBlocks;
  int cluster;
};

} // namespace tlc::simulator
