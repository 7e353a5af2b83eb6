#include "passes/lower/MatrixLoads.h"

#include <numeric>

using namespace mlir;

namespace tlc::lower {
namespace {

constexpr int kOuter = 0;
constexpr int kK = 1;

/// ldmatrix gives each lane 4 bytes of each of up to 4 matrices of 8 rows.
constexpr int64_t kLaneBytes = 4;
constexpr int64_t kMaxMatrices = 4;
constexpr int64_t kMatrixRows = 8;

bool suitsMatrixLoad(Lowering& lowering, const Operand& operand, const tile::Layout& layout) {
  const int64_t bytes = operand.place.elementBytes();
  return lowering.target.hasMatrixLoad && (operand.isKMajor || bytes == 2) &&
         operand.place.rowVectorWidth(lowering.facts) * bytes == kVectorBytes &&
         layout.threads == tile::Digits{{4, kK, kLaneBytes / bytes}, {kMatrixRows, kOuter, 1}};
}

int64_t vectorWidth(Lowering& lowering, const Operand& operand, const tile::Layout& layout) {
  return operand.isKMajor ? std::gcd(layout.runLength(kK), operand.place.rowVectorWidth(lowering.facts)) : 1;
}

/// Takes the least significant digits off, as long as their count divides `most`.
tile::Digits takeDigits(tile::Digits& digits, int64_t most) {
  tile::Digits taken;
  for (tile::Digit& digit : digits) {
    const int64_t extent = std::gcd(digit.extent, most / tile::countOf(taken));
    taken.push_back({extent, digit.dimension, digit.stride});
    digit = {digit.extent / extent, digit.dimension, digit.stride * extent};
    if (digit.extent > 1)
      break;
  }
  return taken;
}

} // namespace

Value declareMatrices(Builder& builder, const Operand& operand, const tile::Layout& layout) {
  return declareRegisters(builder, operand.place.name() + "_part", layout.registerCount(),
                          operand.place.elementType());
}

void loadMatrices(Lowering& lowering, Builder& builder, const Operand& operand, const tile::Layout& layout,
                  ValueRange origin, Value array) {
  const Place& place = operand.place;
  const bool byMatrix = suitsMatrixLoad(lowering, operand, layout);
  tile::Digits rest = layout.registers;
  tile::Digits lanes = layout.threads;
  int64_t width = byMatrix ? kLaneBytes / place.elementBytes() : vectorWidth(lowering, operand, layout);
  takeDigits(rest, width);
  int64_t matrices = 0;
  if (byMatrix) { // Eight lanes give the addresses of each matrix's rows.
    lanes = takeDigits(rest, kMaxMatrices);
    matrices = tile::countOf(lanes);
    width *= matrices;
    lanes.insert(lanes.begin(), {kMatrixRows, operand.isKMajor ? kOuter : kK, 1});
  }
  const int64_t last = operand.outerSize() - (byMatrix && !operand.isKMajor ? kMatrixRows : 1);

  const Values own = lowering.threadCoordinates(builder, lanes, 2);
  repeat(builder, tile::countOf(rest), Unroll::Yes, [&](Index step) {
    Values at = {Index(builder, origin[kOuter]) + own[kOuter], Index(builder, origin[kK]) + own[kK]};
    Index left = step;
    for (const tile::Digit& digit : rest) {
      at[digit.dimension] = left % digit.extent * digit.stride + at[digit.dimension];
      left = left / digit.extent;
    }
    const Value offset = Lowering::sharedOffset(
        builder, place, place.indicesOf(builder, operand.at(Index(builder, at[kOuter]).min(last), at[kK])));
    const Value registers = simt::AtOp::create(builder, array, step * width);
    if (byMatrix)
      simt::LdmatrixOp::create(builder, matrices, !operand.isKMajor, registers, offset);
    else if (width > 1)
      simt::LoadSharedVectorOp::create(builder, width, registers, offset);
    else
      simt::SetOp::create(builder, array, step,
                          simt::LoadSharedOp::create(builder, place.buffer.getType().getScalarType(),
                                                     place.elementType(), offset));
  });
}

std::string describeMatrixLoads(Lowering& lowering, const Operand& operand, const tile::Layout& layout) {
  const std::string reads = "reads `" + operand.place.name().str() + "` ";
  if (suitsMatrixLoad(lowering, operand, layout))
    return reads + "by ldmatrix";
  return reads + std::to_string(vectorWidth(lowering, operand, layout) * operand.place.elementBytes()) +
         " bytes at a time" +
         (operand.isKMajor ? "" : "; with K as its last dimension the loads could be wider");
}

} // namespace tlc::lower
