#include "passes/analysis/Registers.h"

#include "passes/analysis/Liveness.h"
#include "passes/analysis/Place.h"
#include "passes/gemm/GemmTiling.h"
#include "passes/support/Build.h"
#include "passes/support/Queries.h"

#include "llvm/Support/FormatVariadic.h"

using namespace mlir;

namespace tlc {
namespace {

constexpr int64_t kMaxBlockThreads = 1024;
constexpr int64_t kRegisterBits = 32;
constexpr int64_t kGranule = 8;
constexpr int64_t kForAddresses = 32;
/// For the operands that a synchronous product loads, and for addresses.
constexpr int64_t kWorkingRegisters = 56;
/// The share of a thread's registers that fragments may take. With fewer left for addresses while products
/// run, ptxas spills or serialises them.
constexpr int64_t kFragmentPercent = 85;
constexpr int64_t kComfortableProducer = 40;
constexpr int64_t kLeanProducer = 24;
/// What a producer needs on top if its threads compute the addresses of cp.async.
constexpr int64_t kForGathers = 16;

int64_t inGranules(int64_t registers) { return registers / kGranule * kGranule; }

bool isOneThread(Operation* team) {
  auto role = dyn_cast<tile::RoleOp>(team);
  return role && role.getOneThread();
}

std::string lackOfTma(const Target& target) {
  return "a producer needs TMA, which " + target.name.str() + " lacks";
}

std::string obstacleToLaunch(tile::KernelOp kernel, const Target& target, int64_t threads) {
  if (const int64_t needed = registersAtLaunch(kernel, target), had = evenShare(target, threads, 1);
      had < needed)
    return llvm::formatv("one product needs {0} registers, and beside a producer a thread starts with {1}; "
                         "use narrower tiles or fewer threads",
                         needed, had);
  return "";
}

} // namespace

int64_t registersOf(tile::AllocOp alloc) {
  const tile::BufferType type = alloc.getType();
  const int64_t count = alloc.getLayout() ? Place(alloc).layout().registerCount() : type.getElementCount();
  return llvm::divideCeilSigned(count * type.getElementBits(), kRegisterBits);
}

int64_t estimateRegisters(Operation* scope) { return registerPressure(scope) + kForAddresses; }

int64_t registersAtLaunch(tile::KernelOp kernel, const Target& target) {
  int64_t most = 0;
  kernel.walk([&](tile::GemmOp gemm) {
    const GemmTiling tiling = GemmTiling::of(gemm, target);
    most = std::max(most, tiling.registersAt(tiling.width()));
  });
  return most;
}

int64_t registersAtMost(tile::KernelOp kernel) { return registerPressure(kernel) + kWorkingRegisters; }

int64_t registersAvailable(tile::KernelOp kernel, const Target& target) {
  return std::min<int64_t>(target.registersPerThread,
                           target.registersPerMultiprocessor / kernel.getThreadsAttr().getInt());
}

int64_t spareRegisters(tile::KernelOp kernel, const Target& target) {
  return registersAvailable(kernel, target) - kLeanProducer - estimateRegisters(kernel);
}

int64_t fragmentLimit(tile::KernelOp kernel, const Target& target) {
  const int64_t threads = tile::threadsAround(kernel), total = blockThreads(kernel);
  const auto beside = [&](int64_t blocks) {
    const int64_t left = evenShare(target, total, blocks) * total - kLeanProducer * (total - threads);
    return inGranules(std::min<int64_t>(target.registersPerThread, left / threads));
  };
  const int64_t blocks = threads <= kWarpgroup && estimateRegisters(kernel) <= beside(2) ? 2 : 1;
  return beside(blocks) * kFragmentPercent / 100;
}

bool productsFitTwice(tile::KernelOp kernel, const Target& target) {
  const int64_t half = target.registersPerMultiprocessor / (2 * kernel.getThreadsAttr().getInt());
  return registersAtMost(kernel) <= half && half < target.registersPerThread &&
         holds(kernel, llvm::IsaPred<tile::GemmOp>);
}

std::string obstacleToProducer(tile::KernelOp kernel, const Target& target) {
  const int64_t threads = kernel.getThreadsAttr().getInt();
  if (!target.hasBulkCopy)
    return lackOfTma(target);
  if (kernel->hasAttr(tile::kByHandAttribute))
    return "a kernel with groups of threads, barriers or copies by hand gets no producer";
  if (threads % kWarpgroup != 0 || threads + kWarpgroup > kMaxBlockThreads)
    return "a producer needs a multiple of 128 threads, at most 896, beside it";
  // Too few registers are no reason to go without: the threads would gain at most 16, and spend more on the
  // loads.
  return obstacleToLaunch(kernel, target, threads + kWarpgroup);
}

std::string obstacleToRoles(tile::KernelOp kernel, const Target& target) {
  if (!target.hasBulkCopy)
    return lackOfTma(target);
  return obstacleToLaunch(kernel, target, blockThreads(kernel));
}

std::string obstacleToIssuer(tile::KernelOp kernel, const Target& target) {
  const int64_t threads = tile::threadsAround(kernel), total = blockThreads(kernel) + kWarpgroup;
  if (total > kMaxBlockThreads)
    return "an issuer needs at most 768 threads beside it and the producer";
  const int64_t needed = estimateRegisters(*kernel.getOps<tile::RoleOp>().begin());
  const int64_t left =
      inGranules((evenShare(target, total, 1) * total - kLeanProducer * (total - threads)) / threads);
  if (needed > left)
    return llvm::formatv("a thread needs {0} registers, and an issuer would leave it {1}; use smaller tiles",
                         needed, left);
  return "";
}

int64_t blockThreads(tile::KernelOp kernel) {
  int64_t threads = 0;
  for (const tile::RoleOp role : kernel.getOps<tile::RoleOp>())
    threads += tile::threadsAround(role);
  return threads > 0 ? threads : tile::threadsAround(kernel);
}

int64_t evenShare(const Target& target, int64_t threads, int64_t residentBlocks) {
  return inGranules(std::min<int64_t>(target.registersPerThread,
                                      target.registersPerMultiprocessor / residentBlocks / threads));
}

bool onlyLoads(Operation* team) {
  return isOneThread(team) ||
         (registerPressure(team) <= kForGathers && !holds(team, llvm::IsaPred<tile::GemmOp>) &&
          (isa<tile::GroupOp>(team) || holds(team, llvm::IsaPred<tile::ProduceOp>)));
}

SmallVector<int64_t> shareRegisters(ArrayRef<Operation*> teams, const Target& target,
                                    int64_t residentBlocks) {
  auto kernel = teams.front()->getParentOfType<tile::KernelOp>();
  const auto wanted = llvm::map_to_vector(
      teams, [](Operation* role) { return onlyLoads(role) ? 0 : estimateRegisters(role); });
  SmallVector<int64_t> shares(teams.size());
  for (const int64_t producer : {kComfortableProducer, kLeanProducer}) {
    int64_t spare = evenShare(target, blockThreads(kernel), residentBlocks) * blockThreads(kernel);
    int64_t demand = 0;
    for (auto [role, want, share] : llvm::zip_equal(teams, wanted, shares)) {
      share = want > 0 ? kLeanProducer : producer + (isOneThread(role) ? 0 : kForGathers);
      spare -= share * tile::threadsAround(role);
      demand += std::max<int64_t>(want - share, 0) * tile::threadsAround(role);
    }
    bool suffices = true;
    for (auto [want, share] : llvm::zip_equal(wanted, shares))
      if (want > 0) {
        share =
            inGranules(std::min<int64_t>(target.registersPerThread, share + (want - share) * spare / demand));
        suffices &= share >= want + kForAddresses;
      }
    if (suffices)
      break;
  }
  return shares;
}

} // namespace tlc
