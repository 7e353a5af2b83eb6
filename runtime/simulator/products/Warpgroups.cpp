// A product is computed when it starts and delivered when it is waited for; its operands must not change
// between.
#include "runtime/simulator/products/Warpgroups.h"

#include "runtime/simulator/Fault.h"
#include "runtime/simulator/products/MatrixDescriptor.h"

#include <fmt/core.h>

#include <algorithm>

namespace tlc::simulator {
namespace {

constexpr int kRows = 64;
/// The bytes of a row of A, whatever its type. A sparse one stands for twice as many.
constexpr int kDepthBytes = 32;

/// Reads the operands of one product, and has it borrow them.
struct OperandReader : DescriptorReader {
  Matrix readA(Lanes<WgmmaOperands> lanes) const {
    const WgmmaOperands& shared = lanes[0];
    const MatrixType type = shared.types.a;
    Matrix a(kRows, kDepthBytes / bytesOf(type));
    if (shared.aRegisters == nullptr) {
      read(type, shared.a, !shared.transposeA, kRows, a.columns,
           [&](int m, int k, double value) { a.at(m, k) = value; });
    } else {
      const Fragments fragments = Fragments::inQuads(kRows, a.columns, 4 / bytesOf(type));
      for (int lane = 0; lane < lanes.count; ++lane) {
        fragments.read(type, lanes[lane].aRegisters, lane, a);
        loans.emplace_back(lanes[lane].aRegisters, fragments.elements() * bytesOf(type));
      }
    }
    if (shared.metadata == nullptr)
      return a;
    for (int lane = 0; lane < lanes.count; ++lane)
      loans.emplace_back(lanes[lane].metadata, 4);
    return expandSparse(access.line, a, [&](int lane) { return lanes[lane].metadata; });
  }

