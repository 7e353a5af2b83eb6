// Gives each thread runs that start on 16-byte boundaries, in rows that do not.
//
// Row r of `X[rows, 50257]` in bfloat16 starts s = r % 8 elements past a boundary. Iteration j then takes
// column j - s, and the first s iterations take the last columns:
//
//     for j:  x[j] = X[r, j]        ->      for j:  x[j] = X[r, j - s + (N if j < s else 0)]
//
// Tiles keep the index j, so they hold their rows rotated, and all statements that share them turn alike.
// Only the run that wraps around is then moved element by element.
#include "passes/Passes.h"
#include "passes/analysis/Neighbours.h"
#include "passes/analysis/RowGroups.h"
#include "passes/analysis/Runs.h"
#include "passes/analysis/StagedBuffers.h"
#include "passes/support/Build.h"
#include "passes/support/Queries.h"
#include "passes/transfer/ExpandCopies.h"

#include "mlir/IR/Dominance.h"

#include <numeric>

using namespace mlir;

namespace tlc {
namespace {

/// A wave that holds a row's end runs both the vectors and the single elements. Where it also has to reduce
/// the row, those instructions cost more than single elements would throughout, up to about so many runs.
constexpr int64_t kFewestRunsInReducedRow = 256;

struct Product {
  int64_t coefficient = 1;
  Values factors;

  bool operator==(const Product&) const = default;
};

/// An access along a tensor's row, in a loop.
struct Row {
  tile::Access access;
  tile::ParallelOp loop;
  /// The sum of these products is the offset of the element in the loop's first column, modulo the run.
  SmallVector<Product> phase;
};

Value columnOf(tile::ParallelOp loop) { return loop.getBody()->getArguments().back(); }

SmallVector<Product> phaseOf(const Row& row, int64_t run, Facts& facts) {
  const Place place(row.access.buffer);
  SmallVector<Product> phase;
  const auto add = [&](int64_t coefficient, const Values& factors) {
    Product product{llvm::mod(coefficient, run)};
    for (const Value factor : factors)
      if (const std::optional<int64_t> constant = facts.of(factor).constant())
        product.coefficient = product.coefficient * llvm::mod(*constant, run) % run;
      else
        product.factors.push_back(factor);
    auto* like = llvm::find_if(phase, [&](const Product& other) { return other.factors == product.factors; });
    if (like == phase.end())
      phase.push_back(product);
    else
      like->coefficient = (like->coefficient + product.coefficient) % run;
  };
  for (auto [dimension, index] : llvm::enumerate(row.access.indices)) {
    const Values stride = place.isView ? Values(place.sizes().drop_front(dimension + 1))
                                       : Values{place.tensor().getStrides()[dimension]};
    LinearForm form(index);
    form.take(columnOf(row.loop));
    add(form.constant, stride);
    for (auto [term, coefficient] : form.terms) {
      Values factors = stride;
      factors.push_back(term);
      add(coefficient, factors);
    }
  }
  llvm::erase_if(phase, [&](const Product& product) {
    int64_t divisor = product.coefficient;
    for (const Value factor : product.factors)
      divisor = divisor * std::gcd(facts.of(factor).divisor, run) % run;
    return divisor == 0;
  });
  return phase;
}

bool startAlike(Row row, Row other) {
  for (Product& product : row.phase)
    for (Value& factor : product.factors)
      if (auto variable = dyn_cast<BlockArgument>(factor); variable &&
                                                           variable.getOwner() == row.loop.getBody() &&
                                                           row.loop.getExtents() == other.loop.getExtents())
        factor = other.loop.getBody()->getArgument(variable.getArgNumber());
  return std::ranges::is_permutation(row.phase, other.phase);
}

/// Whether the statement is a copy or a fill that tells one column from another.
bool needsLoop(Operation* statement) {
  auto copy = dyn_cast<tile::CopyOp>(statement);
  return isa<tile::CopyOp, tile::FillOp>(statement) &&
         ((copy && !copy.getBounds().empty()) || llvm::any_of(statement->getOperands(), [](Value operand) {
            return isa<tile::BufferType>(operand.getType()) && Place(operand).tensor();
          }));
}

class Rotation {
public:
  Rotation(const RowGroup& group, const Uniformity& threads)
      : group_(group), threads_(threads), length_(extentsOf(group.statements.front()).back()) {}

