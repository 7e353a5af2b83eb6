// Reads a program's signature and launches out of its IR.
#include "compiler/emit/Emit.h"
#include "compiler/emit/HostExpressions.h"
#include "compiler/emit/Names.h"
#include "dialects/simt/Simt.h"

using namespace mlir;

namespace tlc::emit {
namespace {

LogicalResult describeEach(HostExpressions& host, ValueRange values, const Twine& purpose,
                           std::vector<Expression>& expressions) {
  for (const Value value : values) {
    FailureOr<Expression> expression = host.describe(value, purpose);
    if (failed(expression))
      return failure();
    expressions.push_back(std::move(*expression));
  }
  return success();
}

Parameter describeScalar(tile::ScalarOp scalar) {
  Type type = scalar.getType();
  if (scalar.getIsUnsigned() && type.isInteger() && !type.isInteger(1))
    type = IntegerType::get(type.getContext(), type.getIntOrFloatBitWidth(), IntegerType::Unsigned);
  return {.name = scalar.getName().str(), .kind = Parameter::Kind::Scalar, .dtype = tile::dtypeName(type)};
}

Parameter::Kind parameterKind(tile::TensorKind kind) {
  switch (kind) {
  case tile::TensorKind::Argument: return Parameter::Kind::Tensor;
  case tile::TensorKind::Output: return Parameter::Kind::Output;
  case tile::TensorKind::Scratch: return Parameter::Kind::Scratch;
  }
  llvm_unreachable("unknown kind of tensor");
}

FailureOr<Parameter> describeTensor(HostExpressions& host, tile::TensorOp tensor) {
  Parameter parameter{.name = tensor.getName().str(),
                      .kind = parameterKind(tensor.getKind()),
                      .dtype = tile::dtypeName(tensor.getType().getElementType()),
                      .read = tensor.getRead(),
                      .written = tensor.getWritten()};
  if (failed(describeEach(host, tensor.getSizes(), "the shape of '" + parameter.name + "'", parameter.shape)))
    return failure();
  if (tensor.getDeclaresStrides() &&
      failed(
          describeEach(host, tensor.getStrides(), "a stride of '" + parameter.name + "'", parameter.strides)))
    return failure();
  return parameter;
}

FailureOr<KernelArgument> describeTensorMap(HostExpressions& host, simt::TensorMapOp map) {
  const StringRef tensor = map.getTensor().getDefiningOp<tile::TensorOp>().getName();
  TensorMapArgument argument{.parameter = host.parameterIndex(tensor),
                             .elementBytes = static_cast<int>(map.getElementBytes()),
                             .box = {map.getBox().begin(), map.getBox().end()},
                             .swizzleBytes = static_cast<int>(map.getSwizzleBytes())};
  for (ArrayRef<int64_t> rest = map.getWindows().value_or(ArrayRef<int64_t>()); !rest.empty();
       rest = rest.drop_front(3))
    argument.pixels.push_back(
        {static_cast<int>(rest[0]), static_cast<int>(rest[1]), static_cast<int>(rest[2])});
  if (failed(describeEach(host, map.getSizes(), "the shape of '" + tensor + "'", argument.sizes)) ||
      failed(describeEach(host, map.getStrides(), "a stride of '" + tensor + "'", argument.strides)))
    return failure();
  return KernelArgument(std::move(argument));
}

FailureOr<KernelArgument> describeArgument(HostExpressions& host, Value input) {
  if (auto tensor = input.getDefiningOp<tile::TensorOp>())
    return KernelArgument(PointerArgument{host.parameterIndex(tensor.getName())});
  if (auto scalar = input.getDefiningOp<tile::ScalarOp>())
    return KernelArgument(ScalarArgument{host.parameterIndex(scalar.getName())});
  if (auto map = input.getDefiningOp<simt::TensorMapOp>())
    return describeTensorMap(host, map);
  if (!input.getType().isIndex())
    return emitError(input.getLoc()) << "a value that the host computes for a kernel must be an index";
  FailureOr<Expression> value = host.describe(input, "a kernel");
  if (failed(value))
    return failure();
  return KernelArgument(IntegerArgument{std::move(*value)});
}

SharedBuffer describeSharedBuffer(ArrayAttr fields) {
  return {.name = cast<StringAttr>(fields[0]).str(),
          .offset = static_cast<int>(cast<IntegerAttr>(fields[1]).getInt()),
          .bytes = static_cast<int>(cast<IntegerAttr>(fields[2]).getInt())};
}

FailureOr<Launch> describeLaunch(HostExpressions& host, simt::KernelOp kernel, const std::string& entry) {
  FailureOr<Expression> blocks = host.describe(kernel.getBlocks(), "the grid");
  if (failed(blocks))
    return failure();
  Launch launch{.entry = entry,
                .blocks = std::move(*blocks),
                .persistent = kernel.getPersistent(),
                .startsEarly = startsEarly(kernel),
                .threads = static_cast<int>(kernel.getThreads()),
                .sharedBytes = static_cast<int>(kernel.getSharedBytes()),
                .cluster = static_cast<int>(kernel.getCluster())};
  for (const Value input : kernel.getInputs()) {
    FailureOr<KernelArgument> argument = describeArgument(host, input);
    if (failed(argument))
      return failure();
    launch.arguments.push_back(std::move(*argument));
  }
  for (const ArrayAttr buffer : kernel.getSharedBuffers().getAsRange<ArrayAttr>())
    launch.sharedBuffers.push_back(describeSharedBuffer(buffer));
  return launch;
}

} // namespace

FailureOr<Signature> describeSignature(tile::ProgramOp program) {
  HostExpressions host(program);
  Signature signature{.name = program.getName().str()};
  for (Operation& op : program.getBodyRegion().front()) {
    if (auto size = dyn_cast<tile::SizeOp>(op)) {
      signature.sizes.push_back(size.getName().str());
    } else if (auto scalar = dyn_cast<tile::ScalarOp>(op)) {
      signature.parameters.push_back(describeScalar(scalar));
    } else if (auto tensor = dyn_cast<tile::TensorOp>(op)) {
      FailureOr<Parameter> parameter = describeTensor(host, tensor);
      if (failed(parameter))
        return failure();
      signature.parameters.push_back(std::move(*parameter));
    }
  }
  for (const StringRef name : program.getReturns().getAsValueRange<StringAttr>())
    signature.results.push_back(host.parameterIndex(name));
  return signature;
}

std::vector<Check> describeChecks(tile::ProgramOp program, function_ref<SourceLocation(Location)> locate) {
  HostExpressions host(program);
  std::vector<Check> checks;
  for (tile::AssertOp check : llvm::make_early_inc_range(program.getOps<tile::AssertOp>())) {
    if (host.canCompute(check.getCondition())) {
      checks.push_back({*host.describe(check.getCondition(), "an assertion"), check.getMessage().str(),
                        locate(check.getLoc())});
      continue;
    }
    ImplicitLocOpBuilder builder(check.getLoc(), check);
    Block* body =
        tile::KernelOp::create(builder, arith::ConstantIndexOp::create(builder, 1).getResult(), 1).getBody();
    check->moveBefore(body, body->end());
  }
  return checks;
}

FailureOr<std::vector<Launch>> describeLaunches(tile::ProgramOp program) {
  HostExpressions host(program);
  const std::vector<std::string> entries = entryNames(program);
  std::vector<Launch> launches;
  for (auto [kernel, entry] : llvm::zip(program.getOps<simt::KernelOp>(), entries)) {
    FailureOr<Launch> launch = describeLaunch(host, kernel, entry);
    if (failed(launch))
      return failure();
    launches.push_back(std::move(*launch));
  }
  return launches;
}

bool startsEarly(Operation* kernel) {
  return kernel->walk([](simt::AwaitPreviousLaunchOp) { return WalkResult::interrupt(); }).wasInterrupted();
}

} // namespace tlc::emit
