// The adjoints of products, reductions, scans and users' rules. A copy is taken as the loop that it means.
#include "passes/gradient/Adjoints.h"
#include "passes/support/Windows.h"
#include "passes/transfer/ExpandCopies.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace tlc::gradient {
namespace {

/// A cotangent needs more range and precision than 8 bits have.
Type operandTypeOf(tile::GemmOp gemm) {
  const Type a = Place(gemm.getA()).elementType(), b = Place(gemm.getB()).elementType();
  if (a.isF64() || b.isF64())
    return Float64Type::get(gemm.getContext());
  if (a.isF32() || b.isF32() || (a.isF16() && b.isBF16()) || (a.isBF16() && b.isF16()))
    return Float32Type::get(gemm.getContext());
  return a.isF16() || b.isF16() ? Type(Float16Type::get(gemm.getContext()))
                                : BFloat16Type::get(gemm.getContext());
}

struct Matrix {
  Value buffer;
  bool isTransposed = false;

  Matrix transposed() const { return {buffer, !isTransposed}; }
};

class TileRules {
public:
  TileRules(Operation* statement, Adjoints& adjoints) : builder_(builderAt(statement)), adjoints_(adjoints) {}

  void adjoin(tile::GemmOp gemm) {
    const Type type = operandTypeOf(gemm);
    const Matrix c{adjoints_.copy(builder_, gemm.getC(), type)};
    if (matchPattern(gemm.getAccumulate(), m_Zero())) {
      adjoints_.clear(builder_, gemm.getC());
    } else if (!matchPattern(gemm.getAccumulate(), m_One())) {
      when(builder_, arith::XOrIOp::create(builder_, gemm.getAccumulate(), boolean(builder_, true)), [&] {
        const Value adjoint = adjoints_.of(builder_, gemm.getC());
        tile::FillOp::create(builder_, adjoint, zeroOf(builder_, Place(adjoint).elementType()));
      });
    }
    const Matrix a{gemm.getA(), gemm.getTransposeA()}, b{gemm.getB(), gemm.getTransposeB()};
    if (adjoints_.has(a.buffer))
      addProduct(gemm, a, c, converted(b, type).transposed());
    if (adjoints_.has(b.buffer))
      addProduct(gemm, b, converted(a, type).transposed(), c);
  }

  void adjoin(tile::ReduceOp reduce) {
    const Value source = reduce.getSource(), destination = reduce.getDestination();
    const Type type = adjointTypeOf(Place(destination).elementType());
    const Value cotangent = adjoints_.copy(builder_, destination, type);
    const auto kept = [&](ValueRange at) {
      Values indices(at);
      indices.erase(indices.begin() + reduce.getDimension());
      return indices;
    };
    const bool takesSizes =
        reduce.getKind() == tile::Reduction::AbsSum || reduce.getKind() == tile::Reduction::AbsMax;
    const auto withSign = [&](Value term, ValueRange at) {
      return takesSizes ? timesSign(term, loadAs(builder_, type, source, at)) : term;
    };
    if (reduce.getKind() == tile::Reduction::Sum || reduce.getKind() == tile::Reduction::AbsSum) {
      if (!reduce.getAccumulate())
        adjoints_.clear(builder_, destination);
      return adjoints_.add(builder_, source, [&](ValueRange at) {
        return withSign(loadAs(builder_, type, cotangent, kept(at)), at);
      });
    }

    // Elements that equal the extreme share its cotangent evenly.
    const Place place(destination);
    const Value extreme = allocateFragment(builder_, place.shape(), place.elementType(), place.name());
    if (reduce.getAccumulate())
      tile::CopyOp::create(builder_, destination, extreme);
    cast<tile::ReduceOp>(builder_.clone(*reduce)).getDestinationMutable().assign(extreme);
    const Value hits = compute(Place(source).shape(), type, [&](ValueRange at) {
      Value element = loadAs(builder_, place.elementType(), source, at);
      element = takesSizes ? math::AbsFOp::create(builder_, element) : element;
      return oneIfEqual(element, loadAs(builder_, place.elementType(), extreme, kept(at)), type);
    });
    const Value counts = reduceAway(builder_, tile::Reduction::Sum, hits, reduce.getDimension());
    const auto oldHit = [&](ValueRange at) {
      return reduce.getAccumulate() ? oneIfEqual(loadAs(builder_, type, destination, at),
                                                 loadAs(builder_, type, extreme, at), type)
                                    : zeroOf(builder_, type);
    };
    const Value shares = compute(place.shape(), type, [&](ValueRange at) -> Value {
      const Value count = arith::AddFOp::create(builder_, loadAs(builder_, type, counts, at), oldHit(at));
      return arith::DivFOp::create(builder_, loadAs(builder_, type, cotangent, at), count);
    });
    adjoints_.clear(builder_, destination);
    if (reduce.getAccumulate())
      adjoints_.add(builder_, destination,
                    [&](ValueRange at) { return where(oldHit(at), loadAs(builder_, type, shares, at)); });
    adjoints_.add(builder_, source, [&](ValueRange at) {
      const Value hit = loadAs(builder_, type, hits, at);
      return withSign(where(hit, loadAs(builder_, type, shares, kept(at))), at);
    });
  }

