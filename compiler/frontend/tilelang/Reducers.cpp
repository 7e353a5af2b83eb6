// A reducer is a fragment that any iterations of a parallel loop may update, as in `total[i] += x[i, j]`.
//
// `T.finalize_reducer` rewrites those updates. Each iteration gets an element of its own, `parts[i, j]`,
// which it keeps through the serial loops around it. After them a reduction folds `j` away, and the result
// joins `total`. An update whose subscripts are not made of the loop's variables in so simple a way becomes
// an atomic.
#include "compiler/frontend/ir/Analysis.h"
#include "compiler/frontend/ir/Arithmetic.h"
#include "compiler/frontend/ir/Matching.h"
#include "compiler/frontend/ir/Program.h"
#include "compiler/frontend/ir/Scalars.h"
#include "compiler/frontend/ir/Types.h"
#include "compiler/frontend/tilelang/TileLang.h"

#include "mlir/IR/IRMapping.h"

namespace tlc::frontend::tilelang {
namespace {

namespace arith = mlir::arith;
using tile::Reduction;

/// More parts than this for each thread would not stay in registers.
constexpr std::int64_t kMostParts = 192;

struct Reducer {
  Buffer* buffer;
  Reduction kind;

  Value identity(Context& context) const {
    const mlir::Type type = dtypeOf(*buffer);
    if (kind != Reduction::Max && kind != Reduction::Min)
      return cast(context, kind == Reduction::And ? -1 : 0, type);
    constexpr double kInfinity = std::numeric_limits<double>::infinity();
    return isFloat(type) ? cast(context, kind == Reduction::Min ? kInfinity : -kInfinity, type)
                         : limitOf(context, type, kind == Reduction::Min);
  }

  void update(Context& context, const Region& element, Value amount) const {
    const Value old = load(context, element);
    amount = cast(context, amount, dtypeOf(*buffer));
    store(context, element,
          kind == Reduction::Max   ? maximum(context, old, amount)
          : kind == Reduction::Min ? minimum(context, old, amount)
                                   : applyBinary(context,
                                                 kind == Reduction::Sum   ? Operator::Add
                                                 : kind == Reduction::And ? Operator::BitAnd
                                                 : kind == Reduction::Or  ? Operator::BitOr
                                                                          : Operator::BitXor,
                                                 old, amount));
  }
};

/// The loads and stores of one element, in one parallel loop or else in one block.
struct Update {
  tile::ParallelOp loop;
  llvm::SmallVector<mlir::Value> indices;
  llvm::SmallVector<tile::LoadOp> loads;
  llvm::SmallVector<tile::StoreOp> stores;
  mlir::Block* block;
};

/// Which digits of one of the loop's variables the subscripts keep: `variable // radix`, `variable % radix`.
struct Digits {
  std::int64_t radix = 1;
  bool keepsHigh = false, keepsLow = false;
};

class Privatiser {
public:
  Privatiser(Context& context, const Reducer& reducer, Update update)
      : context_(context), reducer_(reducer), update_(std::move(update)), loop_(update_.loop),
        digits_(loop_ ? loop_.getExtents().size() : 0) {}

  /// `canPass` says whether the parts may be kept through a statement around the loop.
  void run(llvm::function_ref<bool(mlir::Operation*)> canPass) {
    const mlir::OpBuilder::InsertionGuard place(context_.builder);
    if (!loop_)
      return makeAtomic("it stands outside T.Parallel, so each thread makes it");
    if (!llvm::all_of(update_.indices, [&](mlir::Value index) { return readSubscript(index); }))
      return makeAtomic("its subscripts are not of the forms i, i // 2 and i % 2, plus an offset");
    std::int64_t count = 1, sharers = 1;
    for (const auto [digits, extent] : llvm::zip(digits_, loop_.getExtents())) {
      count *= extent;
      sharers *= (digits.keepsHigh ? 1 : extent / digits.radix) * (digits.keepsLow ? 1 : digits.radix);
    }
    if (sharers == 1)
      return;
    if (count > kMostParts * tile::threadsAround(loop_) && canBeAtomic())
      return makeAtomic(fmt::format("its loop gives each thread more than {} iterations", kMostParts));

    mlir::Operation* outermost = loop_;
    for (mlir::Operation* around = loop_->getParentOp();
         canPass(around) &&
         llvm::none_of(outside_, [&](mlir::Value value) { return isMadeIn(around, value); });
         around = around->getParentOp())
      outermost = around;
    context_.builder.setInsertionPoint(outermost);
    Buffer* parts = redirectToParts();
    context_.builder.setInsertionPointAfter(outermost);
    join(fold(parts));
  }

private:
  static bool isMadeIn(mlir::Operation* op, mlir::Value value) {
    return op->isAncestor(value.getParentBlock()->getParentOp());
  }

