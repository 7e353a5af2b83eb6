// The blocks of a grid. Those of a cluster take turns, each up to its next reduction.
#include "tools/tlc-interpret/Interpreter.h"

#include <boost/context/fiber.hpp>

using namespace mlir;

namespace tlc::interpreter {
namespace {

constexpr std::size_t kStackBytes = 8 << 20;

/// The point with this number in a box, the first dimension fastest.
Point pointOf(std::int64_t number, const Point& extents) {
  Point point;
  for (const std::int64_t extent : extents) {
    point.push_back(number % extent);
    number /= extent;
  }
  return point;
}

} // namespace

/// A block of the running cluster. It holds the interpreter's state while another block runs.
struct Interpreter::Member {
  Frame frame;
  Barriers barriers;
  Rings rings;
  int block = 0;
  Operation* reduction = nullptr; ///< At which it waits.
  std::vector<Word> elements;     ///< What it brings there, and then what it takes away.
  std::exception_ptr failure;
  boost::context::fiber scheduler, self;
};

void Interpreter::run(tile::KernelOp kernel, const Lanes& /*lanes*/) {
  const Point grid = common(kernel.getGrid());
  if (llvm::any_of(grid, [](std::int64_t extent) { return extent <= 0; }))
    return;
  ++accessor_.launch;
  const bool reduces =
      kernel.walk([](tile::ClusterReduceOp) { return WalkResult::interrupt(); }).wasInterrupted();
  const Point cluster = reduces ? Point(kernel.getCluster()->vec()) : Point(grid.size(), 1);
  Point clusters;
  for (const auto [extent, size] : llvm::zip(grid, cluster))
    clusters.push_back((extent + size - 1) / size);
  for (std::int64_t number = 0; number < countOf(clusters); ++number) {
    std::vector<Point> blocks;
    for (std::int64_t rank = 0; rank < countOf(cluster); ++rank) {
      Point block = pointOf(number, clusters);
      for (const auto [index, size, within] : llvm::zip(block, cluster, pointOf(rank, cluster)))
        index = index * size + within;
      if (std::ranges::equal(block, grid, std::less()))
        blocks.push_back(block);
    }
    reduces ? runCluster(kernel, blocks) : runBlock(kernel, blocks.front());
  }
}

void Interpreter::runBlock(tile::KernelOp kernel, const Point& indices) {
  accessor_.block = ++blocks_;
  for (const auto [argument, index] : llvm::zip(kernel.getBody()->getArguments(), indices))
    words(argument) = Words::uniform(index);
  if (kernel.getOps<tile::RoleOp>().empty())
    run(*kernel.getBody(), Lanes(static_cast<int>(kernel.getThreads())));
  else
    runRoles(kernel);
  letOthersRun([&] { tasks_.join(); });
  barriers_.clear();
}

void Interpreter::runCluster(tile::KernelOp kernel, const std::vector<Point>& blocks) {
  std::vector<Member> members(blocks.size());
  for (const auto [member, indices] : llvm::zip(members, blocks)) {
    member.frame = outermost_;
    member.self = {std::allocator_arg, boost::context::fixedsize_stack(kStackBytes),
                   [this, kernel, &member = member, &indices = indices](boost::context::fiber&& scheduler) {
                     member.scheduler = std::move(scheduler);
                     try {
                       runBlock(kernel, indices);
                     } catch (const std::exception&) {
                       member.failure = std::current_exception();
                     }
                     member.reduction = nullptr;
                     return std::move(member.scheduler);
                   }};
  }
  const auto exchangeState = [&](Member& member) {
    std::swap(outermost_, member.frame);
    std::swap(barriers_, member.barriers);
    std::swap(rings_, member.rings);
    std::swap(accessor_.block, member.block);
  };
  while (members.front().self) {
    std::vector<std::vector<Word>> parts;
    for (Member& member : members) {
      exchangeState(*(member_ = &member));
      member.self = std::move(member.self).resume();
      exchangeState(member);
      if (member.failure)
        std::rethrow_exception(member.failure);
      if (member.reduction != members.front().reduction) {
        current_ = member.reduction ? member.reduction : members.front().reduction;
        throw Undefined("only some blocks of the cluster reach this");
      }
      parts.push_back(member.elements);
    }
    if (auto reduce = cast_or_null<tile::ClusterReduceOp>(members.front().reduction)) {
      const Type type = typeOf(reduce.getBuffer().getType().getElementType());
      const std::vector<Word> result =
          TileOperations(accessor_, mustBeExact_).combine(parts, foldOf(reduce.getKind()), type);
      for (Member& member : members)
        member.elements = result;
    }
  }
}

void Interpreter::run(tile::ClusterReduceOp reduce, const Lanes& /*lanes*/) {
  Member& member = *member_;
  const Tile tile = tileOf(reduce.getBuffer());
  member.reduction = reduce;
  member.elements = TileOperations(nextAccess(), mustBeExact_).read(tile, tile.buffer.type);
  member.scheduler = std::move(member.scheduler).resume();
  TileOperations(nextAccess(), mustBeExact_).write(tile, member.elements);
}

} // namespace tlc::interpreter
