// Builds roles, and holds them and their rings to the rules.
#include "compiler/frontend/ir/Roles.h"

#include "compiler/frontend/ir/Analysis.h"
#include "compiler/frontend/ir/Regions.h"
#include "compiler/frontend/ir/Scalars.h"
#include "compiler/frontend/ir/Types.h"

namespace tlc::frontend {
namespace {

constexpr std::int64_t kWarp = 32;
constexpr std::int64_t kWarpgroup = 128;
/// Each takes one of the 16 named barriers, and so may each warpgroup.
constexpr std::int64_t kMostRoles = 7;

bool isRole(tile::RoleOp role, llvm::StringRef name) { return role && role.getName() == name; }

/// One that `T.role` made may both fill rings and read them.
bool isGeneral(tile::RoleOp role) { return role && !isRole(role, kProducer) && !isRole(role, kConsumer); }

tile::RoleOp findRole(tile::KernelOp kernel, llvm::StringRef name) {
  for (tile::RoleOp role : kernel.getBody()->getOps<tile::RoleOp>())
    if (isRole(role, name))
      return role;
  return nullptr;
}

mlir::Block* addRole(Context& context, llvm::StringRef name, std::int64_t threads) {
  std::int64_t total = threads, count = 1;
  for (tile::RoleOp other : context.within.kernel.getOps<tile::RoleOp>()) {
    total += tile::threadsAround(other);
    ++count;
  }
  if (total > limits::kThreads)
    exceedLimit("threads", limits::kThreads, "threads in all the roles of a block");
  if (count > kMostRoles)
    exceedLimit("roles", kMostRoles, "in a kernel");
  auto role = context.create<tile::RoleOp>(name, threads, name == kProducer, nullptr);
  return &role.getBodyRegion().emplaceBlock();
}

mlir::Block* createRole(Context& context, llvm::StringRef name) {
  requireTopOfKernel(context, fmt::format("T.{}", name.str()));
  if (findRole(context.within.kernel, name))
    fail("a kernel has only one T.{}", name.str());
  const std::int64_t threads = context.within.kernel.getThreadsAttr().getInt();
  if (threads % kWarpgroup != 0 || threads + kWarpgroup > limits::kThreads)
    fail("the kernel's threads are the consumer's, so they must be a multiple of {0} up to {1}, not {2}; the "
         "producer adds {0}",
         kWarpgroup, limits::kThreads - kWarpgroup, threads);
  return addRole(context, name, name == kProducer ? kWarpgroup : threads);
}

mlir::Block* createGeneralRole(Context& context, std::int64_t threads) {
  requireTopOfKernel(context, "T.role");
  tile::KernelOp kernel = context.within.kernel;
  threads = threads > 0 ? threads : tile::threadsAround(kernel);
  if (threads % kWarp != 0)
    fail("a role has whole warps, so its threads must be a multiple of {}, not {}", kWarp, threads);
  return addRole(
      context, fmt::format("role {}", llvm::count_if(kernel.getOps<tile::RoleOp>(), isGeneral) + 1), threads);
}

/// Moves each fragment, with its views, into the role that uses it. Shared memory is one role's too, unless a
/// ring orders its uses.
void giveBuffersToRoles(Context& context, tile::KernelOp kernel) {
  llvm::DenseMap<mlir::Value, tile::RoleOp> owners;
  for (const tile::Access& access : tile::accessesWithin(kernel)) {
    auto alloc = tile::rootOf(access.buffer).getDefiningOp<tile::AllocOp>();
    if (!alloc || alloc.getSlots() || alloc.getType().getSpace() == tile::Space::Local)
      continue;
    auto role = access.op->getParentOfType<tile::RoleOp>();
    if (!role.getOneThread() && owners.try_emplace(alloc, role).first->second != role)
      context.reject(access.op, fmt::format("another role uses '{}' too, and nothing orders the two; {}",
                                            alloc.getName().str(),
                                            alloc.getType().getSpace() == tile::Space::Shared
                                                ? "put it in a ring"
                                                : "give each role its own, and pass values through a ring"));
  }
  for (mlir::Operation& op : llvm::make_early_inc_range(llvm::reverse(*kernel.getBody())))
    if (auto type =
            op.getNumResults() == 1 ? llvm::dyn_cast<tile::BufferType>(op.getResult(0).getType()) : nullptr;
        type && type.getSpace() == tile::Space::Fragment)
      if (tile::RoleOp role = owners.lookup(tile::rootOf(op.getResult(0)));
          role && llvm::all_of(op.getUsers(), [&](mlir::Operation* user) { return role->isAncestor(user); }))
        op.moveBefore(role.getBody(), role.getBody()->begin());
}

/// Leaves allocations and arithmetic, and then the roles. Those of whole warpgroups come first, since a
/// warpgroup must start at a multiple of its size, and the producer's one thread comes last.
void arrangeRoles(Context& context, tile::KernelOp kernel) {
  auto roles = llvm::to_vector(kernel.getOps<tile::RoleOp>());
  if (roles.empty())
    return;
  if (roles.size() == 1 && !isGeneral(roles[0]))
    context.reject(roles[0], fmt::format("this role needs a 'with T.{}():' beside it",
                                         (isRole(roles[0], kConsumer) ? kProducer : kConsumer).str()));
  const bool hasGeneral = llvm::any_of(roles, isGeneral);
  llvm::sort(roles, [](tile::RoleOp a, tile::RoleOp b) {
    const auto rank = [](tile::RoleOp role) {
      return std::pair(role.getOneThread(), role.getThreads() % kWarpgroup != 0);
    };
    return rank(a) != rank(b) ? rank(a) < rank(b) : a->isBeforeInBlock(b);
  });
  const mlir::Block::iterator start = roles[0].getBody()->begin();
  for (mlir::Operation& op : llvm::make_early_inc_range(*kernel.getBody())) {
    if (llvm::isa<tile::AssertOp>(op))
      op.moveBefore(roles[0].getBody(), start);
    else if (llvm::isa<tile::ThreadIdOp>(op) && hasGeneral)
      context.reject(&op, "each role numbers its own threads, so ask for the thread's index inside the role");
    else if (!llvm::isa<tile::AllocOp, tile::RingOp, tile::RoleOp>(op) && !mlir::isMemoryEffectFree(&op))
      context.reject(
          &op,
          fmt::format("only allocations and arithmetic can stand outside a kernel's roles; move this into {}",
                      hasGeneral ? "a role" : "T.producer() or T.consumer()"));
  }
  for (const tile::RoleOp role : roles)
    role->moveBefore(kernel.getBody(), kernel.getBody()->end());
  kernel.walk([&](mlir::scf::ForOp loop) {
    if (loop->hasAttr(tile::kStagesAttribute))
      context.reject(loop, "in a role, a ring's slots take the place of 'num_stages'; loop with range");
  });
  giveBuffersToRoles(context, kernel);
}

void requireAllFilled(Context& context, tile::ProduceOp produce, llvm::ArrayRef<const Buffer*> unfilled) {
  if (!unfilled.empty())
    context.reject(produce,
                   fmt::format("this T.produce does not fill {}", describeBuffer(*unfilled.front())));
}

/// Any statements may fill the buffers, but only those of this ring.
void checkFill(Context& context, const Ring& ring, tile::ProduceOp produce) {
  std::vector<const Buffer*> unfilled = ring.buffers;
  for (const tile::Access& access : tile::accessesWithin(produce)) {
    auto alloc = tile::rootOf(access.buffer).getDefiningOp<tile::AllocOp>();
    if (!access.writes() || !alloc || !alloc.getSlots() || llvm::isa<tile::ReleaseOp>(access.op))
      continue;
    const auto isWritten = [&](const Buffer* buffer) { return buffer->handle == alloc; };
    if (llvm::none_of(ring.buffers, isWritten))
      context.reject(access.op, fmt::format("'{}' is in another ring, so this T.produce cannot write it",
                                            alloc.getName().str()));
    std::erase_if(unfilled, isWritten);
  }
  requireAllFilled(context, produce, unfilled);
}

/// Leaves one bulk copy into each of the ring's buffers. What computes their corners goes before.
void arrangeCopies(Context& context, const Ring& ring, tile::ProduceOp produce) {
  std::vector<const Buffer*> unfilled = ring.buffers;
  for (mlir::Operation& op : llvm::make_early_inc_range(*produce.getBody())) {
    if (llvm::isa<tile::LoadOp>(op) || mlir::isMemoryEffectFree(&op)) {
      op.moveBefore(produce);
      continue;
    }
    auto copy = llvm::dyn_cast<tile::CopyOp>(op);
    if (!copy || copy.getSource().getType().getSpace() != tile::Space::Global)
      context.reject(&op, "T.produce can hold only a T.copy from a tensor into each of the ring's buffers");
    const auto buffer = std::ranges::find(unfilled, mlir::Value(copy.getDestination()), &Buffer::handle);
    if (buffer == unfilled.end())
      context.reject(
          copy, "a copy in T.produce must fill the whole of one of the ring's buffers, and each only once");
    if (const mlir::Type source = copy.getSource().getType().getElementType(); source != dtypeOf(**buffer))
      context.reject(copy,
                     fmt::format("a copy in T.produce cannot convert {} to the {} of {}", typeName(source),
                                 typeName(dtypeOf(**buffer)), describeBuffer(**buffer)));
    copy.setKind(tile::CopyKind::Bulk);
    unfilled.erase(buffer);
  }
  requireAllFilled(context, produce, unfilled);
}

/// A ring's buffers mean a slot only where one has been acquired or waited for.
void checkUses(Context& context) {
  llvm::DenseMap<mlir::Value, std::pair<const Ring*, const Buffer*>> members;
  for (const Ring* ring : context.rings)
    for (const Buffer* buffer : ring->buffers)
      members[buffer->handle] = {ring, buffer};
  // A wait anywhere in a loop may come before all of that loop's statements, from its second iteration on.
  llvm::DenseSet<std::pair<mlir::Value, tile::RoleOp>> waitedFor;
  const auto noteWait = [&](tile::ConsumeOp wait) {
    waitedFor.insert({wait.getRing(), wait->getParentOfType<tile::RoleOp>()});
  };
  context.program.walk<mlir::WalkOrder::PreOrder>([&](mlir::Operation* op) {
    if (llvm::isa<tile::ConsumeOp, mlir::LoopLikeOpInterface>(op) && !members.empty())
      op->walk(noteWait);
    for (const mlir::Value operand : op->getOperands()) {
      const auto [ring, buffer] = members.lookup(operand);
      if (!ring)
        continue;
      const auto refuse = [&](const char* rule) {
        context.reject(op, fmt::format("{} is in a ring, so {}", describeBuffer(*buffer), rule));
      };
      if (llvm::isa<tile::ViewOp>(op))
        refuse("it cannot have a view");
      if (auto produce = op->getParentOfType<tile::ProduceOp>();
          produce && produce.getRing() == ring->handle && !llvm::isa<tile::ReleaseOp>(op))
        continue;
      auto role = op->getParentOfType<tile::RoleOp>();
      if (!role || role.getOneThread())
        refuse("the producer can only fill it, in T.produce");
      if (!waitedFor.contains({ring->handle, role}))
        refuse(isGeneral(role) ? "a role has a slot of it only in T.produce, or after T.ring_wait"
                               : "the consumer has a slot of it only after T.ring_wait");
    }
  });
  for (const Ring* ring : context.rings)
    if (llvm::none_of(ring->handle.getUsers(), llvm::IsaPred<tile::ConsumeOp>))
      context.reject(ring->handle.getDefiningOp(), "no T.ring_wait takes a slot of this ring");
}

} // namespace

void requireTopOfKernel(Context& context, std::string_view construct) {
  context.requireKernel(construct);
  if (const RunTimeBlock* block = context.within.block)
    fail("{} must stand directly in 'with T.Kernel(...)', not in the {} on line {}", construct, block->kind,
         block->location.line);
}

void requireRole(Context& context, std::string_view construct, llvm::StringRef role) {
  context.requireKernel(construct);
  if (context.within.parallel)
    fail("{} is done by the whole role, so it cannot stand in T.Parallel", construct);
  mlir::Operation* around = context.builder.getInsertionBlock()->getParentOp();
  for (; !llvm::isa<tile::RoleOp, tile::KernelOp>(around); around = around->getParentOp())
    for (const mlir::Value control : around->getOperands())
      if (!llvm::isa<tile::ProduceOp>(around) && dependsOnThread(context, Scalar{control, control.getType()}))
        fail("{} is done by the whole role, so it cannot stand where control depends on the thread",
             construct);
  if (auto found = llvm::dyn_cast<tile::RoleOp>(around); !isRole(found, role) && !isGeneral(found))
    fail("{} must stand inside 'with T.{}():' or 'with T.role():'", construct, role.str());
}

mlir::Block* createSection(Context& context, const Section& section) {
  if (section.kind == Section::Kind::Role)
    return createGeneralRole(context, section.threads);
  if (section.kind != Section::Kind::Produce)
    return createRole(context, section.kind == Section::Kind::Producer ? kProducer : kConsumer);
  requireRole(context, "T.produce", kProducer);
  auto produce = context.create<tile::ProduceOp>(inScope(context, section.ring->handle));
  if (produce->getParentOfType<tile::ProduceOp>() && isGeneral(produce->getParentOfType<tile::RoleOp>()))
    fail("one T.produce cannot stand in another");
  mlir::Block& body = produce.getBodyRegion().emplaceBlock();
  body.addArgument(context.builder.getIndexType(), produce.getLoc());
  return &body;
}

void finishRoles(Context& context) {
  for (const tile::KernelOp kernel : context.program.getBody()->getOps<tile::KernelOp>())
    arrangeRoles(context, kernel);
  for (const Ring* ring : context.rings) {
    mlir::Operation* op = ring->handle.getDefiningOp();
    const auto produces =
        llvm::to_vector(llvm::make_filter_range(op->getUsers(), llvm::IsaPred<tile::ProduceOp>));
    if (produces.empty())
      context.reject(op, "no T.produce fills this ring");
    auto filler = produces.back()->getParentOfType<tile::RoleOp>();
    for (mlir::Operation* produce : produces) {
      if (!filler->isAncestor(produce))
        context.reject(produce, "another role fills this ring too; give each its own ring");
      (filler.getOneThread() ? arrangeCopies : checkFill)(context, *ring,
                                                          llvm::cast<tile::ProduceOp>(produce));
    }
  }
  checkUses(context);
}

} // namespace tlc::frontend