  /// Whether the value is the same in all iterations, and can be computed outside the loop.
  bool isInvariant(mlir::Value value) {
    context_.spend(1);
    if (!isMadeIn(loop_, value)) {
      outside_.push_back(value);
      return true;
    }
    mlir::Operation* op = value.getDefiningOp();
    return op && op->getNumRegions() == 0 && mlir::isMemoryEffectFree(op) &&
           !llvm::isa<tile::ThreadIdOp>(op) &&
           llvm::all_of(op->getOperands(), [&](mlir::Value operand) { return isInvariant(operand); });
  }

  bool readSubscript(mlir::Value index) {
    if (isInvariant(index))
      return true;
    mlir::Operation* op = index.getDefiningOp();
    if (llvm::isa_and_nonnull<arith::AddIOp>(op))
      return isInvariant(op->getOperand(0))
                 ? readSubscript(op->getOperand(1))
                 : isInvariant(op->getOperand(1)) && readSubscript(op->getOperand(0));
    const bool isRemainder = llvm::isa_and_nonnull<tile::ModOp>(op);
    if (op && !isRemainder && !llvm::isa<arith::FloorDivSIOp>(op))
      return false;
    const auto variable = llvm::dyn_cast<mlir::BlockArgument>(op ? op->getOperand(0) : index);
    const auto radix =
        static_cast<std::int64_t>(op ? constantOf(indexScalar(op->getOperand(1))).value_or(0) : 1);
    if (!variable || variable.getOwner() != loop_.getBody() || radix < 1 ||
        loop_.getExtents()[variable.getArgNumber()] % radix != 0)
      return false;
    Digits& digits = digits_[variable.getArgNumber()];
    if ((digits.keepsHigh || digits.keepsLow) && digits.radix != radix)
      return false;
    digits.radix = radix;
    (isRemainder ? digits.keepsLow : digits.keepsHigh) = true;
    return true;
  }

  bool canBeAtomic() const {
    const mlir::Type type = dtypeOf(*reducer_.buffer);
    return reducer_.kind <= Reduction::Min && widthOf(type) >= (isFloat(type) ? 16 : 32);
  }

  void makeAtomic(const std::string& cause) {
    if (!canBeAtomic())
      context_.reject(update_.stores[0],
                      "this update of a reducer needs an atomic, since " + cause +
                          "; only sums and extremes of 16-bit floats and wider types have one");
    context_.remark(
        fmt::format("an update of {} is a slow atomic: {}", describeBuffer(*reducer_.buffer), cause));
    for (tile::LoadOp load : update_.loads) {
      context_.builder.setInsertionPoint(load);
      load.replaceAllUsesWith(reducer_.identity(context_).as<Scalar>()->value);
    }
    const auto kind = reducer_.kind == Reduction::Sum   ? tile::AtomicKind::Add
                      : reducer_.kind == Reduction::Max ? tile::AtomicKind::Max
                                                        : tile::AtomicKind::Min;
    for (tile::StoreOp store : update_.stores) {
      context_.builder.setInsertionPoint(store);
      context_
          .create<tile::AtomicOp>(store.getValue().getType(), kind, tile::MemoryOrder::Relaxed,
                                  store.getValue(), store.getBuffer(), store.getIndices())
          ->setLoc(store.getLoc());
      store.erase();
    }
  }

  Buffer* newFragment(const Values& shape) {
    Buffer* fragment = allocate(context_, shape, dtypeOf(*reducer_.buffer), tile::Space::Fragment);
    nameBuffer(*fragment, reducer_.buffer->name + "_parts");
    return fragment;
  }