  void adjoin(tile::ClusterReduceOp reduce) {
    const Value buffer = reduce.getBuffer();
    const Place place(buffer);
    const Type type = adjointTypeOf(place.elementType());
    const auto summed = [&](Value parts) {
      tile::ClusterReduceOp::create(builder_, tile::Reduction::Sum, parts);
      return parts;
    };
    const Value cotangent = summed(adjoints_.copy(builder_, buffer, type));
    adjoints_.clear(builder_, buffer);
    if (reduce.getKind() == tile::Reduction::Sum)
      return adjoints_.add(builder_, buffer, cotangent);
    // Floats can otherwise only take their maximum or minimum, whose cotangent the blocks that hold it share.
    const Value extreme =
        compute(place.shape(), type, [&](ValueRange at) { return loadAs(builder_, type, buffer, at); });
    tile::ClusterReduceOp::create(builder_, reduce.getKind(), extreme);
    const auto hit = [&](ValueRange at) {
      return oneIfEqual(loadAs(builder_, type, buffer, at), loadAs(builder_, type, extreme, at), type);
    };
    const Value counts = summed(compute(place.shape(), type, hit));
    adjoints_.add(builder_, buffer, [&](ValueRange at) {
      const Value share = arith::DivFOp::create(builder_, loadAs(builder_, type, cotangent, at),
                                                loadAs(builder_, type, counts, at));
      return where(hit(at), share);
    });
  }

  void adjoin(tile::ScanOp scan) {
    const Value sums = adjoints_.copy(builder_, scan.getDestination(),
                                      adjointTypeOf(Place(scan.getDestination()).elementType()));
    tile::ScanOp::create(builder_, sums, sums, scan.getDimension(), !scan.getReverse());
    adjoints_.clear(builder_, scan.getDestination());
    adjoints_.add(builder_, scan.getSource(), sums);
  }

  void adjoin(tile::CustomGradientOp rule) {
    const Value cotangent =
        adjoints_.copy(builder_, rule.getValue(), adjointTypeOf(Place(rule.getValue()).elementType()));
    adjoints_.clear(builder_, rule.getValue());
    for (auto [input, gradient] : llvm::zip_equal(rule.getInputs(), applyRule(builder_, rule, cotangent)))
      if (isa<tile::BufferType>(input.getType()))
        adjoints_.add(builder_, input, gradient);
  }

private:
  Value compute(ArrayRef<int64_t> shape, Type type, function_ref<Value(ValueRange)> element) {
    const Value fragment = allocateFragment(builder_, shape, type, "shares");
    forEach(builder_, shape, [&](ValueRange at) { storeFrom(builder_, type, element(at), fragment, at); });
    return fragment;
  }

  Value oneIfEqual(Value first, Value second, Type type) {
    return arith::UIToFPOp::create(builder_, type,
                                   arith::CmpFOp::create(builder_, arith::CmpFPredicate::OEQ, first, second));
  }

  Value where(Value flag, Value value) {
    const Value zero = zeroOf(builder_, value.getType());
    return arith::SelectOp::create(
        builder_, arith::CmpFOp::create(builder_, arith::CmpFPredicate::ONE, flag, zero), value, zero);
  }

  Value timesSign(Value value, Value of) {
    const Value isNegative =
        arith::CmpFOp::create(builder_, arith::CmpFPredicate::OLT, of, zeroOf(builder_, of.getType()));
    return where(
        of, arith::SelectOp::create(builder_, isNegative, arith::NegFOp::create(builder_, value), value));
  }

