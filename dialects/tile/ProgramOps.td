// A program, its parameters and its kernels.

def Tile_ProgramOp : Tile_Op<"program", [IsolatedFromAbove, NoTerminator, SingleBlock, NoRegionArguments]> {
  let summary = "A list of kernel launches over shared parameters";
  let description = [{
    The body holds sizes, parameters, arithmetic on them, and kernels, which run in order. The parameters are the
    `tile.tensor` and `tile.scalar` ops, in order of appearance; no two have one name. `returns` names the tensors
    that a call gives back.
  }];
  let arguments = (ins StrAttr:$name, DefaultValuedAttr<StrArrayAttr, "{}">:$returns, UnitAttr:$fast_math,
                       OptionalAttr<StrAttr>:$target, UnitAttr:$overlapping);
  let regions = (region SizedRegion<1>:$bodyRegion);
  let assemblyFormat = "$name attr-dict-with-keyword $bodyRegion";
  let hasVerifier = 1;
}

def Tile_SizeOp : Tile_Op<"size", [HasParent<"ProgramOp">]> {
  let summary = "A size that is bound at launch";
  let description = "It is a multiple of `divisor`, from `least` to `most`.";
  let arguments = (ins StrAttr:$name, DefaultValuedAttr<I64Attr, "1">:$divisor, DefaultValuedAttr<I64Attr, "0">:$least,
                       DefaultValuedAttr<I64Attr, "INT32_MAX">:$most);
  let results = (outs Index:$result);
  let assemblyFormat = "$name attr-dict";
}

def Tile_StrideOp : Tile_Op<"stride", [Pure, HasParent<"ProgramOp">]> {
  let summary = "A tensor's stride at launch, in elements";
  let description = "A `positive` stride is also below 2^36.";
  let arguments = (ins StrAttr:$tensor, I64Attr:$dimension, DefaultValuedAttr<I64Attr, "1">:$divisor,
                       UnitAttr:$positive);
  let results = (outs Index:$result);
  let assemblyFormat = "$tensor `[` $dimension `]` attr-dict";
}

def Tile_AddressOp : Tile_Op<"address", [Pure, HasParent<"ProgramOp">]> {
  let summary = "Where a tensor's first element lies at launch";
  let description = "With `along`, it is the distance in bytes between neighbours in that dimension.";
  let arguments = (ins Tile_Buffer:$tensor, OptionalAttr<I64Attr>:$along);
  let results = (outs Index:$result);
  let assemblyFormat = "$tensor (`along` $along^)? attr-dict `:` qualified(type($tensor))";
}

def Tile_OverlappingOp : Tile_Op<"overlapping", [Pure]> {
  let summary = "Whether this variant takes arguments that share memory; `apply-assumptions` makes it a constant";
  let results = (outs I1:$result);
  let assemblyFormat = "attr-dict";
}

def Tile_ScalarOp : Tile_Op<"scalar", [HasParent<"ProgramOp">]> {
  let summary = "A scalar parameter";
  let arguments = (ins StrAttr:$name, UnitAttr:$is_unsigned);
  let results = (outs AnyTypeOf<[AnySignlessInteger, AnyFloat]>:$result);
  let assemblyFormat = "$name attr-dict `:` type($result)";
}

def Tile_TensorOp : Tile_Op<"tensor", [AttrSizedOperandSegments, HasParent<"ProgramOp">]> {
  let summary = "A tensor parameter";
  let description = [{
    `sizes` has a value for every dimension, static ones too. The front end gives `strides` only where the program
    declares them, and then sets `declares_strides`; `apply-assumptions` supplies the rest. It sets `contiguous` on
    a row-major tensor with no gaps, `aligned` on one that is not empty and starts on a 16-byte boundary, and `wide` on
    one that may span 2^31 bytes or more.
  }];
  let arguments = (ins Tile_TensorKind:$kind, StrAttr:$name, Variadic<Index>:$sizes, Variadic<Index>:$strides,
                       UnitAttr:$declares_strides, UnitAttr:$aligned, UnitAttr:$read, UnitAttr:$written,
                       UnitAttr:$wide, UnitAttr:$contiguous);
  let results = (outs Tile_Buffer:$result);
  let assemblyFormat = [{
    $kind $name `[` $sizes `]` (`strides` `[` $strides^ `]`)? attr-dict `:` qualified(type($result))
  }];
  let hasVerifier = 1;
}

