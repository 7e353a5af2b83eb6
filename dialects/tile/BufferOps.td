// Buffers, and what a program does with them.

def Tile_AllocOp : Tile_Op<"alloc"> {
  let summary = "An uninitialised buffer on the chip";
  let description = [{
    Passes add the attributes. A fragment gets a `layout`. A shared buffer gets an `offset` in bytes, `slots` if
    a pipeline keeps several versions of it, and `atom_bytes` unless it is plain row-major: its rows are then cut
    into pieces of that size, and swizzled as TMA and wgmma expect. With `warp_rows`, each wave alone writes so many
    rows of it and sends them out by TMA. A local buffer of integers may say what it `holds`: the least value, the
    greatest, and a divisor of all. A fragment that stands outside the groups which hold it says how many `threads` they have.
    A buffer in tensor memory has the `layout` of the fragment that it is the twin of, and gets its first `column`.
  }];
  let arguments = (ins StrAttr:$name, OptionalAttr<Tile_LayoutAttr>:$layout, OptionalAttr<I64Attr>:$atom_bytes,
                       OptionalAttr<I64Attr>:$slots, OptionalAttr<I64Attr>:$offset, OptionalAttr<I64Attr>:$warp_rows,
                       OptionalAttr<DenseI64ArrayAttr>:$holds, OptionalAttr<I64Attr>:$threads,
                       OptionalAttr<I64Attr>:$column);
  let results = (outs Res<Tile_Buffer, "", [MemAlloc]>:$result);
  let assemblyFormat = "$name attr-dict `:` qualified(type($result))";
  let builders = [OpBuilder<(ins "BufferType":$type, "llvm::StringRef":$name), [{
    build($_builder, $_state, type, name, nullptr, nullptr, nullptr, nullptr, nullptr, nullptr, nullptr, nullptr);
  }]>];
  let hasVerifier = 1;
}

def Tile_ViewOp : Tile_Op<"view", [Pure]> {
  let summary = "The same row-major bits under another shape or element type";
  let description = "The source is not a slice. A global view has a value in `sizes` for every dimension.";
  let arguments = (ins Tile_Buffer:$source, Variadic<Index>:$sizes);
  let results = (outs Tile_Buffer:$result);
  let assemblyFormat = [{
    $source (`[` $sizes^ `]`)? attr-dict `:` qualified(type($source)) `to` qualified(type($result))
  }];
  let hasVerifier = 1;
}

def Tile_WindowsOp : Tile_Op<"windows", [Pure, AttrSizedOperandSegments]> {
  let summary = "A read-only view of an image, with a row for each place of a sliding window";
  let description = [{
    The image is a whole global buffer: a batch, a dimension for each entry of `kernel`, any others, which are kept,
    and channels. Along dimension d the window has `places[d]` places, and tap f of place o is the element
    `o * strides[d] + f * dilations[d] - before[d]`.

    The result's dimensions are (batch, places), those that are kept, the taps and the channels. The last two are one
    if the rank says so. `sizes` has a value for each.
  }];
  let arguments = (ins Tile_Buffer:$image, Variadic<Index>:$places, Variadic<Index>:$sizes, DenseI64ArrayAttr:$kernel,
                       DenseI64ArrayAttr:$strides, DenseI64ArrayAttr:$dilations, DenseI64ArrayAttr:$before,
                       DenseI64ArrayAttr:$after);
  let results = (outs Tile_Buffer:$result);
  let assemblyFormat = [{
    $image `places` `[` $places `]` `sizes` `[` $sizes `]` attr-dict
    `:` qualified(type($image)) `to` qualified(type($result))
  }];
  let extraClassDeclaration = [{
    int getKeptRank() { return getImage().getType().getRank() - static_cast<int>(getKernel().size()) - 2; }
    /// Whether taps and channels share a dimension.
    bool isFlat() { return getType().getRank() == getKeptRank() + 2; }
  }];
  let hasVerifier = 1;
}

