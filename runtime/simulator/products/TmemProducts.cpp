// A product is computed when it starts. It ends only when a thread waits for a commit that follows it; until
// then its sums read as poison, and its operands must not change.
#include "runtime/simulator/products/TmemProducts.h"

#include "runtime/simulator/Fault.h"
#include "runtime/simulator/products/MatrixDescriptor.h"

#include <fmt/core.h>

#include <bit>
#include <cmath>

namespace tlc::simulator {
namespace {

using Kind = Tcgen05Operands::Kind;

constexpr const char* kName = "tcgen05.mma";
constexpr int kRows = 128;
/// The bytes of a row of A, whatever its type.
constexpr int kDepthBytes = 32;
/// Any may be elected, so it is not the first.
constexpr int kElectedLane = 5;

/// An instruction descriptor. What tlc never needs, such as negation, sparsity or 64 rows, is refused.
class Instruction {
public:
  Instruction(int line, Kind kind, std::uint32_t bits) : line_(line), kind_(kind), bits_(bits) {
    require((bits & (isScaled() ? 0x8000'604f : 0xe080'604f)) == 0,
            "has bits set that are reserved, or not modelled");
    require(field(24, 5) * 16 == kRows, "does not have 128 rows");
    require(n() >= 16 && n() <= 256 && n() % 16 == 0, "does not have 16 to 256 columns, in steps of 16");
    require(isScaled() || field(4, 2) == 1, "does not sum in f32");
    require(kind == Kind::F16 || (isKMajor(0) && isKMajor(1)),
            "has an MN-major operand that does not have 16 bits");
    require(kind != Kind::F16 || type(0) == type(1), "mixes f16 with bf16");
    require(!isScaled() || kind == Kind::NvF4 || hasPowersOfTwo(), "needs ue8m0 scales");
    require(!isScaled() || (firstScale(0) | firstScale(1)) % scalesInRow() == 0,
            "has scales that start at an illegal byte");
  }

  int n() const { return field(17, 6) * 8; }
  bool isScaled() const { return kind_ >= Kind::MxF8; }
  bool isPacked() const { return kind_ >= Kind::MxF4; }
  bool hasPowersOfTwo() const { return field(23, 1) == 1; }
  int scalesInRow() const { return kind_ == Kind::MxF8 ? 1 : kind_ == Kind::MxF4 ? 2 : 4; }

  // Operand 0 is A, and 1 is B.
  bool isKMajor(int operand) const { return field(15 + operand, 1) == 0; }
  int firstScale(int operand) const { return field(operand == 0 ? 29 : 4, 2); }

  /// Two e2m1 are read as one byte.
  MatrixType type(int operand) const {
    const int code = field(7 + 3 * operand, 3);
    require(kind_ == Kind::Tf32 ? code == 2
            : isPacked()        ? code == 1
                                : code <= 1,
            "has a type that its kind lacks, or that is not modelled");
    switch (kind_) {
    case Kind::F16: return code == 0 ? MatrixType::F16 : MatrixType::BF16;
    case Kind::Tf32: return MatrixType::F32;
    case Kind::F8:
    case Kind::MxF8: return code == 0 ? MatrixType::E4M3 : MatrixType::E5M2;
    default: return MatrixType::U8;
    }
  }

private:
  int field(int first, int count) const { return int(bits_ >> first & ((1U << count) - 1)); }

  void require(bool holds, const char* otherwise) const {
    if (!holds)
      throw Fault(line_, fmt::format("the instruction descriptor {:#010x} {}", bits_, otherwise));
  }

