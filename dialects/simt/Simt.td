// The simt dialect: what one thread does, one op for each hardware primitive.
include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/OpBase.td"
include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Simt_Dialect : Dialect {
  let name = "simt";
  let summary = "What one thread does";
  let description = [{
    Scalars and control flow stay in `arith`, `math` and `scf`. Shared memory is addressed by byte offsets from the
    start of the block's allocation, which is aligned to 1024 bytes. Offsets and subscripts are `index` (64 bits),
    or `i32` where their range is known.

    Most ops print as a call of the device template that has their name: attributes become template arguments, in
    order, and operands become arguments.
  }];
  let cppNamespace = "::tlc::simt";
  let useDefaultTypePrinterParser = 1;
}

def Simt_Pointer : TypeDef<Simt_Dialect, "Pointer"> {
  let mnemonic = "ptr";
  let summary = "an address in a global tensor, in an array of registers, or for C in shared memory";
  let description = "Unsigned elements are spelt `ui8`; their values are signless.";
  let parameters = (ins "mlir::Type":$elementType);
  let assemblyFormat = "`<` $elementType `>`";
}

def Simt_TensorMap : TypeDef<Simt_Dialect, "TensorMap"> {
  let mnemonic = "tensor_map";
  let summary = "a TMA descriptor";
}

def Simt_Integer : AnyTypeOf<[Index, I32]>;
def Simt_Scalar : AnyTypeOf<[Index, AnySignlessInteger, AnyFloat]>;

def Simt_TemplateCall : OpInterface<"TemplateCall"> {
  let cppNamespace = "::tlc::simt";
  let description = "An op that prints as a call of the device template with its name.";
  let methods = [
    InterfaceMethod<"Integers, booleans, types, and strings that name a constant of the templates.",
                    "llvm::SmallVector<mlir::Attribute>", "getTemplateArguments">,
    InterfaceMethod<"Whether the call's first argument is its source line.", "bool", "carriesLine">
  ];
}

class Simt_Op<string mnemonic, list<Trait> traits = []> : Op<Simt_Dialect, mnemonic, traits>;