  /// The parts have a dimension for each variable of the loop, or two where a radix splits it.
  Buffer* redirectToParts() {
    Values shape;
    for (const auto [digits, extent] : llvm::zip(digits_, loop_.getExtents())) {
      shape.emplace_back(extent / digits.radix);
      isKept_.push_back(digits.keepsHigh);
      if (digits.radix > 1) {
        shape.emplace_back(digits.radix);
        isKept_.push_back(digits.keepsLow);
      }
    }
    Buffer* parts = newFragment(shape);
    context_.create<tile::FillOp>(parts->handle, reducer_.identity(context_).as<Scalar>()->value);

    context_.enter(loop_.getBody());
    llvm::SmallVector<mlir::Value> own;
    for (const auto [digits, variable] : llvm::zip(digits_, loop_.getBody()->getArguments())) {
      own.push_back(toIndex(context_, floorDivide(context_, indexScalar(variable), digits.radix)));
      if (digits.radix > 1)
        own.push_back(toIndex(context_, modulo(context_, indexScalar(variable), digits.radix)));
    }
    const auto redirect = [&](auto access) {
      access.getBufferMutable().assign(parts->handle);
      access.getIndicesMutable().assign(own);
    };
    llvm::for_each(update_.loads, redirect);
    llvm::for_each(update_.stores, redirect);
    return parts;
  }

  Buffer* fold(Buffer* parts) {
    for (std::int64_t dimension = std::ssize(isKept_) - 1; dimension >= 0; --dimension) {
      if (isKept_[dimension])
        continue;
      Values shape = parts->shape;
      shape.erase(shape.begin() + dimension);
      const Buffer* whole = std::exchange(parts, newFragment(shape));
      context_.create<tile::ReduceOp>(reducer_.kind, whole->handle, parts->handle, dimension, false);
    }
    return parts;
  }

  mlir::Value recompute(mlir::Value value, mlir::IRMapping& known) {
    if (!known.contains(value) && isMadeIn(loop_, value)) {
      for (const mlir::Value operand : value.getDefiningOp()->getOperands())
        recompute(operand, known);
      context_.builder.clone(*value.getDefiningOp(), known);
    }
    return known.lookupOrDefault(value);
  }

  void join(Buffer* totals) {
    // Even one element joins in a parallel loop, or a later T.finalize_reducer would take this for an update.
    const bool isSingle = totals->shape.empty();
    forEachIndex(context_, isSingle ? Values{1} : totals->shape, false, [&](const Values& kept) {
      mlir::IRMapping known;
      auto next = kept.begin();
      for (const auto [digits, variable] : llvm::zip(digits_, loop_.getBody()->getArguments())) {
        const Value high = multiply(context_, digits.keepsHigh ? *next++ : 0, digits.radix);
        known.map(variable,
                  toIndex(context_, add(context_, high, digits.keepsLow && digits.radix > 1 ? *next++ : 0)));
      }
      Region element{reducer_.buffer};
      for (const auto [index, size] : llvm::zip(update_.indices, reducer_.buffer->shape)) {
        const Value subscript = indexScalar(recompute(index, known));
        element.axes.push_back({subscript, 1, true});
        // The update may have stood under a test of its subscripts.
        if (const Interval range = intervalOf(context_, subscript);
            range.lowest.value_or(-1) < 0 || range.highest.value_or(INT64_MAX) >= *integerOf(size))
          enterGuard(context_, applyBinary(context_, Operator::BitAnd,
                                           applyBinary(context_, Operator::GreaterEqual, subscript, 0),
                                           applyBinary(context_, Operator::Less, subscript, size)));
      }
      const Region whole = toRegion(totals, "");
      reducer_.update(context_, element,
                      load(context_, elementOf(context_, whole, dimensionsOf(whole), kept)));
    });
  }