  void run() {
    for (Operation* statement : group_.statements)
      for (const tile::Access& access : tile::accessesWithin(statement)) {
        if (Place(access.buffer).windows())
          return;
        run_ = std::max(run_, widestCheckedRun(access, facts_));
      }
    if (run_ == 1)
      return;
    std::string obstacle = group_.obstacle();
    // Copies become loops beside themselves; either those or the copies are erased in the end.
    SmallVector<Operation*> copies, expanded;
    for (Operation* statement : group_.statements) {
      if (auto loop = dyn_cast<tile::ParallelOp>(statement)) {
        loops_.push_back(loop);
      } else if (needsLoop(statement)) {
        expandIntoLoop(OpBuilder(statement).clone(*statement));
        copies.push_back(statement);
        expanded.push_back(statement->getPrevNode());
        loops_.push_back(cast<tile::ParallelOp>(expanded.back()));
      }
    }
    findRows();
    const Row* leader = chooseLeader();
    if (leader && obstacle.empty())
      obstacle = obstacleToFollowing(*leader);
    if (leader && obstacle.empty())
      rotate(*leader);
    else if (leader && length_ >= kFewestRunsInRaggedRow)
      emitRemark(leader->access.op->getLoc())
          << "the rows of `" << Place(leader->access.buffer).name()
          << "` may start off 16-byte boundaries, and are not rotated onto them: " << obstacle;
    for (Operation* unused : leader&& obstacle.empty() ? copies : expanded)
      unused->erase();
  }

private:
  void findRows() {
    for (const tile::ParallelOp loop : loops_) {
      const Uniformity columns = Uniformity::onIteration(loop, columnOf(loop));
      for (const tile::Access& access : tile::accessesWithin(loop)) {
        if (!Place(access.buffer).tensor() || !columns.anyVaries(access.indices))
          continue;
        LinearForm last(access.indices.back());
        if (widestCheckedRun(access, facts_) > 1 && last.take(columnOf(loop)) == 1 &&
            !columns.anyVaries(access.indices.drop_back()) &&
            !columns.anyVaries(llvm::to_vector_of<Value>(llvm::make_first_range(last.terms))))
          rows_.push_back({access, loop});
        else if (access.writes())
          scattered_ = access.buffer;
      }
    }
    run_ = 1;
    for (const Row& row : rows_)
      run_ = std::max(run_, widestCheckedRun(row.access, facts_));
    for (Row& row : rows_)
      row.phase = phaseOf(row, run_, facts_);
  }

  /// Whether the row's own vectors, which may be shorter than the run, are aligned as it is.
  bool isAligned(const Row& row) {
    return phaseOf(row, widestCheckedRun(row.access, facts_), facts_).empty();
  }

  /// The access to align, or null if things are best as they are. Stores matter more than loads.
  const Row* chooseLeader() {
    const bool stores = llvm::any_of(rows_, [](const Row& row) { return row.access.writes(); });
    const auto counts = [&](const Row& row) { return row.access.writes() || !stores; };
    const auto* found = llvm::find_if(rows_, [&](const Row& row) { return counts(row) && !isAligned(row); });
    const bool loadsWide = !stores && llvm::any_of(rows_, [&](const Row& row) {
      return isAligned(row) && widestRun(row.access, facts_) == run_;
    });
    return found == rows_.end() || loadsWide ? nullptr : found;
  }

  std::string obstacleToFollowing(const Row& leader) {
    const bool isReduced =
        leader.access.writes() && llvm::any_of(group_.statements, llvm::IsaPred<tile::ReduceOp>);
    if (const int64_t least = (isReduced ? kFewestRunsInReducedRow : kFewestRunsInRaggedRow) * run_;
        length_ < least)
      return "the tile has " + std::to_string(length_) + " columns, and it pays only from " +
             std::to_string(least) + "; use a wider tile";
    if (scattered_)
      return quoted(scattered_) + " cannot be written in vectors";
    for (const Row& row : rows_)
      if (row.access.writes() && !startAlike(row, leader))
        return "those of " + quoted(row.access.buffer) + " start elsewhere; write it in a loop of its own";
    for (Operation* statement : group_.statements)
      if (const std::optional<TileLoad> load = TileLoad::of(statement);
          load && stagesOf(pipelineAround(statement)) > 1 &&
          load->width(facts_) * Place(load->source).elementBytes() >= kMinAsyncBytes)
        return "the load of " + quoted(load->source) + " would no longer be asynchronous";
    for (const Product& product : leader.phase)
      for (const Value factor : product.factors)
        if (!trace(factor, leader.loop))
          return "where they start is not known before the first statement that uses them, or depends on the "
                 "thread";
    for (const Value tile : group_.tiles) {
      if (differsByRow_ && !hasTheRowsOf(tile, leader.loop))
        return "each row starts elsewhere, and " + quoted(tile) +
               " is not indexed by row; take one row at a time";
      if (outlivesItsPhase(tile))
        return quoted(tile) + " is kept from one row to another";
    }
    return "";
  }

  /// Finds the steps by which each statement can compute the value, from sources that all of them see.
  bool trace(Value value, tile::ParallelOp loop) {
    if (value.getParentBlock() == loop.getBody() && isa<BlockArgument>(value))
      return differsByRow_ = true;
    if (llvm::all_of(group_.statements,
                     [&](Operation* statement) { return dominance_.properlyDominates(value, statement); })) {
      sources_.push_back(value);
      return !threads_.varies(value);
    }
    Operation* op = value.getDefiningOp();
    if (!op || steps_.contains(op))
      return op != nullptr;
    auto load = dyn_cast<tile::LoadOp>(op);
    const bool canRepeat = load ? Place(load.getBuffer()).tensor() &&
                                      !Place(load.getBuffer()).tensor().getWritten() &&
                                      memoryOf(load.getBuffer())
                                : isArithmetic(op) && !isa<tile::ThreadIdOp>(op);
    return canRepeat &&
           llvm::all_of(op->getOperands(), [&](Value operand) { return trace(operand, loop); }) &&
           steps_.insert(op);
  }

