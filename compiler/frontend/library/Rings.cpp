// The words for rings and roles, with which a kernel is scheduled by hand.
#include "compiler/frontend/ir/Roles.h"
#include "compiler/frontend/ir/Scalars.h"
#include "compiler/frontend/library/Library.h"

namespace tlc::frontend {
namespace {

Value newRing(Call& call) {
  Context& context = call.context;
  requireTopOfKernel(context, call.name());
  const std::int64_t slots = call.count("slots", 1);
  if (slots > limits::kSlots)
    exceedLimit("slots", limits::kSlots, "in a ring");
  if (call.rest.empty())
    fail("T.alloc_ring needs at least one shared buffer");

  Ring* ring = context.make(Ring{});
  for (const Value member : call.rest) {
    const auto* buffer = member.as<Buffer>();
    auto alloc = buffer ? inScope(context, buffer->handle).getDefiningOp<tile::AllocOp>() : nullptr;
    if (!alloc || spaceOf(*buffer) != tile::Space::Shared)
      fail("a ring holds whole buffers from T.alloc_shared, not {}",
           buffer && buffer->handle.getDefiningOp<tile::ViewOp>() ? "a view" : describe(member));
    if (alloc.getSlots())
      fail("{} is in a ring already", describe(member));
    alloc.setSlots(slots);
    ring->buffers.push_back(buffer);
  }
  ring->handle = context.create<tile::RingOp>(context.builder.getType<tile::RingType>(), slots, nullptr);
  context.rings.push_back(ring);
  return ring;
}

const Ring& ringArgument(Call& call, llvm::StringRef role) {
  requireRole(call.context, call.name(), role);
  const auto* ring = call["ring"].as<Ring>();
  if (!ring)
    fail("{} takes what T.alloc_ring made, not {}", call.name(), describe(call["ring"]));
  inScope(call.context, ring->handle);
  return *ring;
}

Value describeRole(Call& call) {
  const std::int64_t threads = call.has("threads") ? call.count("threads", 1) : 0;
  return call.context.make(Section{Section::Kind::Role, nullptr, threads});
}

Value waitForSlot(Call& call) {
  call.context.create<tile::ConsumeOp>(call.context.builder.getIndexType(),
                                       ringArgument(call, kConsumer).handle);
  return {};
}

Value releaseSlot(Call& call) {
  const Ring& ring = ringArgument(call, kConsumer);
  call.context.create<tile::ReleaseOp>(
      ring.handle, llvm::map_to_vector(ring.buffers, [](const Buffer* buffer) { return buffer->handle; }));
  return {};
}

} // namespace

void addRings(Library& library) {
  using enum Section::Kind;
  library.addWord("alloc_ring", "* slots", newRing);
  library.addWord(kProducer, "", [](Call& call) { return call.context.make(Section{Producer}); });
  library.addWord(kConsumer, "", [](Call& call) { return call.context.make(Section{Consumer}); });
  library.addWord("role", "threads?", describeRole);
  library.addWord("produce", "ring", [](Call& call) {
    return call.context.make(Section{Produce, &ringArgument(call, kProducer)});
  });
  library.addWord("ring_wait", "ring", waitForSlot);
  library.addWord("ring_release", "ring", releaseSlot);
}

} // namespace tlc::frontend
