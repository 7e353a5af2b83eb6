// Tensor memory: its allocation, the moves between twins and fragments, and the queue of products.
//
// The first wave of the threads that own the twins starts their products, and alone waits for them; the
// barriers that follow from the waits' accesses tell the other waves. Product i ends at mbarrier `i % 8`.
#include "passes/lower/Tmem.h"

#include "passes/support/Queries.h"
#include "passes/tmem/Twins.h"

using namespace mlir;

namespace tlc::lower {
namespace {

/// The words that a thread moves in one instruction. Wider ones leave the assembler less freedom.
constexpr int64_t kMostWords = 32;

/// The role that touches tensor memory, other than an issuer, or else the kernel.
Operation* findOwner(simt::KernelOp kernel) {
  for (const tile::Access& access : tile::accessesWithin(kernel))
    if (auto role = access.op->getParentOfType<tile::RoleOp>();
        role && Place(access.buffer).space() == tile::Space::Tmem)
      return role;
  return kernel;
}

Value asWord(Builder& builder, Value index) {
  return builder.createOrFold<arith::IndexCastOp>(builder.getI32Type(), index);
}

/// The products that have been started, modulo twice those in flight.
Index startedProducts(Lowering& lowering, Builder& builder) {
  const Value count = named(getRegister(builder, lowering.tmem.started, Index(builder, 0)), "started");
  const Value bounded =
      arith::RemUIOp::create(builder, count, asWord(builder, Index(builder, 2 * kProductsInFlight)));
  return {builder, arith::IndexCastOp::create(builder, builder.getIndexType(), bounded)};
}

Index mbarrierOf(Lowering& lowering, Index product) {
  return product % kProductsInFlight * kMbarrierBytes + lowering.tmem.offset;
}

void openQueue(Lowering& lowering, tile::TmemOp tmem) {
  auto fence = dyn_cast_or_null<tile::FenceOp>(tmem->getPrevNode());
  Builder builder = builderAt(fence ? fence.getOperation() : tmem);
  lowering.tmem.started = declareRegisters(builder, "products", 1, builder.getI32Type());
  simt::SetOp::create(builder, lowering.tmem.started, Index(builder, 0),
                      zeroOf(builder, builder.getI32Type()));
  when(builder, lowering.thread(builder).equals(0), [&] {
    repeat(builder, kProductsInFlight, Unroll::Yes,
           [&](Index product) { simt::MbarrierInitOp::create(builder, 1, mbarrierOf(lowering, product)); });
    if (!fence)
      simt::FenceProxyAsyncOp::create(builder);
  });
}

void waitForOlder(Lowering& lowering, Builder& builder, int64_t pending) {
  // Before the first products, this is the phase before the first, which has always ended.
  const Index last =
      (startedProducts(lowering, builder) + (2 * kProductsInFlight - 1 - pending)) % (2 * kProductsInFlight);
  const Value barrier = mbarrierOf(lowering, last);
  simt::MbarrierWaitOp::create(builder, barrier, last / kProductsInFlight);
}

/// What the wave's number adds to each coordinate of a layout, and whether it is the first of its replicas.
std::pair<Values, Value> placeOfWave(Lowering& lowering, Builder& builder, const tile::Layout& layout) {
  Values origin(2, Index(builder, 0));
  Value isPrimary = boolean(builder, true);
  int64_t weight = 1;
  for (const tile::Digit& digit : layout.threads) {
    if (weight >= lowering.target.waveSize) {
      const Index own = lowering.wave(builder) / (weight / lowering.target.waveSize) % digit.extent;
      if (digit.isReplicated())
        isPrimary = both(builder, isPrimary, own.equals(0));
      else
        origin[digit.dimension] = own * digit.stride + origin[digit.dimension];
    }
    weight *= digit.extent;
  }
  return {origin, isPrimary};
}

/// The nearest move in one direction, unless something between the two may order tensor memory among threads.
tile::CopyOp neighbourOf(Operation* move, Operation* (Operation::*step)()) {
  const auto mayOrder = [](Operation* op) {
    return isa<tile::BarrierOp, tile::WaitOp>(op) ||
           (isa<tile::AccessInterface>(op) &&
            llvm::any_of(tile::accessesWithin(op), [](const tile::Access& access) {
              return Place(access.buffer).space() == tile::Space::Tmem;
            }));
  };
  for (Operation* op = (move->*step)(); op; op = (op->*step)())
    if (holds(op, mayOrder))
      return dyn_cast<tile::CopyOp>(op);
  return nullptr;
}

class Mover {
public:
  Mover(Lowering& lowering, Builder& builder, tile::CopyOp copy)
      : lowering_(lowering), builder_(builder), copy_(copy),
        loads_(Place(copy.getSource()).space() == tile::Space::Tmem),
        twin_(loads_ ? copy.getSource() : copy.getDestination()),
        fragment_(loads_ ? copy.getDestination() : copy.getSource()),
        operand_(TmemOperand::of(twin_.alloc())) {}