  /// Whether row i of the tile is row i of this loop, in every statement.
  bool hasTheRowsOf(Value tile, tile::ParallelOp leader) const {
    return Place(tile).shape() == leader.getExtents() && llvm::all_of(loops_, [&](tile::ParallelOp loop) {
             return loop.getExtents() == leader.getExtents() &&
                    llvm::all_of(accessesByRoot(loop).lookup(tile), [&](const tile::Access& access) {
                      return llvm::equal(access.indices, loop.getBody()->getArguments());
                    });
           });
  }

  bool outlivesItsPhase(Value tile) const {
    const auto changes = [&](Value source) {
      Operation* loop = source.getParentRegion()->getParentOfType<LoopLikeOpInterface>();
      return loop && !loop->isAncestor(tile.getDefiningOp());
    };
    return llvm::any_of(sources_, changes) && !group_.startsAfresh(tile);
  }

  void rotate(const Row& leader) {
    // One value for all loops lets the analysis of barriers see that an element stays with its thread.
    Value commonShift;
    if (!differsByRow_) {
      Builder builder = builderAfterSources(leader.loop);
      commonShift = shiftIn(builder, leader.loop, leader);
    }
    for (tile::ParallelOp loop : loops_) {
      const Value column = columnOf(loop);
      SmallVector<OpOperand*> uses;
      for (OpOperand& use : column.getUses())
        if (!indexesTile(use))
          uses.push_back(&use);
      if (uses.empty())
        continue;
      Builder builder = Builder::atBlockBegin(loop.getLoc(), loop.getBody());
      const Index shift = commonShift ? Index(builder, commonShift) : shiftIn(builder, loop, leader);
      const Value wrap = arith::SelectOp::create(builder, Index(builder, column) < shift,
                                                 Index(builder, length_), Index(builder, 0));
      const Value rotated = named(Index(builder, column) - shift + wrap, "column");
      for (OpOperand* use : uses)
        use->set(rotated);
    }
    for (const Row& row : rows_)
      if (startAlike(row, leader))
        row.access.op->setAttr(kAlignedRunAttribute, OpBuilder(row.access.op).getI64IntegerAttr(run_));
    emitRemark(leader.access.op->getLoc())
        << "rotates the columns among the threads, since the rows of `" << Place(leader.access.buffer).name()
        << "` may start off 16-byte boundaries";
  }

  Builder builderAfterSources(tile::ParallelOp loop) const {
    Builder builder = Builder::atBlockBegin(loop.getLoc(), loop->getParentOfType<tile::KernelOp>().getBody());
    for (const Value source : sources_)
      if (!dominance_.properlyDominates(source, &*builder.getInsertionPoint()))
        builder.setInsertionPointAfterValue(source);
    return builder;
  }

  bool indexesTile(OpOperand& use) const {
    Operation* user = use.getOwner();
    return isa<tile::LoadOp, tile::StoreOp, tile::AtomicOp>(user) &&
           use.getOperandNumber() + 1 == user->getNumOperands() &&
           group_.tiles.contains(tile::accessesWithin(user).front().buffer);
  }

  Index shiftIn(Builder& builder, tile::ParallelOp loop, Row leader) const {
    IRMapping mapping;
    if (differsByRow_)
      mapping.map(leader.loop.getBody()->getArguments(), loop.getBody()->getArguments());
    for (Operation* step : steps_)
      builder.clone(*step, mapping);
    Index sum(builder, 0);
    for (const Product& product : leader.phase) {
      Index term(builder, product.coefficient);
      for (const Value factor : product.factors)
        term = Index(builder, mapping.lookupOrDefault(factor)) * term;
      sum = sum + term;
    }
    return {builder, named(builder.createOrFold<tile::ModOp>(sum, Index(builder, run_)), "shift")};
  }

  const RowGroup& group_;
  const Uniformity& threads_;
  const int64_t length_;
  Facts facts_;
  DominanceInfo dominance_;
  int64_t run_ = 1;
  SmallVector<tile::ParallelOp> loops_;
  SmallVector<Row> rows_;
  Value scattered_; ///< A tensor that is written in some other way than along its rows.
  Values sources_;
  llvm::SetVector<Operation*> steps_;
  bool differsByRow_ = false;
};

} // namespace

LogicalResult rotateRows(tile::KernelOp kernel, const PassContext& /*context*/) {
  const Uniformity threads = Uniformity::onThread(kernel);
  for (const RowGroup& group : rowGroupsOf(kernel))
    Rotation(group, threads).run();
  return success();
}

} // namespace tlc