  Matrix converted(const Matrix& matrix, Type type) {
    const Place place(matrix.buffer);
    if (place.elementType() == type)
      return matrix;
    const Value wider =
        allocate(builder_, tile::Space::Fragment, place.shape(), type, place.name() + "_wide");
    tile::CopyOp::create(builder_, matrix.buffer, wider);
    return {wider, matrix.isTransposed};
  }

  /// Where the operand is part of a tile that is loaded whole, the tensor's own part can take its gradient.
  /// That saves joining tiles of different layouts.
  Value sourceOf(Value operand) {
    const Place part(operand);
    if (part.isEntire() || part.isView)
      return operand;
    Operation* writer = &*builder_.getInsertionPoint();
    while (writer && !writesOf(writer).contains(part.root))
      writer = writer->getPrevNode();
    auto load = dyn_cast_if_present<tile::CopyOp>(writer);
    if (!load || load.getDestination() != part.root || killsOf(load).empty() || !isGlobal(load.getSource()) ||
        Place(load.getSource()).windows() || !adjoints_.has(load.getSource()))
      return operand;
    const Place source(load.getSource());
    const auto dimensions =
        llvm::map_to_vector(part.dimensions, [&](int64_t dimension) { return source.dimensions[dimension]; });
    return tile::SliceOp::create(builder_, source.whole, source.indicesOf(builder_, part.offsets), dimensions,
                                 part.shape());
  }

  void addProduct(tile::GemmOp original, Matrix result, Matrix left, Matrix right) {
    result.buffer = sourceOf(result.buffer);
    if (result.isTransposed)
      std::tie(left, right) = std::pair(right.transposed(), left.transposed());
    const Place adjoint(adjoints_.of(builder_, result.buffer));
    const bool isDirect = adjoint.space() == tile::Space::Fragment && adjoint.buffer == adjoint.root;
    const Value sum =
        isDirect ? adjoint.root
                 : allocateFragment(builder_, adjoint.shape(), adjoint.elementType(), adjoint.name());
    auto gemm = tile::GemmOp::create(builder_, left.buffer, right.buffer, sum,
                                     boolean(builder_, isDirect && !adjoints_.isZero(result.buffer)),
                                     left.isTransposed, right.isTransposed, tile::WarpPolicy::Square);
    gemm.setTf32(original.getTf32());
    isDirect ? adjoints_.setWritten(result.buffer) : adjoints_.add(builder_, result.buffer, sum);
  }

  Builder builder_;
  Adjoints& adjoints_;
};

} // namespace

void adjoinTileStatement(Operation* statement, Adjoints& adjoints) {
  if (auto loop = dyn_cast<tile::ParallelOp>(statement))
    return adjoinLoop(loop, adjoints);
  Builder builder = builderAt(statement);
  TileRules rules(statement, adjoints);
  if (statement->hasAttr(kSteadyAttribute) ||
      (isa<tile::FillOp>(statement) && !isGlobal(statement->getOperand(0)))) {
    adjoints.clear(builder, tile::accessesWithin(statement).back().buffer);
  } else if (isa<tile::CopyOp, tile::FillOp>(statement)) {
    Operation* before = statement->getPrevNode();
    expandIntoLoop(statement);
    auto loop = cast<tile::ParallelOp>(before->getNextNode());
    loop.walk(loadFromImage);
    for (scf::IfOp bounded : loop.getOps<scf::IfOp>()) // In a flat loop, only the access is guarded.
      while (isMemoryEffectFree(&bounded.thenBlock()->front()))
        bounded.thenBlock()->front().moveBefore(bounded);
    loop.walk([&](Operation* op) { // It is arithmetic on one loaded element.
      if (op->getNumResults() == 1 &&
          (isa<tile::LoadOp>(op) ? adjoints.activity.isActive(op->getOperand(0))
                                 : llvm::any_of(op->getOperands(), [&](Value operand) {
                                     return adjoints.activity.isActive(operand);
                                   })))
        adjoints.activity.add(op->getResult(0));
    });
    return adjoinLoop(loop, adjoints);
  } else {
    llvm::TypeSwitch<Operation*>(statement)
        .Case<tile::GemmOp, tile::ReduceOp, tile::ClusterReduceOp, tile::ScanOp, tile::CustomGradientOp>(
            [&](auto op) { rules.adjoin(op); })
        .Default([](Operation* op) {
          refuse(op->getLoc(), "this " + op->getName().stripDialect() +
                                   " has no gradient; put it in a helper with T.custom_gradient");
        });
  }
  statement->erase();
}

} // namespace tlc::gradient