def Tile_SliceOp : Tile_Op<"slice", [Pure]> {
  let summary = "A box of static shape within a buffer";
  let description = [{
    `offsets` gives the corner in every dimension of the source, which is not itself a slice. Dimension i of the
    result runs along dimension `dimensions[i]` of the source, in increasing order. The box may reach outside a
    global tensor: there loads give 0 and stores are dropped.
  }];
  let arguments = (ins Tile_Buffer:$source, Variadic<Index>:$offsets, DenseI64ArrayAttr:$dimensions);
  let results = (outs Tile_Buffer:$result);
  let assemblyFormat = [{
    $source `[` $offsets `]` `along` $dimensions attr-dict `:` qualified(type($source)) `to` qualified(type($result))
  }];
  let builders = [OpBuilder<(ins "mlir::Value":$source, "mlir::ValueRange":$offsets,
                                 "llvm::ArrayRef<int64_t>":$dimensions, "llvm::ArrayRef<int64_t>":$shape)>];
  let hasVerifier = 1;
}

class Tile_ElementOf<string value> : TypesMatchWith<value # " has the buffer's scalar type", "buffer", value,
                                                    "llvm::cast<BufferType>($_self).getScalarType()">;

def Tile_LoadOp : Tile_AccessOp<"load", [Tile_ElementOf<"result">]> {
  let summary = "Reads one element of a buffer that is not a slice; outside a global tensor it gives 0";
  let description = [{
    With a `field`, the buffer's bytes hold packed integers of that type, and the last index counts those.
  }];
  let arguments = (ins Arg<Tile_Buffer, "", [MemRead]>:$buffer, Variadic<Index>:$indices, OptionalAttr<TypeAttr>:$field);
  let builders = [OpBuilder<(ins "mlir::Value":$buffer, "mlir::ValueRange":$indices), [{
    build($_builder, $_state, buffer, indices, mlir::TypeAttr());
  }]>];
  let results = (outs AnyType:$result);
  let assemblyFormat = "$buffer `[` $indices `]` attr-dict `:` qualified(type($buffer))";
  let hasVerifier = 1;
}

def Tile_StoreOp : Tile_AccessOp<"store", [Tile_ElementOf<"value">]> {
  let summary = "Writes one element of a buffer that is not a slice; outside a global tensor it is dropped";
  let arguments = (ins AnyType:$value, Arg<Tile_Buffer, "", [MemWrite]>:$buffer, Variadic<Index>:$indices,
                       OptionalAttr<TypeAttr>:$field);
  let builders = [OpBuilder<(ins "mlir::Value":$value, "mlir::Value":$buffer, "mlir::ValueRange":$indices), [{
    build($_builder, $_state, value, buffer, indices, mlir::TypeAttr());
  }]>];
  let assemblyFormat = "$value `,` $buffer `[` $indices `]` attr-dict `:` qualified(type($buffer))";
  let hasVerifier = 1;
}

def Tile_AtomicOp : Tile_AccessOp<"atomic", [AttrSizedOperandSegments, Tile_ElementOf<"value">, Tile_ElementOf<"previous">]> {
  let summary = "Updates one element atomically, and gives its previous value";
  let description = "A `cas` stores only if the element has the bits of `expected`. A `load` ignores its value.";
  let arguments = (ins Tile_AtomicKind:$kind, Tile_MemoryOrder:$order, AnyType:$value, Tile_Buffer:$buffer,
                       Variadic<Index>:$indices, Optional<AnyType>:$expected);
  let results = (outs AnyType:$previous);
  let builders = [OpBuilder<(ins "mlir::Type":$type, "AtomicKind":$kind, "MemoryOrder":$order, "mlir::Value":$value,
                                 "mlir::Value":$buffer, "mlir::ValueRange":$indices), [{
    build($_builder, $_state, type, kind, order, value, buffer, indices, mlir::Value());
  }]>, OpBuilder<(ins "AtomicKind":$kind, "MemoryOrder":$order, "mlir::Value":$value, "mlir::Value":$buffer,
                      "mlir::ValueRange":$indices), [{
    build($_builder, $_state, value.getType(), kind, order, value, buffer, indices);
  }]>];
  let assemblyFormat = [{
    $kind $order $value `,` $buffer `[` $indices `]` (`expecting` `(` $expected^ `:` type($expected) `)`)? attr-dict
    `:` qualified(type($buffer))
  }];
  let hasVerifier = 1;
}