  /// Moves that follow each other share their fences, and stores to different twins their wait.
  void move() {
    if (!neighbourOf(copy_, &Operation::getPrevNode))
      simt::Tcgen05FenceAfterOp::create(builder_);
    operand_.kind() == TmemOperand::Kind::Scales ? moveScales() : moveRows();
    if (loads_)
      simt::Tcgen05WaitLoadsOp::create(builder_);
    else if (!isFollowedByOtherStores())
      simt::Tcgen05WaitStoresOp::create(builder_);
    if (!neighbourOf(copy_, &Operation::getNextNode))
      simt::Tcgen05FenceBeforeOp::create(builder_);
  }

private:
  bool isFollowedByOtherStores() const {
    bool isFollowed = false;
    for (tile::CopyOp next = copy_; (next = neighbourOf(next, &Operation::getNextNode)); isFollowed = true)
      if (const Place to(next.getDestination()); to.space() != tile::Space::Tmem || to.root == twin_.root)
        return false;
    return isFollowed;
  }

  /// For each 16 rows of a wave, its registers are those of an mma's sums or A, one instruction after
  /// another. They are also those of the shapes 16x256b and 16x128b.
  void moveRows() {
    constexpr int64_t kRows = 16;
    const tile::Layout& layout = fragment_.layout();
    const int down = operand_.rowDimension();
    const auto blocks = llvm::filter_to_vector(layout.registers, [&](const tile::Digit& digit) {
      return digit.dimension == down && digit.stride >= kRows;
    });
    const int64_t words =
        layout.registerCount() / tile::countOf(blocks) * fragment_.elementBytes() / kTmemCellBytes;
    const auto [origin, isPrimary] = placeOfWave(lowering_, builder_, layout);
    const Index zero(builder_, 0);
    when(builder_, isPrimary, [&] {
      Lowering::forEachRegister(builder_, blocks, {zero, zero}, Unroll::Yes, [&](ValueRange block) {
        const Index row = Index(builder_, origin[down]) + block[down];
        const Index first =
            row % kTmemLanes * kLaneStep + columnOf(builder_, twin_, row, Index(builder_, origin[1 - down]));
        moveWords(operand_.kind() == TmemOperand::Kind::Sums ? 256 : 128,
                  lowering_.registersFrom(builder_, fragment_, block), words, first,
                  lowering_.target.waveSize / kRows);
      });
    });
  }

  /// Each of the first four waves stores them all, in the shape 32x32b.
  void moveScales() {
    const int64_t lanes = lowering_.target.waveSize;
    const Index wave = lowering_.wave(builder_), zero(builder_, 0);
    when(builder_, wave < kTmemLanes / lanes, [&] {
      repeat(builder_, llvm::divideCeilSigned(twin_.shape()[1], kTmemCellBytes), Unroll::Yes,
             [&](Index cell) {
               const Index block = cell * kTmemCellBytes;
               moveWords(32, lowering_.registersFrom(builder_, fragment_, {zero, block}),
                         llvm::divideCeilSigned(twin_.shape()[0], lanes),
                         wave * lanes * kLaneStep + columnOf(builder_, twin_, zero, block), 1);
             });
    });
  }

  void moveWords(int64_t bits, Value registers, int64_t words, Index first, int64_t columnsPerWord) {
    for (int64_t done = 0; done < words;) {
      const int64_t count =
          std::min(kMostWords, static_cast<int64_t>(llvm::bit_floor(static_cast<uint64_t>(words - done))));
      const Value part = simt::AtOp::create(
          builder_, registers, Index(builder_, done * kTmemCellBytes / fragment_.elementBytes()));
      const Value address = tmemAddress(lowering_, builder_, first + done * columnsPerWord);
      if (loads_)
        simt::Tcgen05LoadOp::create(builder_, bits, count, part, address);
      else
        simt::Tcgen05StoreOp::create(builder_, bits, count, address, part);
      done += count;
    }
  }

  static constexpr int64_t kLaneStep = 1 << 16;

