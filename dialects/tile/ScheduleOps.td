// What the passes add when they schedule a kernel: slots, rings, roles and synchronisation.

def Tile_SlotOp : Tile_Op<"slot", [Pure, AllTypesMatch<["source", "result"]>]> {
  let summary = "One version of a shared buffer that has several slots";
  let arguments = (ins Tile_Buffer:$source, Index:$index);
  let results = (outs Tile_Buffer:$result);
  let assemblyFormat = "$source `[` $index `]` attr-dict `:` qualified(type($result))";
  let hasVerifier = 1;
}

def Tile_RingOp : Tile_Op<"ring"> {
  let summary = "Hands the slots of some shared buffers from a producer to a consumer, and back";
  let description = [{
    One role fills it, and any roles wait for it. Each keeps its own running count of turns, which gives it the slot and
    the phase. A slot is free once every role that waits has released it, in all the blocks of the cluster if the ring
    is `multicast`. `offset` is where the ring's mbarriers lie in shared memory.
    The front end names a ring's buffers directly, and `bind-slots` makes each use refer to the current slot.
  }];
  let arguments = (ins I64Attr:$slots, OptionalAttr<I64Attr>:$offset, UnitAttr:$multicast);
  let results = (outs Tile_Ring:$result);
  let assemblyFormat = "`slots` $slots attr-dict";
}

def Tile_ProduceOp : Tile_Op<"ring.produce", [NoTerminator, SingleBlock]> {
  let summary = "Acquires the next slot, which is the body's argument, and fills it";
  let description = "The slot is full once the body has run, and its bulk and asynchronous loads have landed.";
  let arguments = (ins Tile_Ring:$ring);
  let regions = (region SizedRegion<1>:$bodyRegion);
  let assemblyFormat = "$ring attr-dict-with-keyword $bodyRegion";
  let hasVerifier = 1;
}

def Tile_ConsumeOp : Tile_Op<"ring.wait"> {
  let summary = "Waits until the consumer's next slot is full";
  let arguments = (ins Tile_Ring:$ring);
  let results = (outs Index:$slot);
  let assemblyFormat = "$ring attr-dict";
}

def Tile_ReleaseOp : Tile_AccessOp<"ring.release"> {
  let summary = "Lets the producer refill the oldest slot of these buffers that the consumer still holds";
  let arguments = (ins Tile_Ring:$ring, Variadic<Tile_Buffer>:$buffers);
  let assemblyFormat = "$ring (`of` $buffers^ `:` qualified(type($buffers)))? attr-dict";
}

def Tile_LendOp : Tile_Op<"ring.lend"> {
  let summary = "Fills the one slot of a ring that has no buffers: the role that waits may now read what this one wrote";
  let arguments = (ins Tile_Ring:$ring);
  let assemblyFormat = "$ring attr-dict";
}

def Tile_ReclaimOp : Tile_Op<"ring.reclaim"> {
  let summary = "Waits until what was lent has been released";
  let arguments = (ins Tile_Ring:$ring);
  let assemblyFormat = "$ring attr-dict";
}

def Tile_ClusterGatherOp : Tile_AccessOp<"cluster_gather"> {
  let summary = "Sends a shared buffer to the blocks of the cluster, and waits for theirs";
  let description = [{
    The bits of `members` are the ranks that take part, and `turn` counts the earlier runs. The inbox has 16 bytes of
    mbarriers, then one or two `slots`, which the turns use alternately. A slot has a place for the source of each rank.
  }];
  let arguments = (ins Tile_Buffer:$source, Tile_Buffer:$inbox, Index:$turn, Index:$members, I64Attr:$slots);
  let assemblyFormat = [{
    $source `into` $inbox `turn` $turn `members` $members `slots` $slots attr-dict
    `:` qualified(type($source)) `,` qualified(type($inbox))
  }];
  let extraClassDeclaration = "static constexpr int64_t kHeaderBytes = 16;";
}

