// What a kernel that is scheduled by hand says of its threads: groups, barriers, warps, and calls of C.

def Tile_GroupOp : Tile_Op<"group", [NoTerminator, SingleBlock, NoRegionArguments]> {
  let summary = "Code that `threads` of the block's own threads run, from thread `first` on, while the others go on";
  let description = [{
    It is a role that borrows its threads, so it may stand anywhere, also in another group. Inside it, thread indices,
    barriers and layouts are its own. It is ordered against the statements of the threads around it, but only the user's
    barriers order it against another group. It has whole waves, or one thread. `registers` is as for a role.
  }];
  let arguments = (ins I64Attr:$first, I64Attr:$threads, OptionalAttr<I64Attr>:$registers);
  let regions = (region SizedRegion<1>:$bodyRegion);
  let assemblyFormat = "`from` $first `threads` $threads attr-dict-with-keyword $bodyRegion";
  let hasVerifier = 1;
}

def Tile_RequestRegistersOp : Tile_Op<"request_registers"> {
  let summary = "Asks for a budget of registers for each thread of the group around it";
  let arguments = (ins I64Attr:$count);
  let assemblyFormat = "$count attr-dict";
}

def Tile_NamedBarrierOp : Tile_Op<"named_barrier"> {
  let summary = "Arrives at the hardware's barrier `id`, and waits until `count` threads have";
  let description = [{
    With `only_arrives` it does not wait. `meets_all` says that all threads of the group, or of the block, wait here
    together, so that it also serves as their `tile.barrier`.
  }];
  let arguments = (ins Index:$id, I64Attr:$count, UnitAttr:$only_arrives, UnitAttr:$meets_all);
  let assemblyFormat = "$id `of` $count attr-dict";
}

def Tile_MbarriersOp : Tile_Op<"mbarriers"> {
  let summary = "An array of mbarriers, with the arrivals that end a phase of each";
  let arguments = (ins StrAttr:$name, DenseI64ArrayAttr:$arrivals, OptionalAttr<I64Attr>:$offset);
  let results = (outs Tile_Mbarriers:$result);
  let assemblyFormat = "$name $arrivals attr-dict";
}

def Tile_MbarrierArriveOp : Tile_Op<"mbarrier.arrive"> {
  let summary = "Each thread arrives; with `after_copies`, once its asynchronous copies have landed";
  let description = [{
    Such a late arrival publishes those copies alone, unless it `publishes_stores` too. With a `rank`, the mbarrier is
    that of this block of the cluster.
  }];
  let arguments = (ins Tile_Mbarriers:$barriers, Index:$index, UnitAttr:$after_copies, UnitAttr:$publishes_stores,
                       Optional<Index>:$rank);
  let assemblyFormat = "$barriers `[` $index `]` (`in` $rank^)? attr-dict";
  let builders = [OpBuilder<(ins "mlir::Value":$barriers, "mlir::Value":$index, "bool":$afterCopies, "bool":$publishesStores),
                            "build($_builder, $_state, barriers, index, afterCopies, publishesStores, mlir::Value());">];
}

def Tile_MbarrierExpectOp : Tile_Op<"mbarrier.expect"> {
  let summary = "Each thread adds to the bytes that the present phase waits for";
  let arguments = (ins Tile_Mbarriers:$barriers, Index:$index, Index:$bytes);
  let assemblyFormat = "$barriers `[` $index `]` `,` $bytes attr-dict";
}

def Tile_MbarrierWaitOp : Tile_Op<"mbarrier.wait"> {
  let summary = "Each thread waits for the end of the phase whose parity is the low bit of `parity`";
  let arguments = (ins Tile_Mbarriers:$barriers, Index:$index, Index:$parity);
  let assemblyFormat = "$barriers `[` $index `]` `,` $parity attr-dict";
}