class Simt_Call<string mnemonic, string text, dag attributes, dag operands, dag outputs = (outs), bit line = 1,
                list<Trait> traits = []>
    : Simt_Op<mnemonic, !listconcat([Simt_TemplateCall], traits)> {
  defvar names = !foreach(i, !range(!size(attributes)), !getdagname(attributes, i));
  let summary = text;
  let arguments = !con(attributes, operands);
  let results = outputs;
  let assemblyFormat =
      !if(!empty(names), "", "`<` " # !interleave(!foreach(name, names, "$" # name), " `,` ") # " `>` ") #
      !if(!empty(operands), "attr-dict", "operands attr-dict `:` type(operands)") #
      !if(!empty(outputs), "", " `->` type(results)");
  let extraClassDeclaration =
      "bool carriesLine() { return " # !if(line, "true", "false") # "; }\n" #
      "llvm::SmallVector<mlir::Attribute> getTemplateArguments() { return {" #
      !interleave(!foreach(name, names, "getProperties()." # name), ", ") # "}; }";
}

// Kernels. These three ops stand in a `tile.program`, whose parameters they refer to.

def Simt_KernelOp : Simt_Op<"kernel", [IsolatedFromAbove, NoTerminator, SingleBlock]> {
  let summary = "A device function and its launch";
  let description = [{
    The body has an argument for each of `inputs`: a `!simt.ptr` for a `tile.tensor`, and otherwise one of the
    input's own type, be it a `tile.scalar`, an `index` computed on the host or a `simt.tensor_map`.
    `resident_blocks` of them must fit on a multiprocessor. `shared_buffers` holds a name, an offset and a size in
    bytes for each buffer. Each `cluster` of consecutive blocks runs together; if it is `emulated`, only the simulator
    needs to see to that.
  }];
  let arguments = (ins StrAttr:$name, Index:$blocks, Variadic<AnyType>:$inputs, I64Attr:$threads,
                       I64Attr:$shared_bytes, I64Attr:$resident_blocks, UnitAttr:$persistent,
                       ArrayAttr:$shared_buffers, DefaultValuedAttr<I64Attr, "1">:$cluster, UnitAttr:$emulated,
                       UnitAttr:$starts_late);
  let regions = (region SizedRegion<1>:$bodyRegion);
  let assemblyFormat = [{
    $name `blocks` $blocks (`inputs` `(` $inputs^ `:` type($inputs) `)`)? attr-dict-with-keyword $bodyRegion
  }];
  let hasVerifier = 1;
}

def Simt_TensorMapOp : Simt_Op<"tensor_map", [Pure, AttrSizedOperandSegments]> {
  let summary = "Has the host encode a TMA descriptor";
  let description = [{
    Lists run from the innermost dimension outwards. `strides` are in elements and leave out the innermost.

    With `windows` it is of the im2col kind, and the box is so many channels by so many pixels. For each dimension
    between the first and the last, that list has the two corners of the pixels' bounds and the step between them.
  }];
  let arguments = (ins AnyType:$tensor, Variadic<Index>:$sizes, Variadic<Index>:$strides, DenseI64ArrayAttr:$box,
                       I64Attr:$element_bytes, I64Attr:$swizzle_bytes, OptionalAttr<DenseI64ArrayAttr>:$windows);
  let results = (outs Simt_TensorMap:$result);
  let assemblyFormat = "$tensor `[` $sizes `]` `strides` `[` $strides `]` `box` $box attr-dict `:` type($tensor)";
  let hasVerifier = 1;
}

// Registers and addresses.

def Simt_RegistersOp : Simt_Op<"registers"> {
  let summary = "An uninitialised array, which stays in registers while its subscripts are constants";
  let arguments = (ins StrAttr:$name, I64Attr:$count);
  let results = (outs Res<Simt_Pointer, "", [MemAlloc]>:$result);
  let assemblyFormat = "$name `[` $count `]` attr-dict `:` qualified(type($result))";
}

def Simt_AtOp : Simt_Op<"at", [Pure, AllTypesMatch<["base", "result"]>]> {
  let summary = "The address of an element";
  let arguments = (ins Simt_Pointer:$base, Simt_Integer:$index);
  let results = (outs Simt_Pointer:$result);
  let assemblyFormat = "$base `[` $index `:` type($index) `]` attr-dict `:` qualified(type($result))";
}

def Simt_CastOp : Simt_Op<"cast", [Pure]> {
  let summary = "The same address with another element type";
  let arguments = (ins Simt_Pointer:$source);
  let results = (outs Simt_Pointer:$result);
  let assemblyFormat = "$source attr-dict `:` qualified(type($source)) `to` qualified(type($result))";
}

def Simt_GetOp : Simt_Op<"get"> {
  let summary = "Reads a register";
  let arguments = (ins Arg<Simt_Pointer, "", [MemRead]>:$array, Simt_Integer:$index);
  let results = (outs Simt_Scalar:$result);
  let assemblyFormat = [{
    $array `[` $index `:` type($index) `]` attr-dict `:` qualified(type($array)) `->` type($result)
  }];
  let hasVerifier = 1;
}

def Simt_SetOp : Simt_Op<"set"> {
  let summary = "Writes a register";
  let arguments = (ins Arg<Simt_Pointer, "", [MemWrite]>:$array, Simt_Integer:$index, Simt_Scalar:$value);
  let assemblyFormat = [{
    $array `[` $index `:` type($index) `]` `=` $value attr-dict `:` qualified(type($array)) `,` type($value)
  }];
  let hasVerifier = 1;
}

// Threads.

def Simt_ThreadIdOp : Simt_Call<"thread_id", "The thread's index in its block", (ins), (ins),
    (outs I32:$result), 0, [Pure]>;
def Simt_BlockIdOp : Simt_Call<"block_id", "The block's index in the grid", (ins), (ins),
    (outs I32:$result), 0, [Pure]>;
def Simt_BlockCountOp : Simt_Call<"block_count", "The size of the grid", (ins), (ins),
    (outs I32:$result), 0, [Pure]>;
def Simt_UniformOp : Simt_Call<"uniform", "Lane 0's value, which tells the assembler that a full wave agrees on it",
    (ins), (ins I32:$value), (outs I32:$result), 0>;
def Simt_ShuffleXorOp : Simt_Call<"shuffle_xor", "The value of lane `lane ^ mask`; a full wave takes part",
    (ins I64Attr:$mask), (ins Simt_Scalar:$value), (outs Simt_Scalar:$result), 1,
    [AllTypesMatch<["value", "result"]>]>;
def Simt_ShuffleOp : Simt_Call<"shuffle", "shfl.sync; `kind` counts idx, up, down and bfly", (ins I64Attr:$kind, I64Attr:$width),
    (ins Simt_Scalar:$value, I32:$lane, I32:$mask), (outs Simt_Scalar:$result), 1, [AllTypesMatch<["value", "result"]>]>;
def Simt_BallotOp : Simt_Call<"ballot", "vote.sync.ballot", (ins), (ins I1:$value, I32:$mask), (outs I64:$result)>;
def Simt_MatchAnyOp : Simt_Call<"match_any", "match.any.sync", (ins), (ins Simt_Scalar:$value, I32:$mask), (outs I64:$result)>;
def Simt_ReleaseRegistersOp : Simt_Call<"release_registers", "setmaxnreg.dec", (ins I64Attr:$count), (ins)>;
def Simt_ClaimRegistersOp : Simt_Call<"claim_registers", "setmaxnreg.inc", (ins I64Attr:$count), (ins)>;

// Division of a natural number below 2^31 by one that is known at launch. `inverse` is 2^62 / divisor + 1.

def Simt_OpaqueOp : Simt_Call<"opaque", "The same integer, of which the vendor's optimiser then knows nothing", (ins),
    (ins Simt_Scalar:$value), (outs Simt_Scalar:$result), 0, [Pure, AllTypesMatch<["value", "result"]>]>;
def Simt_UnfusedOp : Simt_Call<"unfused", "The same integer, whose instruction the assembler joins with no later one", (ins),
    (ins I32:$value), (outs I32:$result), 0, [Pure]>;
def Simt_QuotientOp : Simt_Call<"quotient", "Divides by multiplying", (ins),
    (ins Simt_Integer:$dividend, Simt_Integer:$inverse), (outs I32:$result), 0, [Pure]>;
def Simt_RemainderOp : Simt_Call<"remainder", "What a quotient leaves", (ins),
    (ins Simt_Integer:$dividend, Simt_Integer:$divisor, I32:$quotient), (outs I32:$result), 0, [Pure]>;

// Two `f16` or `bf16` in one word, the first in its low half. Each half rounds as it would alone.

def Simt_JoinPairOp : Simt_Call<"join_pair", "The word that holds two 16-bit floats", (ins),
    (ins AnyFloat:$low, AnyFloat:$high), (outs I32:$result), 0, [Pure]>;
def Simt_HalfOfOp : Simt_Call<"half_of", "The first or the second float of a pair",
    (ins TypeAttr:$element, I64Attr:$index), (ins I32:$pair), (outs AnyFloat:$result), 0, [Pure]>;
class Simt_PairArithmetic<string mnemonic, string text>
    : Simt_Call<mnemonic, text, (ins TypeAttr:$element), (ins I32:$lhs, I32:$rhs), (outs I32:$result), 0, [Pure]>;
def Simt_AddPairsOp : Simt_PairArithmetic<"add_pairs", "add.rn.f16x2, or its `bf16` form">;
def Simt_SubtractPairsOp : Simt_PairArithmetic<"subtract_pairs", "sub.rn.f16x2, or its `bf16` form">;
def Simt_MultiplyPairsOp : Simt_PairArithmetic<"multiply_pairs", "mul.rn.f16x2, or its `bf16` form">;

// Ordinary memory accesses. A vector is `count` elements, 2 to 16 bytes in all, aligned to its size.

def Simt_LoadGlobalOp : Simt_Call<"load_global", "Reads one element", (ins),
    (ins Arg<Simt_Pointer, "", [MemRead]>:$address), (outs Simt_Scalar:$result)>;
def Simt_StoreGlobalOp : Simt_Call<"store_global", "Writes one element", (ins),
    (ins Simt_Pointer:$address, Simt_Scalar:$value)>;
def Simt_LoadSharedOp : Simt_Call<"load_shared", "Reads one element", (ins TypeAttr:$element),
    (ins Simt_Integer:$offset), (outs Simt_Scalar:$result)>;
def Simt_StoreSharedOp : Simt_Call<"store_shared", "Writes one element", (ins TypeAttr:$element),
    (ins Simt_Integer:$offset, Simt_Scalar:$value)>;
def Simt_LoadGlobalVectorOp : Simt_Call<"load_global_vector", "Reads a vector into registers",
    (ins I64Attr:$count), (ins Simt_Pointer:$registers, Simt_Pointer:$address)>;
def Simt_StoreGlobalVectorOp : Simt_Call<"store_global_vector", "Writes a vector from registers",
    (ins I64Attr:$count), (ins Simt_Pointer:$address, Simt_Pointer:$registers)>;
def Simt_LoadSharedVectorOp : Simt_Call<"load_shared_vector", "Reads a vector into registers",
    (ins I64Attr:$count), (ins Simt_Pointer:$registers, Simt_Integer:$offset)>;
def Simt_StoreSharedVectorOp : Simt_Call<"store_shared_vector", "Writes a vector from registers",
    (ins I64Attr:$count), (ins Simt_Integer:$offset, Simt_Pointer:$registers)>;

def Simt_UnpackOp : Simt_Call<"unpack", "Decodes `count` packed integers from bytes into `i8`, `f16`, `bf16` or `f32` registers",
    (ins I64Attr:$bits, BoolAttr:$is_signed, I64Attr:$count), (ins Simt_Pointer:$elements, Simt_Pointer:$bytes),
    (outs), 0>;
def Simt_UnpackFloat4Op : Simt_Call<"unpack_float4", "Decodes `count` `float4_e2m1fn` from bytes into `f16`, `bf16` or `f32` registers",
    (ins I64Attr:$count), (ins Simt_Pointer:$elements, Simt_Pointer:$bytes), (outs), 0>;
def Simt_PackOp : Simt_Call<"pack", "Packs the low bits of `count` `i8` registers into bytes",
    (ins I64Attr:$bits, I64Attr:$count), (ins Simt_Pointer:$bytes, Simt_Pointer:$elements), (outs), 0>;

// `kind` and `order` are those of `tile.atomic`, and only a cas has `expected`. Both give the old value.
def Simt_AtomicGlobalOp : Simt_Call<"atomic_global", "Updates one element atomically across the device",
    (ins StrAttr:$kind, StrAttr:$order), (ins Simt_Pointer:$address, Simt_Scalar:$value, Optional<Simt_Scalar>:$expected),
    (outs Simt_Scalar:$result)>;
def Simt_AtomicSharedOp : Simt_Call<"atomic_shared", "Updates one element atomically across the block",
    (ins StrAttr:$kind, StrAttr:$order, TypeAttr:$element),
    (ins Simt_Integer:$offset, Simt_Scalar:$value, Optional<Simt_Scalar>:$expected), (outs Simt_Scalar:$result)>;
def Simt_AddGlobalVectorOp : Simt_Call<"add_global_vector", "Adds a vector of floats; each element is a relaxed atomic",
    (ins I64Attr:$count), (ins Simt_Pointer:$address, Simt_Pointer:$registers)>;

// Asynchronous copies.

def Simt_CpAsyncOp : Simt_Call<"cp_async", "Starts a copy of 4, 8 or 16 bytes; writes zeros unless `valid`",
    (ins I64Attr:$bytes), (ins Simt_Integer:$offset, Simt_Pointer:$address, I1:$valid)>;
def Simt_CpAsyncCommitOp : Simt_Call<"cp_async_commit", "cp.async.commit_group", (ins), (ins)>;
def Simt_CpAsyncWaitOp : Simt_Call<"cp_async_wait", "cp.async.wait_group", (ins I64Attr:$pending), (ins)>;

def Simt_CpAsyncArriveOp : Simt_Call<"cp_async_arrive",
    "cp.async.mbarrier.arrive.noinc: arrives once this thread's copies have landed", (ins), (ins Simt_Integer:$offset)>;
def Simt_CpAsyncTrackOp : Simt_Call<"cp_async_track",
    "cp.async.mbarrier.arrive: keeps the phase from ending until this thread's copies have landed", (ins),
    (ins Simt_Integer:$offset)>;
def Simt_PrefetchTensorMapOp : Simt_Call<"prefetch_tensor_map", "prefetch.tensormap", (ins),
    (ins Simt_TensorMap:$map), (outs), 0>;
def Simt_TmaLoadOp : Simt_Call<"tma_load", "Starts the load of a box; coordinates run from the innermost", (ins),
    (ins Simt_Integer:$offset, Simt_TensorMap:$map, Simt_Integer:$barrier, Variadic<Simt_Integer>:$coordinates)>;
def Simt_TmaMulticastOp : Simt_Call<"tma_multicast",
    "The same into the cluster's blocks whose ranks are the bits of `blocks`, each with its own mbarrier", (ins),
    (ins Simt_Integer:$blocks, Simt_Integer:$offset, Simt_TensorMap:$map, Simt_Integer:$barrier,
         Variadic<Simt_Integer>:$coordinates)>;
def Simt_TmaLoadPixelsOp : Simt_Call<"tma_load_pixels", "A load in im2col mode; the tap's offsets follow the coordinates",
    (ins), (ins Simt_Integer:$offset, Simt_TensorMap:$map, Simt_Integer:$barrier, Variadic<Simt_Integer>:$coordinates)>;
def Simt_TmaStoreOp : Simt_Call<"tma_store", "Starts the store of a box", (ins),
    (ins Simt_TensorMap:$map, Simt_Integer:$offset, Variadic<Simt_Integer>:$coordinates)>;
def Simt_TmaAddOp : Simt_Call<"tma_add", "Starts the atomic addition of a box to a tensor of this type",
    (ins TypeAttr:$element), (ins Simt_TensorMap:$map, Simt_Integer:$offset, Variadic<Simt_Integer>:$coordinates)>;
def Simt_TmaStoreDrainOp : Simt_Call<"tma_store_drain", "fence.proxy.async.global, and cp.async.bulk.wait_group 0",
    (ins), (ins)>;
def Simt_TmaStoreCommitOp : Simt_Call<"tma_store_commit", "cp.async.bulk.commit_group", (ins), (ins)>;
def Simt_TmaStoreWaitOp : Simt_Call<"tma_store_wait", "cp.async.bulk.wait_group.read",
    (ins I64Attr:$pending), (ins)>;

// Synchronisation.

def Simt_BarrierOp : Simt_Call<"barrier", "bar.sync; `threads` is 0 for the whole block",
    (ins I64Attr:$id, I64Attr:$threads), (ins)>;
def Simt_BarrierWaitOp : Simt_Call<"barrier_wait", "bar.sync at a barrier that is chosen at run time",
    (ins I64Attr:$threads), (ins Simt_Integer:$id)>;
def Simt_BarrierArriveOp : Simt_Call<"barrier_arrive", "bar.arrive, which counts towards a barrier without waiting",
    (ins I64Attr:$threads), (ins Simt_Integer:$id)>;
def Simt_MeetClusterOp : Simt_Call<"meet_cluster", "barrier.cluster, after which all its blocks' mbarriers are initialised",
    (ins), (ins)>;
def Simt_ClusterArriveOp : Simt_Call<"cluster_arrive", "The first half of `meet_cluster`, which does not wait", (ins), (ins)>;
def Simt_ClusterWaitOp : Simt_Call<"cluster_wait", "The second half of `meet_cluster`", (ins), (ins)>;
def Simt_ClusterReleaseOp : Simt_Call<"cluster_release", "A `cluster_arrive` that also publishes the thread's accesses", (ins), (ins)>;
def Simt_FenceClusterOp : Simt_Call<"fence_cluster", "fence.acq_rel.cluster", (ins), (ins), (outs), 0>;
def Simt_CopySharedToOp : Simt_Call<"copy_shared_to", "Reads up to 16 bytes, and stores them in the cluster's block of this rank",
    (ins I64Attr:$bytes), (ins Simt_Integer:$rank, Simt_Integer:$to, Simt_Integer:$from)>;
def Simt_SendSharedOp : Simt_Call<"send_shared",
    "Reads 4 or 16 bytes, and st.async stores them in the cluster's block of this rank, whose mbarrier counts them",
    (ins I64Attr:$bytes), (ins Simt_Integer:$rank, Simt_Integer:$to, Simt_Integer:$from, Simt_Integer:$barrier)>;
def Simt_SyncWarpOp : Simt_Call<"sync_warp", "bar.warp.sync of a full warp", (ins), (ins)>;
def Simt_SyncLanesOp : Simt_Call<"sync_lanes", "bar.warp.sync of the lanes of `mask`", (ins), (ins I32:$mask)>;
def Simt_FenceProxyAsyncOp : Simt_Call<"fence_proxy_async", "fence.proxy.async.shared::cta", (ins), (ins)>;
def Simt_MbarrierInitOp : Simt_Call<"mbarrier_init", "mbarrier.init", (ins I64Attr:$arrivals),
    (ins Simt_Integer:$offset)>;
def Simt_MbarrierArriveOp : Simt_Call<"mbarrier_arrive", "mbarrier.arrive", (ins), (ins Simt_Integer:$offset)>;
def Simt_MbarrierArriveInOp : Simt_Call<"mbarrier_arrive_in", "The same in the cluster's block of this rank", (ins),
    (ins Simt_Integer:$rank, Simt_Integer:$offset)>;
def Simt_MbarrierExpectOp : Simt_Call<"mbarrier_expect", "mbarrier.arrive.expect_tx", (ins I64Attr:$bytes),
    (ins Simt_Integer:$offset)>;
def Simt_MbarrierAddBytesOp : Simt_Call<"mbarrier_add_bytes", "mbarrier.expect_tx, which does not arrive", (ins),
    (ins Simt_Integer:$offset, Simt_Integer:$bytes)>;
def Simt_MbarrierWaitOp : Simt_Call<"mbarrier_wait", "Waits for the end of the phase with this parity", (ins),
    (ins Simt_Integer:$offset, Simt_Integer:$parity)>;
def Simt_AwaitPreviousLaunchOp : Simt_Call<"await_previous_launch",
    "griddepcontrol.wait. A kernel that has it is started before the one before it has ended", (ins), (ins), (outs), 0>;
def Simt_AllowNextLaunchOp : Simt_Call<"allow_next_launch", "griddepcontrol.launch_dependents", (ins), (ins), (outs), 0>;

// Matrix instructions. Registers are arrays of elements, in the order that the vendor numbers them. On NVIDIA, `f32`
// operands are read as tf32.

def Simt_LdmatrixOp : Simt_Call<"ldmatrix", "Loads 1, 2 or 4 matrices of 8x8 16-bit elements",
    (ins I64Attr:$count, BoolAttr:$transpose), (ins Simt_Pointer:$registers, Simt_Integer:$offset)>;
def Simt_StmatrixOp : Simt_Call<"stmatrix", "Stores 1, 2 or 4 matrices of 8x8 16-bit elements",
    (ins I64Attr:$count, BoolAttr:$transpose), (ins Simt_Integer:$offset, Simt_Pointer:$registers)>;
def Simt_MmaOp : Simt_Call<"mma", "d += a * b by the target's mma.sync (row, col), WMMA or MFMA of this shape",
    (ins I64Attr:$m, I64Attr:$n, I64Attr:$k), (ins Simt_Pointer:$d, Simt_Pointer:$a, Simt_Pointer:$b)>;
def Simt_MmaNibblesOp : Simt_Call<"mma_nibbles", "The same on bytes that hold two 4-bit integers each",
    (ins I64Attr:$m, I64Attr:$n, I64Attr:$k, BoolAttr:$signed_a, BoolAttr:$signed_b),
    (ins Simt_Pointer:$d, Simt_Pointer:$a, Simt_Pointer:$b)>;
def Simt_MmaScaledOp : Simt_Call<"mma_scaled", "The same with a scale for each `block` along K; a byte holds two 4-bit floats",
    (ins I64Attr:$m, I64Attr:$n, I64Attr:$k, I64Attr:$block),
    (ins Simt_Pointer:$d, Simt_Pointer:$a, Simt_Pointer:$b, Simt_Pointer:$scale_a, Simt_Pointer:$scale_b)>;
def Simt_MmaSparseOp : Simt_Call<"mma_sparse", "`mma` by mma.sp, with selector 0 of two 16-bit words of metadata",
    (ins I64Attr:$m, I64Attr:$n, I64Attr:$k),
    (ins Simt_Pointer:$d, Simt_Pointer:$a, Simt_Pointer:$b, Simt_Pointer:$metadata)>;

def Simt_MatrixDescriptorOp : Simt_Call<"matrix_descriptor", "A wgmma descriptor; adding 1 moves it by 16 bytes",
    (ins I64Attr:$leading_bytes, I64Attr:$stride_bytes, I64Attr:$swizzle_bytes), (ins Simt_Integer:$offset),
    (outs I64:$result), 0, [Pure]>;
def Simt_WgmmaOp : Simt_Call<"wgmma", "Starts d = a * b (+ d), 64 rows by `n`; a transposed operand is MN-major",
    (ins I64Attr:$n, TypeAttr:$a_type, TypeAttr:$b_type, BoolAttr:$transpose_a, BoolAttr:$transpose_b),
    (ins Simt_Pointer:$d, I64:$a, I64:$b, I1:$accumulate)>;
def Simt_WgmmaRegistersOp : Simt_Call<"wgmma_registers", "The same with a in registers",
    (ins I64Attr:$n, TypeAttr:$a_type, TypeAttr:$b_type, BoolAttr:$transpose_b),
    (ins Simt_Pointer:$d, Simt_Pointer:$a, I64:$b, I1:$accumulate)>;
def Simt_WgmmaSparseOp : Simt_Call<"wgmma_sparse", "wgmma.sp, which covers twice the K; metadata as for `mma_sparse`",
    (ins I64Attr:$n, TypeAttr:$a_type, TypeAttr:$b_type, BoolAttr:$transpose_a, BoolAttr:$transpose_b),
    (ins Simt_Pointer:$d, I64:$a, I64:$b, Simt_Pointer:$metadata, I1:$accumulate)>;
def Simt_WgmmaFenceOp : Simt_Call<"wgmma_fence", "wgmma.fence", (ins), (ins)>;
def Simt_WgmmaCommitOp : Simt_Call<"wgmma_commit", "wgmma.commit_group", (ins), (ins)>;
def Simt_WgmmaWaitOp : Simt_Call<"wgmma_wait", "wgmma.wait_group", (ins I64Attr:$pending), (ins)>;
def Simt_PinRegistersOp : Simt_Call<"pin_registers", "Keeps the compiler from moving uses of `count` elements past here",
    (ins I64Attr:$count), (ins Simt_Pointer:$registers), (outs), 0>;
def Simt_TouchOp : Simt_Call<"touch", "The same float, as the result of an instruction of its own", (ins),
    (ins F32:$value), (outs F32:$result), 0, [Pure]>;
def Simt_RefreshRegistersOp : Simt_Call<"refresh_registers", "Writes `count` elements again, unchanged, in a way that the compiler cannot move out of a loop",
    (ins I64Attr:$count), (ins Simt_Pointer:$registers), (outs), 0>;

// Tensor memory. An address there is `lane << 16 | column`.

def Simt_ElectOneOp : Simt_Call<"elect_one", "elect.sync: true in one lane of a full warp, and always the same one",
    (ins), (ins), (outs I1:$result)>;
def Simt_Tcgen05AllocOp : Simt_Call<"tcgen05_alloc",
    "A warp takes columns, writes their address to shared memory, and gives up the right to more",
    (ins I64Attr:$columns), (ins Simt_Integer:$offset)>;
def Simt_Tcgen05DeallocOp : Simt_Call<"tcgen05_dealloc", "tcgen05.dealloc", (ins I64Attr:$columns),
    (ins Simt_Integer:$address)>;
def Simt_Tcgen05LoadOp : Simt_Call<"tcgen05_load", "tcgen05.ld in the shape 32x32b, 16x128b or 16x256b, by its `bits`",
    (ins I64Attr:$bits, I64Attr:$words), (ins Simt_Pointer:$registers, Simt_Integer:$address)>;
def Simt_Tcgen05StoreOp : Simt_Call<"tcgen05_store", "tcgen05.st in the same shapes",
    (ins I64Attr:$bits, I64Attr:$words), (ins Simt_Integer:$address, Simt_Pointer:$registers)>;
def Simt_Tcgen05WaitLoadsOp : Simt_Call<"tcgen05_wait_loads", "tcgen05.wait::ld", (ins), (ins)>;
def Simt_Tcgen05WaitStoresOp : Simt_Call<"tcgen05_wait_stores", "tcgen05.wait::st", (ins), (ins)>;
def Simt_Tcgen05FenceBeforeOp : Simt_Call<"tcgen05_fence_before", "tcgen05.fence::before_thread_sync", (ins), (ins)>;
def Simt_Tcgen05FenceAfterOp : Simt_Call<"tcgen05_fence_after", "tcgen05.fence::after_thread_sync", (ins), (ins)>;
def Simt_Tcgen05DescriptorOp : Simt_Call<"tcgen05_descriptor", "Like `matrix_descriptor`, for tcgen05",
    (ins I64Attr:$leading_bytes, I64Attr:$stride_bytes, I64Attr:$swizzle_bytes), (ins Simt_Integer:$offset),
    (outs I64:$result), 0, [Pure]>;
def Simt_Tcgen05MmaOp : Simt_Call<"tcgen05_mma", "One thread starts d = a * b (+ d), 128 rows by `n`, in `f32`",
    (ins I64Attr:$n, TypeAttr:$a_type, TypeAttr:$b_type, BoolAttr:$transpose_a, BoolAttr:$transpose_b),
    (ins Simt_Integer:$d, I64:$a, I64:$b, I1:$accumulate)>;
def Simt_Tcgen05MmaTmemOp : Simt_Call<"tcgen05_mma_tmem", "The same with a in tensor memory",
    (ins I64Attr:$n, TypeAttr:$a_type, TypeAttr:$b_type, BoolAttr:$transpose_b),
    (ins Simt_Integer:$d, Simt_Integer:$a, I64:$b, I1:$accumulate)>;
def Simt_Tcgen05MmaScaledOp : Simt_Call<"tcgen05_mma_scaled",
    "The same with a scale for each `block` along K, from byte `first` of its cell; `u8` holds two `f4E2M1FN`",
    (ins I64Attr:$n, TypeAttr:$a_type, TypeAttr:$b_type, TypeAttr:$scale_type, I64Attr:$block),
    (ins Simt_Integer:$d, I64:$a, I64:$b, Simt_Integer:$scales_a, Simt_Integer:$scales_b, Simt_Integer:$first,
         I1:$accumulate)>;
def Simt_Tcgen05CommitOp : Simt_Call<"tcgen05_commit", "Arrives at an mbarrier once this thread's products have ended",
    (ins), (ins Simt_Integer:$offset)>;
def Simt_Tcgen05CommitInOp : Simt_Call<"tcgen05_commit_in", "The same in the cluster's blocks whose ranks are the bits of `blocks`",
    (ins), (ins Simt_Integer:$blocks, Simt_Integer:$offset)>;

// The user's C.

def Simt_SharedBufferOp : Simt_Call<"shared_buffer", "A pointer to the shared buffer of so many bytes at `offset`",
    (ins TypeAttr:$element, I64Attr:$offset, I64Attr:$bytes, BoolAttr:$is_written), (ins), (outs Simt_Pointer:$result)>;

def Simt_CallOp : Simt_Op<"call"> {
  let summary = "Calls a C function; `types` tell which of the numbers among the arguments are unsigned";
  let arguments = (ins StrAttr:$callee, TypeArrayAttr:$types, Variadic<AnyType>:$arguments);
  let results = (outs Optional<Simt_Scalar>:$result);
  let assemblyFormat = "$callee $types `(` $arguments `)` attr-dict `:` functional-type($arguments, results)";
}

// Debugging.

def Simt_PrintOp : Simt_Op<"print"> {
  let summary = "printf";
  let arguments = (ins StrAttr:$format, Variadic<AnyTypeOf<[I64, F64]>>:$values);
  let assemblyFormat = "$format (`,` $values^ `:` type($values))? attr-dict";
}

def Simt_FailOp : Simt_Op<"fail"> {
  let summary = "Stops the launch with a message and the source line";
  let arguments = (ins StrAttr:$message);
  let assemblyFormat = "$message attr-dict";
}

def Simt_StampOp : Simt_Call<"stamp",
    "While `cursor` is below `limit`, stores `site` and the clock in that entry of `buffer`, and moves it on by `stride`",
    (ins I64Attr:$site, I64Attr:$stride, I64Attr:$limit), (ins I64:$buffer, Simt_Pointer:$cursor), (outs), 0>;

def Simt_CommentOp : Simt_Op<"comment"> {
  let summary = "A comment in the printed source";
  let arguments = (ins StrAttr:$text);
  let assemblyFormat = "$text attr-dict";
}