def Tile_ParallelOp : Tile_Op<"parallel", [NoTerminator, SingleBlock, RecursiveMemoryEffects]> {
  let summary = "Independent iterations, spread over the block's threads";
  let description = [{
    The body has one `index` argument for each extent. It holds scalar code: arithmetic, element accesses, local
    buffers and `scf`, and no tile operation or other parallel loop. A loop with an `async_width` gathers a tensor's
    elements into shared memory by cp.async, so many at a time.
  }];
  let arguments = (ins DenseI64ArrayAttr:$extents, OptionalAttr<Tile_LayoutAttr>:$layout,
                       OptionalAttr<I64Attr>:$async_width);
  let regions = (region SizedRegion<1>:$bodyRegion);
  let assemblyFormat = "$extents attr-dict-with-keyword $bodyRegion";
  let builders = [OpBuilder<(ins "llvm::ArrayRef<int64_t>":$extents)>];
  let hasVerifier = 1;
}

def Tile_CopyOp : Tile_AccessOp<"copy"> {
  let summary = "Copies between buffers of one static shape, converting the element type";
  let description = [{
    Passes turn a copy into a parallel loop, unless they give it a `kind` that special hardware carries out:
    `bulk` (TMA), `async` (cp.async) or `matrix` (stmatrix). A `multicast` load has a stride and a count: so many
    blocks of the cluster, that far apart in rank, need its tile, and each fetches a part of it for all.
    With `bounds`, one for each dimension, only the elements whose
    indices lie below them are stored. With `combine`, each is a relaxed atomic of that kind, and no store.
  }];
  let arguments = (ins Tile_Buffer:$source, Tile_Buffer:$destination, Variadic<Index>:$bounds,
                       OptionalAttr<Tile_AtomicKind>:$combine, OptionalAttr<Tile_CopyKind>:$kind,
                       OptionalAttr<DenseI64ArrayAttr>:$multicast);
  let assemblyFormat = [{
    ($kind^)? $source `to` $destination (`below` `[` $bounds^ `]`)? (`combine` $combine^)? attr-dict
    `:` qualified(type($source)) `,` qualified(type($destination))
  }];
  let builders = [OpBuilder<(ins "mlir::Value":$source, "mlir::Value":$destination,
                                 CArg<"mlir::ValueRange", "{}">:$bounds,
                                 CArg<"AtomicKindAttr", "{}">:$combine), [{
    build($_builder, $_state, source, destination, bounds, combine, CopyKindAttr(), nullptr);
  }]>];
  let hasVerifier = 1;
}

def Tile_FillOp : Tile_AccessOp<"fill", [Tile_ElementOf<"value">]> {
  let summary = "Sets every element of a buffer of static shape";
  let arguments = (ins Tile_Buffer:$buffer, AnyType:$value);
  let assemblyFormat = "$buffer `with` $value attr-dict `:` qualified(type($buffer))";
}

