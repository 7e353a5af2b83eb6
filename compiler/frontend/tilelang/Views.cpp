// TVM's looser ways to make and to view a buffer.
#include "compiler/frontend/ir/Analysis.h"
#include "compiler/frontend/ir/Arithmetic.h"
#include "compiler/frontend/ir/Program.h"
#include "compiler/frontend/ir/Scalars.h"
#include "compiler/frontend/ir/Types.h"
#include "compiler/frontend/tilelang/TileLang.h"

namespace tlc::frontend::tilelang {
namespace {

using Before = std::function<Value(Call&)>;

Integer bitsOf(llvm::ArrayRef<Value> shape, mlir::Type dtype) {
  Integer bits = isBool(dtype) ? 8 : widthOf(dtype);
  for (const Value size : shape)
    bits = std::min<Integer>(bits * *integerOf(size), INT64_MAX);
  return bits;
}

/// A tensor over another buffer's `data` may use just the start of it: the first rows of a view of the whole.
Value viewStart(Call& call, const Before& before) {
  Context& context = call.context;
  const auto* data = call["data"].as<DataPointer>();
  if (!data || !call.has("dtype") || call.has("strides") || !isStatic(data->buffer->shape))
    return before(call);
  Values shape = toShape(context, call["shape"]);
  if (shape.empty() || !isStatic(shape))
    return before(call);
  const Integer room = bitsOf(data->buffer->shape, dtypeOf(*data->buffer)),
                row = bitsOf(llvm::ArrayRef(shape).drop_front(), toDtype(context, call["dtype"]));
  if (row == 0 || room % row != 0 || room / row <= *integerOf(shape[0]))
    return before(call);
  Values slices;
  for (const Value size : shape)
    slices.push_back(context.make(Slice{0, size}));
  shape[0] = room / row;
  return select(context,
                call.callWord("view", {{"", data->buffer}, {"", context.tuple(shape)}, {"", call["dtype"]}}),
                context.tuple(slices));
}

Value viewWithStrides(Call& call, const Before& before) {
  const Value view = before(call);
  if (call.has("strides") &&
      !areSameShape(toShape(call.context, call["strides"]),
                    toShape(call.context, getAttribute(call.context, view, "strides"))))
    fail("a view is row-major, so it takes no other strides; index the buffer itself, or declare the "
         "parameter as a T.StridedTensor");
  return view;
}

/// TileLang lets a buffer that a setting has turned off have no elements, as long as nothing uses it.
Value newUnlessEmpty(Call& call, const Before& before) {
  const auto* shape = call["shape"].as<Sequence>();
  if (shape && call.context.tileLangFiles.contains(call.context.here.file) &&
      llvm::any_of(shape->items, [](Value size) { return integerOf(size) == 0; }))
    return call.callWritten("helpers", "EmptyBuffer", {call["shape"], call["dtype"]});
  return before(call);
}

/// `T.alloc_buffer` gives a local buffer, or outside the kernels a scratch tensor.
Value newBuffer(Call& call) {
  const Arguments type{{"", call["shape"]}, {"dtype", call.get("dtype", call.context.string("float32"))}};
  if (!call.context.within.launch)
    return call.callWord("alloc_global", type);
  return call.callWord("alloc_local", {type[0], type[1], {"scope", call["scope"]}});
}

} // namespace

void addViews(Library& library) {
  for (const char* path : {"tlc.language.Tensor", "tlc.language.Buffer"})
    library.extend(path, "", viewStart);
  for (const char* path :
       {"tlc.language.alloc_shared", "tlc.language.alloc_fragment", "tlc.language.alloc_local"})
    library.extend(path, "", newUnlessEmpty);
  library.extend("tlc.language.view", "strides?", viewWithStrides);
  library.addWord("allocate alloc_buffer", "shape dtype? scope? ~annotations", newBuffer);
}

} // namespace tlc::frontend::tilelang