def Tile_RoleOp : Tile_Op<"role", [NoTerminator, SingleBlock, NoRegionArguments, HasParent<"KernelOp">]> {
  let summary = "Code that one range of the block's threads runs, beside the other roles";
  let description = [{
    Roles end their kernel's body, and take the block's threads in order. Inside one, thread indices and barriers
    are the role's own. A `one_thread` role's body is run by its first thread alone. `registers` is each thread's
    budget, where roles share the register file unequally.
  }];
  let arguments = (ins StrAttr:$name, I64Attr:$threads, UnitAttr:$one_thread, OptionalAttr<I64Attr>:$registers);
  let regions = (region SizedRegion<1>:$bodyRegion);
  let assemblyFormat = "$name `threads` $threads attr-dict-with-keyword $bodyRegion";
  let hasVerifier = 1;
}

def Tile_TmemOp : Tile_Op<"tmem"> {
  let summary = "Takes so many columns of tensor memory for the whole kernel";
  let description = [{
    `offset` is where shared memory holds the mbarriers at which products end, and then the columns' address.
  }];
  let arguments = (ins I64Attr:$columns, OptionalAttr<I64Attr>:$offset);
  let assemblyFormat = "`columns` $columns attr-dict";
}

def Tile_CommitOp : Tile_Op<"commit"> {
  let summary = "Closes a group of asynchronous copies, which may be empty";
  let assemblyFormat = "attr-dict";
}

def Tile_WaitOp : Tile_AccessOp<"wait"> {
  let summary = "Waits until at most `pending` groups of a queue are unfinished";
  let description = "`buffers` are those that the finished groups may have been using.";
  let arguments = (ins Tile_Queue:$queue, I64Attr:$pending, Variadic<Tile_Buffer>:$buffers);
  let assemblyFormat = "$queue `pending` $pending (`for` $buffers^ `:` qualified(type($buffers)))? attr-dict";
}

def Tile_DrainOp : Tile_Op<"drain"> {
  let summary = "Waits until this thread's TMA stores have written global memory, and fences its ordinary stores against later ones";
  let description = "With a barrier after it, it orders stores that may meet in a tensor.";
  let assemblyFormat = "attr-dict";
}

def Tile_BarrierOp : Tile_Op<"barrier"> {
  let summary = "Waits for all threads of the block, or of the role, and orders their memory accesses";
  let assemblyFormat = "attr-dict";
}

def Tile_OrderWaitOp : Tile_Op<"order.wait"> {
  let summary = "Waits until the previous warpgroup of the role has arrived at the order barrier";
  let description = "It orders no memory. With `only_first`, the other warpgroups skip it.";
  let arguments = (ins UnitAttr:$only_first);
  let assemblyFormat = "attr-dict";
}

def Tile_OrderArriveOp : Tile_Op<"order.arrive"> {
  let summary = "Lets the next warpgroup go on; the first follows the last";
  let description = "With `only_last`, the other warpgroups skip it.";
  let arguments = (ins UnitAttr:$only_last);
  let assemblyFormat = "attr-dict";
}

def Tile_FenceOp : Tile_Op<"proxy_fence"> {
  let summary = "Orders this thread's ordinary accesses to shared memory before later ones of the async proxy";
  let assemblyFormat = "attr-dict";
}

def Tile_WaveReduceOp : Tile_AccessOp<"wave_reduce"> {
  let summary = "The part of a reduction that needs no memory: over registers, then across a wave's lanes";
  let description = [{
    Both operands are fragments of one rank. Along `dimension`, the destination has one element for each
    group of threads that shuffles cannot join; or one for each thread, which takes no shuffles.
  }];
  let arguments = (ins Tile_Reduction:$kind, Tile_Buffer:$source, Tile_Buffer:$destination, I64Attr:$dimension);
  let assemblyFormat = [{
    $kind $source `along` $dimension `into` $destination attr-dict
    `:` qualified(type($source)) `,` qualified(type($destination))
  }];
}
