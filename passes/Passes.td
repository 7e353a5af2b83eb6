// What each pass does, in the order of Pipeline.cpp. `tools/document` makes docs/passes.md of this.

class Group<string text> { string summary = text; }
class Pass<string flag, string text> {
  Group group = ?;
  string name = flag;
  string description = text;
}

def Distribute : Group<"Each product gets an instruction, and each fragment a layout.">;
def Schedule : Group<[{
  Loads run ahead, and shared buffers get their offsets. If a kernel does not fit in shared memory, the group runs
  again with fewer stages, or without staged loads, staged stores or persistence, and the fastest prediction wins.
}]>;
def Synchronise : Group<"See [synchronization.md](synchronization.md).">;
def Lower : Group<"From what a block does to one thread's code.">;

let group = Distribute in {
def : Pass<"expand-cluster-reductions", [{
  Has each block of a cluster send its tile to the others, and fold what it gets: through distributed shared memory,
  or without clusters through a scratch tensor. It pads the grid with blocks that do nothing.
}]>;
def : Pass<"apply-assumptions", [{
  Writes what the variant may assume of its arguments into the program: strides, alignment, divisors and ranges.
}]>;
def : Pass<"check-accesses", "Refuses a provable overrun of a buffer, or clash between parallel iterations.">;
def : Pass<"check-variables", "Warns where a result depends on which iterations of a parallel loop a thread happened to run.">;
def : Pass<"forward-variables", "Within an iteration of a parallel loop, replaces the reads of an integer variable by what it was given.">;
def : Pass<"bound-variables", "Finds the range and a divisor of all that each integer variable is ever given.">;
def : Pass<"lift-indices", [{
  Redoes typed arithmetic such as `T.int64(block) * 128 + i` on indices, for the subscripts and comparisons that use it, where that gives the same number.
}]>;
def : Pass<"unroll-loads", "Unrolls a short loop that only loads the parts of a pipelined tile, such as its pages.">;
def : Pass<"unroll-neighbours", "Unrolls a short loop over `Y[4 * j + n]` within a parallel one, so that several j can share a vector.">;
def : Pass<"simplify", [{
  Uses ranges and divisibility to decide comparisons, and to make divisions cheap or remove them. Takes `pow` and the like out of loops that do not change them.
}]>;
def : Pass<"merge-branches", [{
  In a parallel loop, makes one store of those that both arms of a branch make to one element. Where data choose between two values,
  or a gather between one and a constant, loads both from the tensors that nobody writes.
}]>;
def : Pass<"fold-windows", "Makes a plain view of windows that only reshape a contiguous image.">;
def : Pass<"form-groups", "Makes a group of each arm of a branch on the thread's index that holds tile statements or barriers.">;
def : Pass<"agree-on-control", [{
  In TileLang's kernels, where each thread has loaded or been sent the condition or the bounds around a tile statement,
  gives all of them the first thread's, and stops the launch if another differs.
}]>;
def : Pass<"assign-fragments", [{
  Leaves each fragment with one range of threads. A group that writes it takes over the block's statements on it; one that
  only reads it gets it in shared memory.
}]>;
def : Pass<"merge-groups", "Gives each range of threads one group, with its own copy of the loops around its pieces.">;
def : Pass<"isolate-groups", "Has each group number its threads from 0, and declare its own fragments.">;
def : Pass<"bind-lanes", "Gives the iterations of a parallel loop that exchanges values between lanes to the threads in order.">;
def : Pass<"settle-hand-sync", [{
  Checks barriers that are written by hand against the target, and keeps their loops in order. In a kernel with none, drops the
  waits and fences that its user has spelt out.
}]>;
def : Pass<"expand-per-thread-copies", "Turns the copies and fills of one thread's own arrays into its own loops.">;
def : Pass<"absorb-loops", "Makes a serial loop over a row, or over short rows, an axis of the parallel loop around it or inside it, if its iterations are independent.">;
def : Pass<"arrange-axes", "Splits, joins and reorders the axes of a parallel loop, so that they are those of its buffers and the last runs along their rows.">;
def : Pass<"hoist-loops", "Moves a serial loop that walks down a tensor's columns out of its parallel loop, whose variables become fragments.">;
def : Pass<"prepare-fragments", [{
  Folds a fragment's views into its subscripts, or else moves it to shared memory. Moves a reduction's source to a fragment.
}]>;
def : Pass<"dispatch-gemms", [{
  Picks each product's instruction from the target's table, and puts the operands where it takes them. Without one, the
  product becomes multiply-adds.
}]>;
def : Pass<"unpack-buffers", "Makes bytes of memory that holds a narrower type. Its loads and stores then name a field.">;
def : Pass<"rotate-rows", [{
  Where rows start off 16-byte boundaries, rotates the columns among the threads so that each thread's run starts on one.
}]>;
def : Pass<"infer-layouts", [{
  Guesses each fragment's layout. Those of matrix instructions spread through the loops that use them. An A of wgmma that could
  reach its registers only through shared memory stays there.
}]>;
def : Pass<"defer-reductions", [{
  Has each thread keep its own part of a reduction that a loop only folds into, or with fast math also scales. The shuffles and the barrier then
  come once, after the loop.
}]>;
def : Pass<"expand-reductions", "Spells out reductions and scans: registers, then shuffles, then shared memory.">;
}