def Tile_KernelOp : Tile_Op<"kernel", [NoTerminator, SingleBlock, HasParent<"ProgramOp">]> {
  let summary = "One launch: the body runs once for each point of the grid";
  let description = [{
    The body has one `index` argument for each dimension of the grid, x first. With a `panel`, blocks are
    started in panels of that many rows (y), or of columns (x) with `column_panels`, so that neighbours share
    their loads in L2. `cluster` says how many neighbours along each dimension run together: the front end gives what
    the user asked for, and `form-clusters` what is used. In a `cooperative` kernel they wait for each other. One that
    `starts_late` does not overlap the launch before it. The other attributes are set by passes; `direct_stores` says
    that there is no room to stage stores in shared memory.
  }];
  let arguments = (ins Variadic<Index>:$grid, I64Attr:$threads, OptionalAttr<I64Attr>:$panel,
                       UnitAttr:$column_panels, UnitAttr:$persistent, OptionalAttr<I64Attr>:$shared_bytes,
                       OptionalAttr<I64Attr>:$resident_blocks, UnitAttr:$direct_stores,
                       OptionalAttr<DenseI64ArrayAttr>:$cluster, UnitAttr:$cooperative, UnitAttr:$starts_late);
  let regions = (region SizedRegion<1>:$bodyRegion);
  let assemblyFormat = "`grid` `(` $grid `)` `threads` $threads attr-dict-with-keyword $bodyRegion";
  let builders = [OpBuilder<(ins "mlir::ValueRange":$grid, "int64_t":$threads)>];
  let hasVerifier = 1;
}

def Tile_ThreadIdOp : Tile_Op<"thread_id", [Pure]> {
  let summary = "The thread's index in its block, or in its role";
  let results = (outs Index:$result);
  let assemblyFormat = "attr-dict";
}

def Tile_BlockCountOp : Tile_Op<"block_count", [Pure]> {
  let summary = "How many blocks of a persistent kernel were launched";
  let results = (outs Index:$result);
  let assemblyFormat = "attr-dict";
}

def Tile_ModOp : Tile_Op<"mod", [Pure, SameOperandsAndResultType]> {
  let summary = "The remainder of `arith.floordivsi`, which has the divisor's sign";
  let description = "As with every integer division here, a divisor of 0 gives 0.";
  let arguments = (ins AnySignlessIntegerOrIndex:$lhs, AnySignlessIntegerOrIndex:$rhs);
  let results = (outs AnySignlessIntegerOrIndex:$result);
  let assemblyFormat = "$lhs `,` $rhs attr-dict `:` type($result)";
  let hasFolder = 1;
}

def Tile_PrintOp : Tile_Op<"print"> {
  let summary = "Prints a line";
  let description = "`format` is printf's, with `%lld` or `%llu` for each `i64` and `%g` or the like for each `f64`.";
  let arguments = (ins StrAttr:$format, Variadic<AnyTypeOf<[I64, F64]>>:$values);
  let assemblyFormat = "$format (`,` $values^ `:` type($values))? attr-dict";
}

def Tile_AssertOp : Tile_Op<"assert"> {
  let summary = "Stops the launch with a message unless the condition holds";
  let description = "One that stands outside the kernels is checked by the host, before any of them starts.";
  let arguments = (ins I1:$condition, StrAttr:$message);
  let assemblyFormat = "$condition `,` $message attr-dict";
}
