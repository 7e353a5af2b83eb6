// Groups of threads with their barriers and registers, and the steps of an asynchronous product.
#include "compiler/frontend/ir/Arithmetic.h"
#include "compiler/frontend/ir/Scalars.h"
#include "compiler/frontend/tilelang/Threads.h"
#include "dialects/tile/Ordering.h"

namespace tlc::frontend::tilelang {
namespace {

constexpr std::int64_t kNamedBarriers = 16;

std::int64_t threadsOfBlock(Context& context) { return tile::threadsAround(context.within.kernel); }

/// `with T.ws(0):` is just a branch on the thread's index, of which the passes make a group.
Value chooseWarpgroups(Call& call) {
  Context& context = call.context;
  requireThreads(call);
  if (call.rest.empty())
    fail("{} needs the number of at least one warpgroup", call.name());
  const Value own = floorDivide(context, threadIndex(context), kWarpgroup);
  Value isChosen = false;
  for (const Value argument : call.rest) {
    const std::int64_t number = toConstant(context, argument, "the number of a warpgroup");
    if (number < -1 || number * kWarpgroup >= threadsOfBlock(context))
      fail("a block of {} threads has no warpgroup {}", threadsOfBlock(context), number);
    isChosen = applyBinary(context, Operator::BitOr, isChosen,
                           number == -1 ? true : applyBinary(context, Operator::Equal, own, number));
  }
  return context.make(Directive{Directive::Kind::When, isChosen});
}

void namedBarrier(Call& call, std::string_view countParameter, bool onlyArrives) {
  Context& context = call.context;
  requireThreads(call);
  const Value id = toSize(context, call.get("barrier_id", 0), call.describeArgument("barrier_id"));
  if (const auto known = constantOf(id); known && (*known < 0 || *known >= kNamedBarriers))
    fail("{} must be from 0 to {}, not {}", call.describeArgument("barrier_id"), kNamedBarriers - 1, *known);
  const std::int64_t most = llvm::divideCeilSigned(threadsOfBlock(context), kWarp) * kWarp;
  const std::int64_t count = call.integer(countParameter, most);
  if (count < kWarp || count % kWarp != 0 || count > most)
    fail("{} counts whole warps of the block, so it must be a multiple of {} up to {}, not {}",
         call.describeArgument(countParameter), kWarp, most, count);
  context.create<tile::NamedBarrierOp>(toIndex(context, id), count, onlyArrives, false);
}

Value requestRegisters(Call& call) {
  constexpr std::int64_t kFewest = 24, kMost = 256, kStep = 8;
  requireThreads(call);
  const std::int64_t count = call.integer("reg_count");
  if (count < kFewest || count > kMost || count % kStep != 0)
    fail("{} must be a multiple of {} from {} to {}, not {}", call.describeArgument("reg_count"), kStep,
         kFewest, kMost, count);
  call.context.create<tile::RequestRegistersOp>(count);
  return {};
}

} // namespace

void requireThreads(Call& call) {
  call.context.requireKernel(call.name());
  if (call.context.within.parallel)
    fail(
        "{} cannot stand in T.Parallel, whose iterations belong to no particular thread; loop with T.serial, "
        "from T.get_thread_binding()",
        call.name());
}

void requireLanes(Call& call) {
  Context& context = call.context;
  if (!context.within.parallel || !context.within.kernel->hasAttr(tile::kLooseOrderAttribute))
    requireThreads(call);
}

void addGroups(Library& library) {
  library.addWord("ws WarpSpecialize", "*", chooseWarpgroups);
  library.extend("tlc.language.sync_threads", "barrier_id? arrive_count?",
                 [](Call& call, const auto& before) {
                   if (!call.has("barrier_id") && !call.has("arrive_count"))
                     return before(call);
                   namedBarrier(call, "arrive_count", /*onlyArrives=*/false);
                   return Value();
                 });
  library.addWord("named_barrier_arrive", "barrier_id thread_count", [](Call& call) {
    namedBarrier(call, "thread_count", /*onlyArrives=*/true);
    return Value();
  });
  library.addWord("set_max_nreg", "reg_count is_inc", requestRegisters);
  library.addWord("inc_max_nreg dec_max_nreg", "reg_count", requestRegisters);

  library.addAlias("tlc.language.wgmma_gemm", "tlc.language.gemm");
  library.addAlias("tlc.language.wgmma_gemm_sp", "tlc.language.gemm_sp");
  for (const char* path : {"tlc.language.wgmma_gemm", "tlc.language.wgmma_gemm_sp"})
    library.extend(path, "", [](Call& call, const auto& before) {
      before(call);
      llvm::cast<tile::GemmOp>(*std::prev(call.context.builder.getInsertionPoint())).setUnwaited(true);
      return Value();
    });
  for (const auto& [name, parameter] : {std::pair{"wait_wgmma", "id"}, {"warpgroup_wait", "num_mma"}})
    library.addWord(name, parameter, [parameter](Call& call) {
      requireThreads(call);
      return waitForProducts(call, parameter);
    });
  library.addWord("fence_proxy_async", "", [](Call& call) {
    requireThreads(call);
    call.context.create<tile::FenceOp>();
    return Value();
  });
}

} // namespace tlc::frontend::tilelang