  int line_;
  Kind kind_;
  std::uint32_t bits_;
};

double widenE2m1(int code) {
  constexpr std::array kMagnitudes{0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0};
  return code & 8 ? -kMagnitudes[code & 7] : kMagnitudes[code];
}

double widenScale(std::uint8_t code, bool isPowerOfTwo) {
  if (isPowerOfTwo)
    return code == 0xff ? NAN : std::ldexp(1.0, code - 127);
  // What a set sign bit does is not defined.
  return code & 0x80 ? NAN : readElement(MatrixType::E4M3, &code, 0);
}

/// Reads the operands of one product. Each comes as a matrix with a row for each row of A, or column of B.
struct OperandReader {
  const Instruction& instruction;
  const Tcgen05Operands& operands;
  DescriptorReader shared;
  Tmem& tmem;
  TmemAccess access;

  Matrix read(int operand) const {
    const MatrixType type = instruction.type(operand);
    Matrix matrix(operand == 0 ? kRows : instruction.n(), kDepthBytes / bytesOf(type));
    if (operand == 0 && operands.hasAInTmem)
      readTmem(type, matrix);
    else
      readShared(operand, type, matrix);
    if (type == MatrixType::F32)
      truncateToTf32(matrix);
    if (instruction.isPacked())
      matrix = unpack(matrix);
    if (instruction.isScaled())
      scale(operand, matrix);
    return matrix;
  }

  void readTmem(MatrixType type, Matrix& matrix) const {
    if (!instruction.isKMajor(0))
      throw Fault(access.line, "an A in tensor memory cannot be MN-major");
    const TmemBox box = tmem.touch(access, operands.a, kRows, kDepthBytes / 4);
    for (int m = 0; m < kRows; ++m)
      for (int k = 0; k < matrix.columns; ++k)
        matrix.at(m, k) = readElement(type, &tmem.at(m, box.column), k);
  }

  void readShared(int operand, MatrixType type, Matrix& matrix) const {
    constexpr std::uint64_t kVersion = 1ULL << 46;
    const std::uint64_t bits = operand == 0 ? operands.a : operands.b;
    if ((bits & kVersion) == 0)
      throw Fault(access.line, fmt::format("the matrix descriptor {:#018x} lacks bit 46", bits));
    shared.read(type, bits ^ kVersion, instruction.isKMajor(operand), matrix.rows, matrix.columns,
                [&](int mn, int k, double value) { matrix.at(mn, k) = value; });
  }

  static Matrix unpack(const Matrix& bytes) {
    Matrix values(bytes.rows, 2 * bytes.columns);
    for (std::size_t i = 0; i < values.values.size(); ++i)
      values.values[i] = widenE2m1(int(bytes.values[i / 2]) >> i % 2 * 4 & 15);
    return values;
  }

