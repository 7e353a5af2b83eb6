// Shuffles, ldmatrix, stmatrix and the matrix products of a warp.
#include "runtime/simulator/WarpInstructions.h"

#include "runtime/simulator/Fault.h"
#include "runtime/simulator/products/MmaForms.h"

#include <fmt/core.h>

#include <cstring>

namespace tlc::simulator {
namespace {

const MmaForm& formOf(const Architecture& architecture, int line, const MmaOperands& operands) {
  if (const MmaForm* form = findMmaForm(architecture, operands))
    return *form;
  throw Fault(line,
              fmt::format("{} has no {}matrix instruction m{}n{}k{} for {} += {} * {}", architecture.name(),
                          operands.metadata != nullptr ? "sparse "
                          : operands.scaleBlock > 0    ? "scaled "
                                                       : "",
                          operands.m, operands.n, operands.k, nameOf(operands.types.d),
                          nameOf(operands.types.a), nameOf(operands.types.b)));
}

void requireEqualHalves(int line, const MmaForm& form, Lanes<MmaOperands> lanes) {
  const int bytes = form.a.elements() * bitsOf(lanes[0].types.a) / 8, half = lanes.count / 2;
  for (int lane = 0; lane < half; ++lane)
    if (std::memcmp(lanes[lane].a, lanes[lane + half].a, bytes) != 0 ||
        std::memcmp(lanes[lane].b, lanes[lane + half].b, bytes) != 0)
      throw Fault(line, fmt::format("threads {} and {} must give this WMMA the same A and B",
                                    lanes.firstThread + lane, lanes.firstThread + lane + half));
}

void applyScales(const Scaling& scaling, Lanes<MmaOperands> lanes, Matrix& a, Matrix& b) {
  for (int k = 0; k < a.columns; ++k) {
    for (int row = 0; row < a.rows; ++row) {
      const auto [lane, byte] = scaling.ofA(row, k / scaling.block);
      a.at(row, k) *= readElement(scaling.type, lanes[lane].scalesA, byte);
    }
    for (int column = 0; column < b.columns; ++column) {
      const auto [lane, byte] = scaling.ofB(column, k / scaling.block);
      b.at(k, column) *= readElement(scaling.type, lanes[lane].scalesB, byte);
    }
  }
}

} // namespace

void shuffle(Machine machine, Site site, void* value, int bytes, int sourceLane) {
  if (sourceLane >= machine.scheduler.waveSize())
    throw Fault(site.line,
                fmt::format("a warp of {} has no lane {}", machine.architecture.name(), sourceLane));
  struct Operands {
    int sourceLane;
    std::uint64_t sent = 0, received = 0;
  } own{sourceLane};
  std::memcpy(&own.sent, value, bytes);
  machine.scheduler.meet(Scheduler::Group::Lanes, "shuffle", site, own, [](Lanes<Operands> lanes) {
    // What a lane reads from beyond the end of the block is undefined.
    for (int lane = 0; lane < lanes.count; ++lane)
      lanes[lane].received =
          lanes[lane].sourceLane < lanes.count ? lanes[lanes[lane].sourceLane].sent : ~0ULL;
  });
  std::memcpy(value, &own.received, bytes);
}

void moveMatrices(Machine machine, Site site, Effect effect, int count, bool transpose, void* registers,
                  std::int64_t offset) {
  const char* name = effect == Effect::Read ? "ldmatrix" : "stmatrix";
  machine.architecture.require(site.line,
                               effect == Effect::Read ? Feature::MatrixLoad : Feature::MatrixStore);
  if (count != 1 && count != 2 && count != 4)
    throw Fault(site.line, fmt::format("{} moves 1, 2 or 4 matrices, not {}", name, count));
  struct Operands {
    std::byte* registers;
    std::int64_t offset;
  } own{static_cast<std::byte*>(registers), offset};

  machine.scheduler.meet(Scheduler::Group::Warp, name, site, own, [&](Lanes<Operands> lanes) {
    // Each run of eight lanes names the rows of one matrix.
    for (int namer = 0; namer < 8 * count; ++namer) {
      std::byte* data = machine.memory.touchAligned({name, site.line, lanes.firstThread + namer, effect},
                                                    Space::Shared, lanes[namer].offset, kChunkBytes);
      const int matrix = namer / 8, row = namer % 8;
      for (int column = 0; column < 8; ++column) {
        // Lane l has elements 2l and 2l + 1 of each matrix.
        const int element = transpose ? column * 8 + row : row * 8 + column;
        std::byte* held = lanes[element / 2].registers + 4 * matrix + 2 * (element % 2);
        if (effect == Effect::Read)
          std::memcpy(held, data + 2 * column, 2);
        else
          std::memcpy(data + 2 * column, held, 2);
      }
    }
  });
}

void mma(Machine machine, Site site, MmaOperands operands) {
  machine.scheduler.meet(Scheduler::Group::Warp, "mma", site, operands, [&](Lanes<MmaOperands> lanes) {
    const MmaForm& form = formOf(machine.architecture, site.line, operands);
    if (form.generation == Generation::Rdna3)
      requireEqualHalves(site.line, form, lanes);

    const MatrixTypes types = operands.types;
    Matrix a = form.a.blank(), b = form.b.blank(), d = form.d.blank();
    for (int lane = 0; lane < lanes.count; ++lane) {
      form.a.read(types.a, lanes[lane].a, lane, a);
      form.b.read(types.b, lanes[lane].b, lane, b);
      form.d.read(types.d, lanes[lane].d, lane, d);
    }
    if (types.a == MatrixType::F32 && form.generation == Generation::Ampere) {
      truncateToTf32(a);
      truncateToTf32(b);
    }
    if (form.isSparse)
      a = expandSparse(site.line, a, [&](int lane) { return lanes[lane].metadata; });
    if (form.scaling.block > 0)
      applyScales(form.scaling, lanes, a, b);
    multiplyAccumulate(types, a, b, d);
    for (int lane = 0; lane < lanes.count; ++lane)
      form.d.write(types.d, lanes[lane].d, lane, d);
  });
}

} // namespace tlc::simulator