let group = Schedule in {
def : Pass<"extract-loads", [{
  Makes a statement of each load that a pipelined loop has inside a parallel loop, or sends straight to a fragment, so that it can
  run ahead.
}]>;
def : Pass<"form-transfers", [{
  Takes the stores and atomics out of a loop over a product's result. They become a copy if they cover a box, and otherwise
  a loop of their own that reads whole rows from shared memory. A loop that only sends a shared tile to a box becomes a copy too.
}]>;
def : Pass<"stage-stores", [{
  Sends a product's result to global memory through shared memory, in pieces: one is written while the other drains.
}]>;
def : Pass<"swizzle-shared", "Cuts shared matrices into swizzled columns, as TMA and wgmma expect and as spares the banks.">;
def : Pass<"check-hand-copies", "Finishes a copy that was started by hand at once, if TMA or cp.async cannot carry it out.">;
def : Pass<"choose-stores", "Hands copies out of fragments to stmatrix, and out of shared memory to TMA, where that is legal.">;
def : Pass<"store-by-warp", "Lets each warp send its own 16 rows, or its part of them, out by TMA, so that an epilogue needs no barrier.">;
def : Pass<"bind-slots", "Checks the rings and roles that a user wrote, and binds each use of a ring's buffer to the current slot.">;
def : Pass<"form-rings", [{
  Turns the loads, gathers and tickets that a producer can run ahead into rings, and lends it what the consumers have written.
}]>;
def : Pass<"expand-windows", "Makes gathers of the windows that TMA does not load.">;
def : Pass<"carry-operands", [{
  Has a pipelined `mma` product multiply its last operands after the next iteration's barrier, if the registers allow.
}]>;
def : Pass<"stage-loads", [{
  Gives the remaining loads of a pipelined loop somewhere to arrive early: slots of their buffer, by cp.async, or a fragment.
}]>;
def : Pass<"expand-copies", "Turns the other copies and fills into parallel loops.">;
def : Pass<"resolve-layouts", [{
  Gives each parallel loop a layout. A fragment that then lies in the wrong threads is shuffled within each wave, or passes through
  shared memory. Loads from shared memory that would wait behind a loop's stores or branches move ahead of it.
}]>;
def : Pass<"form-clusters", [{
  Runs neighbouring blocks as a cluster, in which each fetches a part of their common tiles for all. They must load in step.
  Unless the kernel asks for a cluster, it takes pairs with more than a quarter of their loads in common, on a grid that is known
  to be even: either a constant one, if each multiprocessor will load 1 MiB, or one that is written as a multiple of 2.
}]>;
def : Pass<"linearize-grid", [{
  Gives the grid one dimension, ordered in panels and padded to whole clusters. A kernel with rings becomes persistent, unless its trip counts differ from
  block to block. If those only grow or only shrink along a dimension, the long blocks start first.
}]>;
def : Pass<"split-roles", "Gives the labelled statements to an added warpgroup, with the control flow that they need.">;
def : Pass<"hoist-indices", "Loads the indices of a gather once, before its loop, where no iteration changes them.">;
def : Pass<"schedule-loops", [{
  Labels each statement of a pipelined loop with a stage and an order, from the loop's dependences and a model of the
  multiprocessor. See [scheduling.md](scheduling.md).
}]>;
def : Pass<"split-issuer", [{
  Gives the `tcgen05` products of a loop over tiles to an added role of one thread, if they only read rings. Their sums reach the
  consumer through a ring in tensor memory.
}]>;
def : Pass<"expand-stages", "Builds each labelled loop's prologue, steady loop and epilogue, for any number of iterations.">;
def : Pass<"overlap-epilogues", "Runs a tile's epilogue behind the first steps of the block's next tile, where registers allow it.">;
def : Pass<"place-twins", [{
  Gives each fragment that a `tcgen05` product uses a twin in tensor memory, and copies between the two where a statement needs the
  value on the other side.
}]>;
def : Pass<"place-waits", "Waits for asynchronous products and stores just before something else needs their buffers.">;
def : Pass<"allocate-tmem", "Gives each twin its columns of tensor memory. Twins that are never live together share them.">;
def : Pass<"allocate-shared", "Gives each shared buffer and ring its offset. Buffers that are never live together share bytes.">;
}

let group = Synchronise in {
def : Pass<"budget-registers", "Shares the registers among the roles by their needs, and fits two blocks on a multiprocessor where it can.">;
def : Pass<"insert-barriers", "Puts a barrier wherever a thread might touch memory that another has not finished with.">;
def : Pass<"split-branches", "Lifts barriers out of branches that only some threads take.">;
def : Pass<"inject-fences", "Orders ordinary accesses to shared memory before those of TMA and wgmma.">;
def : Pass<"stagger-warpgroups", "Has three or more warpgroups start their overlapped products in turn.">;
}

let group = Lower in {
def : Pass<"stamp-lines", "In a [traced](profiling.md) program, reads the clock wherever a role comes to another line, or waits.">;
def : Pass<"lower-to-simt", "Rewrites `tile` as `simt`. `simplify` then runs again.">;
def : Pass<"split-offsets", "Splits each offset into what leaves the loop, what changes in it, and an immediate.">;
def : Pass<"invert-divisors", "Turns a division by a number that is known at launch into a multiplication.">;
def : Pass<"narrow-indices", "Does index arithmetic in 32 bits wherever its range is proved to fit.">;
def : Pass<"guard-shifts", [{
  Rewrites or hides the shifts that [NVIDIA's compilers miscompile](targets.md#faults-of-nvidias-compilers).
}]>;
def : Pass<"guard-extremes", "Keeps chains of signed minima or maxima from the instruction that ptxas miscompiles.">;
def : Pass<"overlap-launches", [{
  Lets a kernel start and set itself up while the one before it ends, unless it loads after it has stored.
}]>;
def : Pass<"keep-loops-rolled", "Keeps the vendors' compilers from unrolling a loop over tiles.">;
}
