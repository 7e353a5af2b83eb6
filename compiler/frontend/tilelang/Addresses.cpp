// `T.make_tensor` lays a tensor over an address that is known only at run time, as in a table of matrices.
//
// The passes know only tensors that are parameters. So until its kernel ends such a tensor is a stand-in, and
// then each access becomes a call of a line of C. All those calls name one scratch byte, by which the passes
// order them.
#include "compiler/frontend/ir/Arithmetic.h"
#include "compiler/frontend/ir/Program.h"
#include "compiler/frontend/ir/Scalars.h"
#include "compiler/frontend/ir/Types.h"
#include "compiler/frontend/tilelang/TileLang.h"

#include "llvm/Support/SaveAndRestore.h"

namespace tlc::frontend::tilelang {
namespace {

struct AddressedTensor {
  Context& context;
  Evaluator& evaluator;
  Buffer* standIn;
  Value access; ///< An `Access` of `words/addresses.py`.

  /// Rewrites the accesses of the kernel that has just ended. It then waits for the next kernel, since a
  /// tensor that was made outside the kernels serves each of them.
  void operator()() const {
    for (mlir::Operation* user : llvm::to_vector(standIn->handle.getUsers())) {
      if (!llvm::isa<tile::LoadOp, tile::StoreOp>(user))
        context.reject(user, "what T.make_tensor gives can only be loaded, stored and copied");
      if (llvm::isa<tile::StoreOp>(user) || !user->use_empty())
        replace(user);
      user->erase();
    }
    context.notes.finishers.emplace_back(*this);
  }

  void replace(mlir::Operation* user) const {
    const auto line = user->getLoc()->findInstanceOf<mlir::FileLineColLoc>();
    const llvm::SaveAndRestore place(context.here);
    if (line &&
        line.getFilename() == context.sources.getMemoryBuffer(context.here.file)->getBufferIdentifier())
      context.here = {context.here.file, static_cast<int>(line.getLine()),
                      static_cast<int>(line.getColumn())};
    context.builder.setInsertionPoint(user);
    const Value indices = context.tuple(indicesOf(user));
    if (auto store = llvm::dyn_cast<tile::StoreOp>(user))
      evaluator.invoke(evaluator.memberOf(access, "store"),
                       {{"", indices}, {"", Scalar{store.getValue(), dtypeOf(*standIn)}}});
    else
      user->getResult(0).replaceAllUsesWith(
          evaluator.invoke(evaluator.memberOf(access, "load"), {{"", indices}}).as<Scalar>()->value);
  }
};

Value makeTensor(Call& call) {
  Context& context = call.context;
  const Value dtype = call.get("dtype", context.string("float32"));
  if (const auto* data = call["ptr"].as<DataPointer>(); data && !data->element)
    return call.callWord("Tensor",
                         {{"", call["shape"]}, {"", dtype}, {"", call["ptr"]}, {"", call["strides"]}});
  const Value address = toSize(context, call["ptr"], call.describeArgument("ptr"));
  const Values shape = toShape(context, call["shape"]);
  const mlir::Type type = toDtype(context, dtype);
  if (tile::isPacked(type) || isBool(type))
    fail("{} cannot make a tensor of {}; make one of uint8", call.name(), typeName(type));
  if (call.has("strides") && toShape(context, call["strides"]).size() != shape.size())
    fail("the shape {} needs {} strides", describeShape(shape), shape.size());
  context.remark(
      "a tensor at a run-time address moves one element at a time; as a parameter, or a part of one, it "
      "could use vectors and TMA");

  const mlir::OpBuilder::InsertionGuard place(context.builder);
  context.leaveKernel();
  Buffer*& order = context.notes.addressOrder;
  if (!order)
    order =
        declareTensor(context, tile::TensorKind::Scratch, {{1}, std::nullopt, context.builder.getI8Type()});
  auto view = context.create<tile::ViewOp>(bufferType(shape, type, tile::Space::Global), order->handle,
                                           mlir::ValueRange());
  Buffer* standIn = context.make(Buffer{.handle = view, .shape = shape, .isMovedByElements = true});
  context.notes.finishers.emplace_back(
      AddressedTensor{context, call.evaluator, standIn,
                      call.callWritten("addresses", "Access",
                                       {address, context.tuple(shape), context.string(typeName(type)),
                                        call["strides"], order})});
  return standIn;
}

} // namespace

void addAddresses(Library& library) {
  library.add(Library::kLanguage, "make_tensor make_tensor_from_addr Tensor.from_ptr",
              "ptr shape dtype? strides?", makeTensor);
}

} // namespace tlc::frontend::tilelang