  Lowering& lowering_;
  Builder& builder_;
  tile::CopyOp copy_;
  bool loads_;
  Place twin_, fragment_;
  TmemOperand operand_;
};

} // namespace

void openTmem(Lowering& lowering) {
  const auto declared = lowering.kernel.getOps<tile::TmemOp>();
  if (declared.empty())
    return;
  tile::TmemOp tmem = *declared.begin();
  Operation* owner = lowering.tmem.owner = findOwner(lowering.kernel);
  lowering.tmem.offset = tmem.getOffsetAttr().getInt();
  const int64_t addressOffset = lowering.tmem.offset + kProductsInFlight * kMbarrierBytes;
  int64_t firstWave = 0;
  for (const tile::RoleOp role : lowering.kernel.getOps<tile::RoleOp>())
    if (owner != lowering.kernel && role->isBeforeInBlock(owner))
      firstWave += tile::threadsAround(role) / lowering.target.waveSize;

  // The barrier that publishes the address also publishes the rings, unless other blocks must hear of those.
  if (Operation* before = tmem->getPrevNode();
      isa_and_present<tile::BarrierOp>(before) && lowering.kernel.getCluster() == 1)
    before->erase();
  if (holds(owner, llvm::IsaPred<tile::GemmOp>))
    openQueue(lowering, tmem);
  Builder builder = builderAt(tmem);
  when(builder, lowering.wave(builder).equals(firstWave),
       [&] { simt::Tcgen05AllocOp::create(builder, tmem.getColumns(), Index(builder, addressOffset)); });
  simt::BarrierOp::create(builder, 0, 0);
  lowering.tmem.address =
      named(simt::LoadSharedOp::create(builder, builder.getI32Type(), builder.getI32Type(),
                                       Index(builder, addressOffset)),
            "tmem");

  builder.setInsertionPointToEnd(&owner->getRegion(0).front());
  tile::BarrierOp::create(builder);
  when(builder, lowering.wave(builder).equals(0), [&] {
    simt::Tcgen05FenceAfterOp::create(builder);
    simt::Tcgen05DeallocOp::create(builder, tmem.getColumns(), lowering.tmem.address);
  });
}

Index columnOf(Builder& builder, const Place& twin, Index row, Index column) {
  const TmemOperand operand = TmemOperand::of(twin.alloc());
  const Index slot = twin.slot ? Index(builder, twin.slot) : Index(builder, 0);
  const Index first = slot * operand.columns() + twin.alloc().getColumnAttr().getInt();
  const Index cell = column * twin.elementBytes() / kTmemCellBytes;
  if (operand.kind() != TmemOperand::Kind::Scales)
    return first + row / kTmemLanes * operand.blockColumns() + cell;
  // An instruction takes the scales of all its rows from neighbouring columns.
  return first +
         (cell * llvm::divideCeilSigned(twin.shape()[0], kTmemLanes) + row / kTmemLanes) * kScaleColumns;
}

Value tmemAddress(Lowering& lowering, Builder& builder, Index offset) {
  return builder.createOrFold<arith::AddIOp>(lowering.tmem.address, asWord(builder, offset),
                                             arith::IntegerOverflowFlags::nsw);
}

void moveTwin(Lowering& lowering, Builder& builder, tile::CopyOp copy) {
  Mover(lowering, builder, copy).move();
}

Value electOne(Builder& builder) { return simt::ElectOneOp::create(builder, builder.getI1Type()); }

void startProduct(Lowering& lowering, Builder& builder, tile::GemmOp gemm, function_ref<void()> issue) {
  if (isInIssuer(gemm)) {
    simt::Tcgen05FenceAfterOp::create(builder);
    return issue();
  }
  when(builder, lowering.wave(builder).equals(0), [&] {
    waitForOlder(lowering, builder, kProductsInFlight - 1); // Whose mbarrier this one takes.
    when(builder, electOne(builder), [&] {
      simt::Tcgen05FenceAfterOp::create(builder);
      issue();
      simt::Tcgen05CommitOp::create(builder, mbarrierOf(lowering, startedProducts(lowering, builder)));
    });
  });
  const Value next = asWord(builder, startedProducts(lowering, builder) + 1);
  simt::SetOp::create(builder, lowering.tmem.started, Index(builder, 0), next);
}

void waitForProducts(Lowering& lowering, Builder& builder, tile::WaitOp wait) {
  if (lowering.tmem.started && lowering.tmem.owner->isAncestor(wait))
    when(builder, lowering.wave(builder).equals(0), [&] {
      waitForOlder(lowering, builder, std::min(wait.getPendingAttr().getInt(), kProductsInFlight - 1));
    });
}

} // namespace tlc::lower