  Matrix readB(const WgmmaOperands& shared, int depth) const {
    Matrix b(depth, shared.n);
    read(shared.types.b, shared.b, !shared.transposeB, shared.n, depth,
         [&](int n, int k, double value) { b.at(k, n) = value; });
    return b;
  }
};

} // namespace

void Warpgroups::meet(const char* instruction, Site site, llvm::function_ref<void(Warpgroup&, int)> perform) {
  machine_.architecture.require(site.line, Feature::Wgmma);
  machine_.scheduler.meet(Scheduler::Group::Warpgroup, instruction, site,
                          [&](int first, int) { perform(warpgroups_[first / kWarpgroupSize], first); });
}

void Warpgroups::fence(Site site) {
  meet("wgmma.fence", site, [](Warpgroup& warpgroup, int) { warpgroup.fenced = true; });
}

void Warpgroups::start(Site site, WgmmaOperands operands) {
  machine_.architecture.require(site.line, Feature::Wgmma);
  machine_.scheduler.meet(Scheduler::Group::Warpgroup, "wgmma", site, operands,
                          [&](Lanes<WgmmaOperands> lanes) { issue(site.line, lanes); });
}

void Warpgroups::commit(Site site) {
  meet("wgmma.commit_group", site, [](Warpgroup& warpgroup, int) {
    warpgroup.groups.commit();
    warpgroup.fenced = false; // Accesses to registers are not seen, so any may follow.
  });
}

void Warpgroups::wait(Site site, int pending) {
  meet("wgmma.wait_group", site, [&](Warpgroup& warpgroup, int first) {
    const std::uint32_t last =
        warpgroup.groups.wait(pending, [&](const Product& done) { complete(warpgroup, done); });
    const Stamp done = machine_.ordering.completion(Ordering::Queue::Wgmma, first, last);
    for (int thread = first; thread < first + kWarpgroupSize; ++thread)
      machine_.ordering.observe(thread, done);
    warpgroup.fenced = false;
  });
}

std::list<Warpgroups::Accumulator>::iterator Warpgroups::seize(Warpgroup& warpgroup, int line,
                                                               Lanes<WgmmaOperands> lanes) {
  const MatrixType type = lanes[0].types.d;
  const int columns = lanes[0].n, bytes = columns / 2 * bytesOf(type);
  const std::byte* begin = static_cast<std::byte*>(lanes[0].d);
  const auto busy = std::ranges::find_if(warpgroup.accumulators, [&](const Accumulator& other) {
    return begin < other.registers[0] + other.bytesPerThread() && other.registers[0] < begin + bytes;
  });
  if (busy != warpgroup.accumulators.end()) {
    if (busy->registers[0] != begin || busy->type != type || busy->values.columns != columns)
      throw Fault(line, "the accumulator of this wgmma overlaps one of another shape that is in flight");
    return busy;
  }
  if (!warpgroup.fenced)
    throw Fault(line, "missing wgmma.fence: this wgmma takes its accumulator from ordinary code");

  Accumulator accumulator{{}, type, Fragments::inQuads(kRows, columns, 2)};
  for (int lane = 0; lane < lanes.count; ++lane) {
    accumulator.registers.push_back(static_cast<std::byte*>(lanes[lane].d));
    accumulator.fragments.read(type, lanes[lane].d, lane, accumulator.values);
    std::fill_n(accumulator.registers.back(), bytes, kPoison);
  }
  return warpgroup.accumulators.insert(busy, std::move(accumulator));
}

void Warpgroups::issue(int line, Lanes<WgmmaOperands> lanes) {
  const WgmmaOperands& shared = lanes[0];
  const int first = lanes.firstThread;
  for (int lane = 1; lane < lanes.count; ++lane)
    if (lanes[lane].a != shared.a || lanes[lane].b != shared.b || lanes[lane].accumulate != shared.accumulate)
      throw Fault(line,
                  fmt::format("threads {} and {} give one wgmma different operands", first, first + lane));

  Warpgroup& warpgroup = warpgroups_[first / kWarpgroupSize];
  if (shared.aRegisters && !warpgroup.fenced)
    throw Fault(line, "missing wgmma.fence: this wgmma takes an operand from ordinary code");
  Product product{line, seize(warpgroup, line, lanes)};
  const Stamp done = machine_.ordering.completion(Ordering::Queue::Wgmma, first, warpgroup.groups.open());
  // Any one warp may start its part first, so an earlier write must be ordered before all of them.
  const OperandReader reader{{machine_.memory,
                              {"wgmma", line, first, Effect::Read, true, done},
                              machine_.ordering.commonTo(first, lanes.count),
                              product.operands}};
  Matrix a = reader.readA(lanes), b = reader.readB(shared, a.columns);
  if (shared.types.a == MatrixType::F32) {
    truncateToTf32(a);
    truncateToTf32(b);
  }

  Accumulator& d = *product.accumulator;
  if (!shared.accumulate)
    std::ranges::fill(d.values.values, 0.0);
  multiplyAccumulate(shared.types, a, b, d.values);
  ++d.products;
  warpgroup.groups.add(std::move(product));
}

void Warpgroups::complete(Warpgroup& warpgroup, const Product& product) const {
  for (const Loan& operand : product.operands)
    if (!operand.intact())
      throw Fault(product.line, fmt::format("data race: {} changed while this wgmma was in flight",
                                            machine_.memory.describe(operand.source())));
  Accumulator& d = *product.accumulator;
  if (--d.products > 0)
    return;
  const int bytes = d.bytesPerThread();
  for (int lane = 0; lane < kWarpgroupSize; ++lane) {
    if (std::count(d.registers[lane], d.registers[lane] + bytes, kPoison) != bytes)
      throw Fault(product.line, "data race: the accumulator changed while this wgmma was in flight");
    d.fragments.write(d.type, d.registers[lane], lane, d.values);
  }
  warpgroup.accumulators.erase(product.accumulator);
}

void Warpgroups::finish() const {
  for (const Warpgroup& warpgroup : warpgroups_)
    if (const Product* product = warpgroup.groups.oldest())
      throw Fault(product->line, "the block ends without waiting for this wgmma");
}

} // namespace tlc::simulator