  /// Row r has its scales in lane r % 32 and column r / 32, and each 32 lanes hold a copy.
  void scale(int operand, Matrix& matrix) const {
    const TmemBox box = tmem.touch(access, operand == 0 ? operands.scalesA : operands.scalesB, kTmemLanes,
                                   (matrix.rows + 31) / 32);
    if (box.column % 4 != 0)
      throw Fault(access.line,
                  fmt::format("scales start at column {}, which is no multiple of 4", box.column));
    for (int row = 0; row < matrix.rows; ++row) {
      const auto scalesIn = [&](int lane) {
        const std::uint32_t cell = tmem.at(lane, box.column + row / 32);
        return cell >> 8 * instruction.firstScale(operand) & ~0U >> 8 * (4 - instruction.scalesInRow());
      };
      const std::uint32_t scales = scalesIn(row % 32);
      for (int copy = 32; copy < kTmemLanes; copy += 32)
        if (scalesIn(copy + row % 32) != scales)
          throw Fault(access.line,
                      fmt::format("lanes {} and {} must hold the same scales", row % 32, copy + row % 32));
      for (int k = 0; k < matrix.columns; ++k) {
        const int byte = k * instruction.scalesInRow() / matrix.columns;
        matrix.at(row, k) *= widenScale(std::uint8_t(scales >> 8 * byte), instruction.hasPowersOfTwo());
      }
    }
  }
};

Matrix transposed(const Matrix& matrix) {
  Matrix result(matrix.columns, matrix.rows);
  for (int i = 0; i < matrix.rows; ++i)
    for (int j = 0; j < matrix.columns; ++j)
      result.at(j, i) = matrix.at(i, j);
  return result;
}

} // namespace

bool TmemProducts::elect(Site site) const {
  machine_.scheduler.meet(Scheduler::Group::Warp, "elect.sync", site, [](int, int) {});
  return machine_.thread() % machine_.scheduler.waveSize() == kElectedLane;
}

void TmemProducts::start(int line, Tcgen05Operands operands) {
  const Instruction instruction(line, operands.kind, operands.descriptor);
  const int thread = machine_.thread(), n = instruction.n();
  CommitGroups<Product>& groups = issuers_[thread].groups;
  const Stamp done = machine_.ordering.completion(Ordering::Queue::TmemProduct, thread, groups.open());
  TmemAccess access{kName, line, thread, Effect::Read, done, done};
  Product product{line};
  const OperandReader reader{instruction,
                             operands,
                             {machine_.memory,
                              {kName, line, thread, Effect::Read, true, done},
                              machine_.ordering.commonTo(thread, 1),
                              product.operands},
                             tmem_,
                             access};
  const Matrix a = reader.read(0), b = transposed(reader.read(1));

  // Only products with the same accumulator, shape and kind run in order.
  access.chain = std::uint64_t(operands.d) << 32 | n << 8 | int(operands.kind);
  if (operands.accumulate)
    tmem_.touch(access, operands.d, kRows, n);
  access.effect = Effect::Write;
  product.sums = tmem_.touch(access, operands.d, kRows, n);

  Matrix d(kRows, n);
  for (int row = 0; operands.accumulate && row < kRows; ++row)
    for (int column = 0; column < n; ++column)
      d.at(row, column) = std::bit_cast<float>(tmem_.at(row, product.sums.column + column));
  // Blackwell keeps as many bits of narrow terms as of wide ones.
  multiplyAccumulate({MatrixType::F32, MatrixType::F32, MatrixType::F32}, a, b, d);
  for (int row = 0; row < kRows; ++row)
    for (int column = 0; column < n; ++column)
      tmem_.at(row, product.sums.column + column) = std::bit_cast<std::uint32_t>(float(d.at(row, column)));
  for (int column = 0; column < n; ++column)
    ++tmem_.productsInFlight[product.sums.column + column];
  groups.add(std::move(product));
}

void TmemProducts::commit(int line, Mbarriers& mbarriers, std::int64_t offset, bool isOutside) {
  Issuer& issuer = issuers_[machine_.thread()];
  const std::uint32_t group = issuer.groups.open();
  issuer.groups.commit();
  mbarriers.arriveAfterProducts(
      offset, isOutside, machine_.ordering.completion(Ordering::Queue::TmemProduct, machine_.thread(), group),
      {.line = line,
       .bytes = 1,
       .land = [this, &issuer, group] { complete(issuer, group); },
       .what = "tcgen05.commit",
       .isOver = [&issuer, group] { return issuer.finished >= group; }});
}

void TmemProducts::complete(Issuer& issuer, std::uint32_t groups) {
  issuer.finished = std::max(issuer.finished, groups);
  issuer.groups.wait(issuer.groups.open() - 1 - groups, [&](const Product& product) {
    for (const Loan& operand : product.operands)
      if (!operand.intact())
        throw Fault(product.line, fmt::format("data race: {} changed while this {} was in flight",
                                              machine_.memory.describe(operand.source()), kName));
    for (int column = 0; column < product.sums.columns; ++column)
      --tmem_.productsInFlight[product.sums.column + column];
  });
}

void TmemProducts::finish() const {
  for (const auto& [thread, issuer] : issuers_)
    if (const Product* product = issuer.groups.oldest())
      throw Fault(product->line, fmt::format("the block ends without waiting for this {}", kName));
}

} // namespace tlc::simulator
