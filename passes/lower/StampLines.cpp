// Makes the kernels of a traced program read the clock wherever a role comes to another source line.
//
// The stamps fill a matrix in global memory, which has a column for each warpgroup that records. Its first
// thread's cursor starts in row 0, and all other threads' start beyond the last row. So one comparison both
// elects the thread and guards the end, and no stamp needs a branch.
#include "passes/lower/StampLines.h"

#include "dialects/simt/Simt.h"
#include "passes/Passes.h"
#include "passes/analysis/Groups.h"
#include "passes/analysis/Registers.h"
#include "passes/lower/Lowering.h"
#include "passes/schedule/Labels.h"
#include "passes/support/Queries.h"

using namespace mlir;

namespace tlc {
namespace {

/// So many stamps take 1 GiB.
constexpr int64_t kMostStamps = int64_t{1} << 27;

StringRef kindOf(Operation* op) {
  return llvm::TypeSwitch<Operation*, StringRef>(op)
      .Case([](tile::WaitOp wait) {
        return wait.getQueue() == tile::Queue::Gemm        ? "wait for products"
               : wait.getQueue() == tile::Queue::AsyncCopy ? "wait for loads"
                                                           : "wait for stores";
      })
      .Case([](tile::DrainOp) { return "wait for stores"; })
      .Case([](tile::ConsumeOp) { return "wait for a full slot"; })
      .Case<tile::ProduceOp, tile::ReclaimOp>([](auto) { return "wait for a free slot"; })
      .Case([](tile::OrderWaitOp) { return "wait for a turn"; })
      .Case<tile::BarrierOp, tile::NamedBarrierOp>([](auto) { return "barrier"; })
      .Case([](tile::MbarrierWaitOp) { return "wait at an mbarrier"; })
      .Default([](Operation*) { return "work"; });
}

std::pair<StringAttr, unsigned> lineOf(Operation* op) {
  const auto place = op->getLoc()->findInstanceOf<FileLineColRange>();
  return place ? std::pair(place.getFilename(), place.getStartLine()) : std::pair(StringAttr(), 0U);
}

/// Arithmetic and reads of variables have no place in time: the assembler puts them where it likes.
bool isStatement(Operation* op) {
  if (auto load = dyn_cast<tile::LoadOp>(op))
    return Place(load.getBuffer()).isMemory();
  return !isa<tile::AllocOp, tile::RingOp, tile::MbarriersOp, tile::TmemOp>(op) && !isMemoryEffectFree(op);
}

bool isScalar(Operation* op) {
  return !isStatement(op) || isa<scf::SCFDialect>(op->getDialect()) ||
         isa<tile::LoadOp, tile::StoreOp, tile::AtomicOp, tile::PrintOp, tile::AssertOp>(op);
}

/// Whether the statements inside get spans of their own. Stamps would outweigh the scalar code of a branch or
/// of an unrolled loop, and keep it from being predicated or vectorised.
bool isEntered(Operation* op) {
  if (!isa<scf::ForOp, scf::WhileOp, scf::IfOp>(op))
    return isa<tile::GroupOp>(op) && tile::threadsAround(op) > 1;
  const bool isRolled = !isa<scf::IfOp>(op) && !op->hasAttr(tile::kUnrollAttribute);
  return holds(op, [&](Operation* inner) {
    return !isScalar(inner) || (isRolled && isStatement(inner) && lineOf(inner) != lineOf(op));
  });
}

class Stamper {
public:
  Stamper(Value buffer, int64_t tracks, const TraceOptions& options)
      : buffer_(buffer), tracks_(tracks), blocks_(options.blocks), timesLines_(options.lines),
        limit_(tracks * blocks_ * options.stamps) {}

  /// `scope` is a role, or a kernel that has none. Its warpgroups have the tracks from `firstTrack` on.
  void stampScope(Operation* scope, tile::KernelOp kernel, int64_t firstTrack) {
    Block& body = scope->getRegion(0).front();
    Builder builder = Builder::atBlockBegin(scope->getLoc(), &body);
    const Index thread(builder, tile::ThreadIdOp::create(builder, builder.getIndexType()));
    const Index block(builder, kernel.getBody()->getArgument(0));
    const Value records = both(builder, (thread % kWarpgroup).equals(0), block < blocks_);
    const Value column = block * tracks_ + thread / kWarpgroup + firstTrack;
    const Value start = arith::SelectOp::create(builder, records, column, Index(builder, limit_));
    cursor_ = lower::declareRegisters(builder, "cursor", 1, builder.getI32Type());
    simt::SetOp::create(builder, cursor_, Index(builder, 0),
                        arith::IndexCastOp::create(builder, builder.getI32Type(), start));

    const auto statements = llvm::make_range(builder.getInsertionPoint(), body.end());
    if (!timesLines_)
      stamp(builder, {}); // Time counts from here.
    stampStatements(statements, nullptr);
    builder.setInsertionPointToEnd(&body);
    stamp(builder, builder.getDictionaryAttr(NamedAttribute("last", builder.getUnitAttr())));
  }

