// The table of targets.
#include "dialects/target/Target.h"

#include "dialects/target/Instructions.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/FormatVariadic.h"

namespace tlc {
namespace {

using instructions::Rows;

constexpr int kKibibyte = 1024;

/// Each generation has what those before it had.
enum class Generation : std::uint8_t { Volta, Turing, Ampere, Hopper, Blackwell };

/// The chips with the most shared memory are also those with the widest matrix units.
Rates ratesOf(int sharedKibibytes) {
  if (sharedKibibytes > 164)
    return {.multiplyAdds = 2048, .operations = 128, .globalBytes = 56, .memoryBytes = 14};
  return {.multiplyAdds = sharedKibibytes == 164 ? 1024 : 512};
}

Target nvidia(llvm::StringRef name, llvm::StringRef description, Generation generation, int multiprocessors,
              int sharedKibibytes, Rows rows) {
  const int reserved = generation >= Generation::Ampere ? kKibibyte : 0; // By the system, for each block.
  return {.name = name,
          .description = description,
          .waveSize = 32,
          .multiprocessors = multiprocessors,
          .sharedBytesPerBlock = sharedKibibytes * kKibibyte - reserved,
          .sharedBytesPerMultiprocessor = sharedKibibytes * kKibibyte,
          .registersPerMultiprocessor = 65536,
          .registersPerThread = 255,
          .tmemColumns = rows.front().usesTmem ? 512 : 0,
          .rates = ratesOf(sharedKibibytes),
          .hasMatrixLoad = generation >= Generation::Turing,
          .hasMatrixStore = generation >= Generation::Hopper,
          .hasNamedBarriers = true,
          .hasLaneMatch = true,
          .hasAsyncCopy = generation >= Generation::Ampere,
          .hasHalfPairAtomics = true,
          .hasVectorAtomics = generation >= Generation::Hopper,
          .hasBulkCopy = generation >= Generation::Hopper,
          // The smaller chips have clusters too, but their multicast is slow.
          .hasMulticast = generation >= Generation::Hopper && sharedKibibytes > 164,
          .hasRegisterHandoff = generation >= Generation::Hopper,
          .hasDependentLaunch = generation >= Generation::Hopper,
          .instructions = std::move(rows)};
}

Target amd(llvm::StringRef name, llvm::StringRef description, int waveSize, int multiprocessors,
           int sharedKibibytes, Rows rows) {
  return {.name = name,
          .vendor = Vendor::Amd,
          .description = description,
          .waveSize = waveSize,
          .multiprocessors = multiprocessors,
          .sharedBytesPerBlock = sharedKibibytes * kKibibyte,
          .sharedBytesPerMultiprocessor = sharedKibibytes * kKibibyte,
          .registersPerMultiprocessor = 131072,
          .registersPerThread = 8 * waveSize,
          .rates = {.multiplyAdds = 512},
          .instructions = instructions::untried(std::move(rows))};
}

std::vector<Target> makeTargets() {
  using enum Generation;
  using namespace instructions;
  return {nvidia("sm_70", "NVIDIA Volta (V100)", Volta, 80, 96, volta()),
          nvidia("sm_75", "NVIDIA Turing (T4, RTX 20)", Turing, 40, 64, turing()),
          nvidia("sm_80", "NVIDIA Ampere (A100)", Ampere, 108, 164, ampere()),
          nvidia("sm_86", "NVIDIA Ampere (A10, RTX 30)", Ampere, 72, 100, ampere()),
          nvidia("sm_87", "NVIDIA Ampere (Jetson Orin)", Ampere, 16, 164, ampere()),
          nvidia("sm_89", "NVIDIA Ada (L40, RTX 40)", Ampere, 128, 100, ada()),
          nvidia("sm_90a", "NVIDIA Hopper (H100, H200)", Hopper, 132, 228, hopper()),
          nvidia("sm_100", "NVIDIA Blackwell (B200), by mma", Ampere, 148, 228, blackwell()),
          nvidia("sm_103", "NVIDIA Blackwell (B300), by mma", Ampere, 148, 228, blackwell()),
          nvidia("sm_100f", "NVIDIA Blackwell (B200, B300)", Blackwell, 148, 228, blackwell10()),
          nvidia("sm_120", "NVIDIA Blackwell (RTX 50), by mma", Ampere, 170, 100, blackwell()),
          nvidia("sm_121", "NVIDIA Blackwell (GB10), by mma", Ampere, 48, 100, blackwell()),
          nvidia("sm_120f", "NVIDIA Blackwell (RTX 50, GB10)", Blackwell, 170, 100, blackwell12()),
          amd("gfx90a", "AMD CDNA2 (MI200)", 64, 104, 64, cdna2()),
          amd("gfx942", "AMD CDNA3 (MI300)", 64, 304, 64, cdna3()),
          amd("gfx950", "AMD CDNA4 (MI350)", 64, 256, 160, cdna4()),
          amd("gfx1100", "AMD RDNA3 (RX 7900)", 32, 48, 64, rdna3()),
          amd("gfx1101", "AMD RDNA3 (RX 7800)", 32, 30, 64, rdna3()),
          amd("gfx1102", "AMD RDNA3 (RX 7600)", 32, 16, 64, rdna3()),
          amd("gfx1150", "AMD RDNA3.5 (Radeon 890M)", 32, 8, 64, rdna3()),
          amd("gfx1151", "AMD RDNA3.5 (Radeon 8060S)", 32, 20, 64, rdna3()),
          amd("gfx1200", "AMD RDNA4 (RX 9060)", 32, 16, 64, rdna4()),
          amd("gfx1201", "AMD RDNA4 (RX 9070)", 32, 32, 64, rdna4())};
}

} // namespace

MatrixInstruction instructions::row(llvm::StringRef family, std::vector<llvm::StringRef> operandTypes,
                                    llvm::StringRef accumulatorType, const tile::Layout& a,
                                    const tile::Layout& b, const tile::Layout& d) {
  const auto m = static_cast<int>(d.cover(kRow));
  const auto n = static_cast<int>(d.cover(kColumn));
  const auto k = static_cast<int>(b.cover(kColumn));
  return {.name = llvm::formatv("{0}.m{1}n{2}k{3}.{4}.{5}", family, m, n, k, accumulatorType,
                                operandTypes.front()),
          .family = family,
          .operandTypes = std::move(operandTypes),
          .accumulatorType = accumulatorType,
          .m = m,
          .n = n,
          .k = k,
          .maxN = n,
          .threads = static_cast<int>(d.threadCount()),
          .a = a,
          .b = b.transposed(),
          .d = d};
}

MatrixInstruction instructions::nibbles(MatrixInstruction bytes) {
  bytes.name = llvm::formatv("{0}.m{1}n{2}k{3}.int32.int4", bytes.family, bytes.m, bytes.n, 2 * bytes.k);
  bytes.operandTypes = {"int4", "uint4"};
  bytes.takesNibbles = true;
  return bytes;
}

MatrixInstruction instructions::scaled(MatrixInstruction bytes, const BlockFormat& format,
                                       const tile::Digits& threadsOfA, const tile::Digits& threadsOfB) {
  const int k = format.hasNibbles ? 2 * bytes.k : bytes.k;
  bytes.name = llvm::formatv("{0}.m{1}n{2}k{3}.float32.{4}", bytes.family, bytes.m, bytes.n, k, format.name);
  if (format.hasNibbles)
    bytes.operandTypes = {"float4_e2m1fn"};
  bytes.takesNibbles = format.hasNibbles;
  bytes.scaleType = format.scaleType;
  bytes.scaleBlock = format.block;
  bytes.scaleA = tile::Layout::fromThreads(threadsOfA, {bytes.m, k / format.block});
  bytes.scaleB = tile::Layout::fromThreads(threadsOfB, {bytes.n, k / format.block});
  return bytes;
}

Rows instructions::untried(Rows rows) {
  for (MatrixInstruction& instruction : rows)
    instruction.isUntried = true;
  return rows;
}

Target Target::without(llvm::ArrayRef<std::string> instructionNames) const {
  Target rest = *this;
  llvm::erase_if(rest.instructions,
                 [&](const auto& row) { return llvm::is_contained(instructionNames, row.name); });
  return rest;
}

const MatrixInstruction* Target::findInstruction(llvm::StringRef instructionName) const {
  auto found = llvm::find_if(instructions, [&](const auto& row) { return row.name == instructionName; });
  return found == instructions.end() ? nullptr : &*found;
}

llvm::ArrayRef<Target> allTargets() {
  static const std::vector<Target> targets = makeTargets();
  return targets;
}

const Target* findTarget(llvm::StringRef name) {
  const auto* found = llvm::find_if(allTargets(), [&](const Target& target) { return target.name == name; });
  return found == allTargets().end() ? nullptr : found;
}

} // namespace tlc