def Tile_MbarrierLoadOp : Tile_Op<"mbarrier.load", [NoTerminator, SingleBlock, NoRegionArguments]> {
  let summary = "Starts the bulk copy in its body, which the present phase then waits for; it does not arrive";
  let description = [{
    One thread starts it, or, where control depends on the thread, each that reaches it. The cluster's blocks whose
    ranks are the bits of `blocks` all get what the first of them loads.
  }];
  let arguments = (ins Tile_Mbarriers:$barriers, Index:$index, DefaultValuedOptionalAttr<I64Attr, "0">:$blocks);
  let regions = (region SizedRegion<1>:$bodyRegion);
  let assemblyFormat = "$barriers `[` $index `]` attr-dict-with-keyword $bodyRegion";
}

def Tile_ClusterBarrierOp : Tile_Op<"cluster_barrier"> {
  let summary = "Each thread arrives at the cluster's barrier, or waits until all threads of its blocks have, or both";
  let arguments = (ins UnitAttr:$arrives, UnitAttr:$waits);
  let assemblyFormat = "attr-dict";
}

def Tile_ClusterCopyOp : Tile_AccessOp<"cluster_copy"> {
  let summary = "Copies shared memory to `destination` in the cluster's block of this rank";
  let description = "Only the user's barriers order it against that block's threads.";
  let arguments = (ins Tile_Buffer:$source, Tile_Buffer:$destination, Index:$rank);
  let assemblyFormat = [{
    $source `to` $destination `in` $rank attr-dict `:` qualified(type($source)) `,` qualified(type($destination))
  }];
}

def Tile_AsyncVectorOp : Tile_AccessOp<"async_vector"> {
  let summary = "Each thread starts a copy of 4, 8 or 16 aligned bytes, from a tensor to shared memory";
  let description = "Both operands are slices of a row. It writes zeros unless `wanted` holds, and outside the tensor.";
  let arguments = (ins Tile_Buffer:$source, Tile_Buffer:$destination, I1:$wanted);
  let assemblyFormat = [{
    $source `to` $destination `if` $wanted attr-dict `:` qualified(type($source)) `,` qualified(type($destination))
  }];
}

def Tile_ShuffleOp : Tile_Op<"shuffle", [AllTypesMatch<["value", "result"]>]> {
  let summary = "The value of another lane, within each `width` of them";
  let description = [{
    `lane` is its number, or the distance to it, or the bits in which the two differ. A lane whose source lies beyond its
    `width` keeps its own value. The lanes that are the bits of `mask` take part; AMD's targets ignore that.
  }];
  let arguments = (ins Tile_ShuffleKind:$kind, AnyType:$value, I32:$lane, I32:$mask, I64Attr:$width);
  let results = (outs AnyType:$result);
  let assemblyFormat = "$kind $value `,` $lane `among` $mask `width` $width attr-dict `:` type($value)";
}

def Tile_MatchOp : Tile_Op<"match"> {
  let summary = "The lanes of `mask` whose value is the same as this one's; or, of a bool, those in which it holds";
  let arguments = (ins AnyTypeOf<[I1, I32, I64]>:$value, I32:$mask);
  let results = (outs I64:$result);
  let assemblyFormat = "$value `among` $mask attr-dict `:` type($value)";
}

def Tile_WaveBarrierOp : Tile_Op<"wave_barrier"> {
  let summary = "Waits for the lanes of `mask`, and orders their memory accesses";
  let arguments = (ins I32:$mask);
  let assemblyFormat = "$mask attr-dict";
}

def Tile_CallOp : Tile_AccessOp<"call"> {
  let summary = "Each thread calls a C function";
  let description = [{
    `parameters` has an entry for each argument. A type stands for one operand, a number. One of "r", "w" and "rw" stands
    for a pointer, through which any of a buffer may be read or written: the operands are the buffer and an element's
    indices. A `pure` function gives equal results for equal numbers. The program's `tile.sources` are the text of C.
  }];
  let arguments = (ins StrAttr:$callee, ArrayAttr:$parameters, Variadic<AnyType>:$arguments, UnitAttr:$pure);
  let results = (outs Optional<AnyType>:$result);
  let assemblyFormat = "$callee $parameters `(` $arguments `)` attr-dict `:` functional-type($arguments, results)";
}