  ArrayRef<Attribute> points() const { return points_; }

private:
  /// With `loop`, the statements are its body, and the first stamp also begins a trip.
  void stampStatements(llvm::iterator_range<Block::iterator> statements, Operation* loop) {
    Operation* previous = nullptr;
    bool followsInnerStamp = false;
    for (Operation& op :
         llvm::make_filter_range(statements, [](Operation& op) { return isStatement(&op); })) {
      if (op.hasAttr(tile::kBesideAttribute) && !isEntered(&op))
        continue;
      const bool isNewLine = !previous || lineOf(&op) != lineOf(previous) || kindOf(&op) != kindOf(previous);
      const bool entered = isEntered(&op);
      if (loop || (!entered && (followsInnerStamp || (timesLines_ && isNewLine))))
        stampBefore(&op, std::exchange(loop, nullptr));
      const size_t before = points_.size();
      if (entered || isa<tile::ProduceOp>(op))
        stampInside(&op);
      followsInnerStamp = points_.size() > before || (entered && followsInnerStamp);
      previous = &op;
    }
  }

  void stampInside(Operation* op) {
    const bool isLoop = isa<scf::ForOp, scf::WhileOp>(op);
    depth_ += isLoop ? 1 : 0;
    for (Region& region : op->getRegions())
      for (Block& block : region)
        stampStatements(block, isLoop && &region == &op->getRegions().back() ? op : nullptr);
    depth_ -= isLoop ? 1 : 0;
  }

  void stampBefore(Operation* op, Operation* loop) {
    Builder builder = builderAt(op);
    NamedAttrList point;
    if (timesLines_) {
      point.set("at", op->getLoc());
      point.set("kind", builder.getStringAttr(kindOf(op)));
    }
    if (loop)
      point.set("loop", loop->getLoc());
    if (const auto timeline = loop ? loop->getAttrOfType<DictionaryAttr>(label::kTimeline) : nullptr)
      for (const StringRef name : {"steps", "cycles"})
        point.set(name, timeline.get(name));
    stamp(builder, point);
  }

  void stamp(Builder& builder, NamedAttrList point) {
    point.set("depth", builder.getI64IntegerAttr(depth_));
    points_.push_back(point.getDictionary(builder.getContext()));
    simt::StampOp::create(builder, points_.size(), tracks_ * blocks_, limit_, buffer_, cursor_);
  }

  Value buffer_;
  int64_t tracks_;
  int64_t blocks_;
  bool timesLines_;
  int64_t limit_;
  Value cursor_;
  int64_t depth_ = 0;
  SmallVector<Attribute> points_;
};

} // namespace

LogicalResult stampLines(tile::ProgramOp program, const PassContext& context) {
  const std::optional<TraceOptions>& options = context.options.trace;
  if (!options)
    return success();
  Builder builder = Builder::atBlockEnd(program.getLoc(), program.getBody());

  SmallVector<std::tuple<Operation*, tile::KernelOp, int64_t>> scopes;
  SmallVector<Attribute> tracks;
  for (auto [index, kernel] : llvm::enumerate(program.getOps<tile::KernelOp>())) {
    const auto addScope = [&](Operation* scope, StringRef role) {
      scopes.emplace_back(scope, kernel, tracks.size());
      for (int64_t first = 0; first < tile::threadsAround(scope); first += kWarpgroup)
        tracks.push_back(
            builder.getDictionaryAttr({{"kernel", builder.getIndexAttr(index)},
                                       {"role", builder.getStringAttr(role)},
                                       {"warpgroup", builder.getIndexAttr(first / kWarpgroup)}}));
    };
    for (tile::RoleOp role : kernel.getOps<tile::RoleOp>())
      addScope(role, role.getName());
    if (kernel.getOps<tile::RoleOp>().empty())
      addScope(kernel, "");
  }
  const int64_t most = kMostStamps / std::max<int64_t>(std::ssize(tracks), 1);
  if (options->blocks < 1 || options->stamps < 1 || int64_t{options->blocks} * options->stamps > most)
    return emitError(program.getLoc())
           << "cannot trace " << options->blocks << " blocks with " << options->stamps
           << " stamps: both must be positive, and for this program their product at most " << most;

  // The address is the last parameter, so the kernels must follow it. No name of a user's has a dot.
  const Value buffer =
      tile::ScalarOp::create(builder, builder.getI64Type(), "tlc.stamps", /*is_unsigned=*/true);
  for (const tile::KernelOp kernel : llvm::to_vector(program.getOps<tile::KernelOp>()))
    kernel->moveBefore(program.getBody(), program.getBody()->end());
  Stamper stamper(buffer, std::ssize(tracks), *options);
  for (const auto& [scope, kernel, firstTrack] : scopes)
    stamper.stampScope(scope, kernel, firstTrack);
  program->setAttr(kStampPointsAttribute, builder.getArrayAttr(stamper.points()));
  program->setAttr(kStampTracksAttribute, builder.getArrayAttr(tracks));
  return success();
}

} // namespace tlc