def Tile_GemmOp : Tile_AccessOp<"gemm", [AttrSizedOperandSegments]> {
  let summary = "c = a * b, plus c if `accumulate` holds";
  let description = [{
    The operands have rank 2 and any space but local. `dispatch-gemms` names the target's `instruction`, and
    arranges the groups of threads that each run it in a grid of `groups` rows and columns. An `asynchronous`
    product owns its operands until a `tile.wait`. The compiler places those, except that it lets a ring release
    the operands of an `unwaited` product. With `tf32`, float32 operands may lose their low 13 bits. With
    `signed_nibbles`, which has a flag for A and one for B, their bytes hold two 4-bit integers each. A `carried`
    product reads all of its operands, but multiplies their last piece along K in its loop's next iteration.

    With `metadata`, A is 2:4 sparse, and `a` holds the two kept values of each four along K. The metadata's integers
    hold a nibble for each such group, lowest first: the places of the two values, in two bits each. Of 32-bit values
    one in two is kept, and its nibble is 0b0100 or 0b1110.

    With `scale_a` [M, K / block], each `block` elements along K of a row of A are multiplied by their scale, and with
    `scale_b` [N, K / block] those of a column of B. Scales lie in that order whether or not their operand is transposed.
  }];
  let arguments = (ins Tile_Buffer:$a, Tile_Buffer:$b, Tile_Buffer:$c, I1:$accumulate,
                       Optional<Tile_Buffer>:$metadata, Optional<Tile_Buffer>:$scale_a, Optional<Tile_Buffer>:$scale_b,
                       UnitAttr:$transpose_a, UnitAttr:$transpose_b,
                       DefaultValuedAttr<Tile_WarpPolicy, "WarpPolicy::Square">:$policy,
                       UnitAttr:$transpose_metadata, UnitAttr:$tf32, UnitAttr:$unwaited,
                       OptionalAttr<StrAttr>:$instruction, OptionalAttr<DenseI64ArrayAttr>:$groups,
                       UnitAttr:$asynchronous, OptionalAttr<DenseBoolArrayAttr>:$signed_nibbles, UnitAttr:$carried);
  let assemblyFormat = [{
    $a `,` $b `into` $c `accumulate` $accumulate $policy
    (`sparse` `(` $metadata^ `:` qualified(type($metadata)) `)`)?
    (`scale_a` `(` $scale_a^ `:` qualified(type($scale_a)) `)`)?
    (`scale_b` `(` $scale_b^ `:` qualified(type($scale_b)) `)`)? attr-dict
    `:` qualified(type($a)) `,` qualified(type($b)) `,` qualified(type($c))
  }];
  let builders = [OpBuilder<(ins "mlir::Value":$a, "mlir::Value":$b, "mlir::Value":$c, "mlir::Value":$accumulate,
                                 "bool":$transposeA, "bool":$transposeB, "WarpPolicy":$policy), [{
    build($_builder, $_state, a, b, c, accumulate, nullptr, nullptr, nullptr, transposeA, transposeB, policy,
          false, false, false, nullptr, nullptr, false, nullptr, false);
  }]>];
  let extraClassDeclaration = [{
    int64_t getM() { return getC().getType().getShape()[0]; }
    int64_t getN() { return getC().getType().getShape()[1]; }
    int64_t getK() { return getB().getType().getShape()[getTransposeB() ? 1 : 0]; }
    bool isScaled() { return getScaleA() || getScaleB(); }
    /// How many elements along K share one of these scales.
    int64_t getScaleBlock(mlir::TypedValue<BufferType> scales) { return getK() / scales.getType().getShape()[1]; }
    /// How many elements along K one nibble of the metadata describes.
    int64_t getSparseGroup() { return getA().getType().getElementBits() == 32 ? 2 : 4; }
  }];
  let hasVerifier = 1;
}

def Tile_ReduceOp : Tile_AccessOp<"reduce"> {
  let summary = "Folds one dimension of the source away, in the destination's type";
  let description = [{
    The destination has the source's shape without `dimension`. With `accumulate`, its old value is folded in.
  }];
  let arguments = (ins Tile_Reduction:$kind, Tile_Buffer:$source, Tile_Buffer:$destination, I64Attr:$dimension,
                       UnitAttr:$accumulate);
  let assemblyFormat = [{
    $kind $source `along` $dimension `into` $destination attr-dict
    `:` qualified(type($source)) `,` qualified(type($destination))
  }];
  let hasVerifier = 1;
}

def Tile_ClusterReduceOp : Tile_AccessOp<"cluster_reduce"> {
  let summary = "Replaces each element by its fold over the blocks of the cluster that lie in the grid";
  let arguments = (ins Tile_Reduction:$kind, Tile_Buffer:$buffer);
  let assemblyFormat = "$kind $buffer attr-dict `:` qualified(type($buffer))";
}

def Tile_ScanOp : Tile_AccessOp<"scan"> {
  let summary = "Running sums along one dimension, in the destination's type; it may work in place";
  let arguments = (ins Tile_Buffer:$source, Tile_Buffer:$destination, I64Attr:$dimension, UnitAttr:$reverse);
  let assemblyFormat = [{
    $source `along` $dimension `into` $destination attr-dict
    `:` qualified(type($source)) `,` qualified(type($destination))
  }];
  let hasVerifier = 1;
}