  Context& context_;
  const Reducer& reducer_;
  Update update_;
  tile::ParallelOp loop_;
  std::vector<Digits> digits_;
  std::vector<bool> isKept_;               ///< For each dimension of the parts.
  llvm::SmallVector<mlir::Value> outside_; ///< What the subscripts take from outside the loop.
};

/// Outside parallel loops, only what follows the reducer's last fill counts: before it, the result is in use.
std::vector<Update> findUpdates(Context& context, const Buffer& reducer) {
  std::vector<Update> updates;
  const auto updateOf = [&](mlir::Operation* op, mlir::ValueRange indices) -> Update& {
    const auto loop = op->getParentOfType<tile::ParallelOp>();
    const auto toValues = [](mlir::ValueRange range) {
      return llvm::to_vector_of<Value>(llvm::map_range(range, indexScalar));
    };
    context.spend(std::ssize(updates));
    for (Update& update : updates)
      if (update.loop == loop && (loop || update.block == op->getBlock()) &&
          areSameShape(toValues(update.indices), toValues(indices)))
        return update;
    return updates.emplace_back(Update{.loop = loop, .indices = indices, .block = op->getBlock()});
  };
  context.within.kernel.walk([&](mlir::Operation* op) {
    if (!llvm::is_contained(op->getOperands(), reducer.handle))
      return;
    if (auto load = llvm::dyn_cast<tile::LoadOp>(op); load && !load->use_empty())
      updateOf(op, load.getIndices()).loads.push_back(load);
    auto store = llvm::dyn_cast<tile::StoreOp>(op);
    if (store && !updateOf(op, store.getIndices()).loads.empty())
      updateOf(op, store.getIndices()).stores.push_back(store);
    else if (llvm::isa<tile::FillOp>(op))
      std::erase_if(updates, [](const Update& update) { return !update.loop; });
  });
  std::erase_if(updates, [](const Update& update) { return update.stores.empty(); });
  return updates;
}

Reducer reducerOf(Call& call, std::string_view parameter) {
  Buffer* buffer = call.region(parameter).buffer;
  const auto found = call.context.notes.reducers.find(buffer);
  if (found == call.context.notes.reducers.end())
    fail("{} must come from T.alloc_reducer, unlike {}", call.describeArgument(parameter),
         describeBuffer(*buffer));
  return {buffer, found->second};
}

Value finalize(Call& call) {
  Context& context = call.context;
  const Region whole = collectiveOperand(call, "reducer");
  const Reducer reducer = reducerOf(call, "reducer");
  const std::vector<Update> updates = findUpdates(context, *reducer.buffer);

  // The parts must have joined the reducer before anything else uses it.
  llvm::DenseSet<mlir::Operation*> updating, stops;
  for (const Update& update : updates) {
    updating.insert_range(update.loads);
    updating.insert_range(update.stores);
  }
  const auto stopAround = [&](mlir::Operation* op) {
    while (op && stops.insert(op).second)
      op = op->getParentOp();
  };
  stopAround(context.builder.getInsertionBlock()->getParentOp());
  for (mlir::Operation* user : reducer.buffer->handle.getUsers())
    if (!updating.contains(user) && !(llvm::isa<tile::LoadOp>(user) && user->use_empty()))
      stopAround(user);
  for (const Update& update : updates)
    Privatiser(context, reducer, update).run([&](mlir::Operation* op) {
      return llvm::isa<mlir::scf::SCFDialect>(op->getDialect()) && !stops.contains(op);
    });
  if (call.has("dst"))
    copyRegion(context, whole, call.region("dst"));
  return {};
}

Value allocateReducer(Call& call) {
  const Reduction kind = reductionArgument(call);
  call.choice("replication", {"all", "none"}); // Only checked, since tlc chooses the layout itself.
  const Value fragment = call.callWord("alloc_fragment", {{"", call["shape"]}, {"", call["dtype"]}});
  requireUnpacked(call, toRegion(fragment, ""));
  if (kind >= Reduction::And && isFloat(dtypeOf(*fragment.as<Buffer>())))
    fail("a reducer with op='{}' holds integers", call.text("op"));
  call.context.notes.reducers[fragment.as<Buffer>()] = kind;
  return fragment;
}

} // namespace

void addReducers(Library& library) {
  library.addWord("alloc_reducer", "shape dtype op? replication?", allocateReducer);
  library.addWord("finalize_reducer", "reducer dst? ~batch ~annotations", finalize);
  library.addWord("reducer_init", "reducer init?", [](Call& call) {
    const Value start = call.get("init", reducerOf(call, "reducer").identity(call.context));
    return call.callWord("fill", {{"", call["reducer"]}, {"", start}});
  });
  library.addWord("reducer_update", "target value", [](Call& call) {
    if (!isElement(call.region("target")))
      fail("{} is one element of a reducer, as in total[i]", call.describeArgument("target"));
    reducerOf(call, "target").update(call.context, call.region("target"), call["value"]);
    return Value();
  });
}

} // namespace tlc::frontend::tilelang
