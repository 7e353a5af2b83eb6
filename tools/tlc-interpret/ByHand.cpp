// What users write for the hardware: groups that wait for each other, and exchanges between lanes.
#include "tools/tlc-interpret/Interpreter.h"

using namespace mlir;

namespace tlc::interpreter {
namespace {

constexpr int kWarp = 32;

bool usesBarrier(Operation* op) {
  return isa<tile::NamedBarrierOp, tile::MbarrierArriveOp, tile::MbarrierWaitOp, tile::MbarrierLoadOp>(op);
}

/// The thread whose value one gets; the language's warps have 32 lanes.
int sourceOf(tile::ShuffleOp shuffle, int thread, Word operand) {
  const int width = static_cast<int>(shuffle.getWidth()), first = thread / width * width;
  const int step = static_cast<int>(operand % kWarp);
  switch (shuffle.getKind()) {
  case tile::ShuffleKind::From: return first + step % width;
  case tile::ShuffleKind::Up: return thread - step >= first ? thread - step : thread;
  case tile::ShuffleKind::Down: return thread + step < first + width ? thread + step : thread;
  default: return (thread ^ step) < first + width ? thread ^ step : thread;
  }
}

/// The threads of this one's warp that a mask names, which must all have come.
std::vector<int> partnersOf(int thread, Word mask, const Lanes& lanes) {
  std::vector<int> partners;
  for (int other = thread / kWarp * kWarp; other < std::min((thread / kWarp + 1) * kWarp, lanes.count());
       ++other)
    if (mask >> other % kWarp & 1)
      partners.push_back(other);
  if (!llvm::is_contained(partners, thread) ||
      !llvm::all_of(partners, [&](int other) { return lanes.has(other); }))
    throw Undefined("the lanes that come here are not those of the mask");
  return partners;
}

} // namespace

// Each arm is put off until a statement needs it finished, since it may wait for what comes later in the
// text.
bool Interpreter::startGroups(scf::IfOp branch, const Lanes& taking, const Lanes& others) {
  if (taking.none() || others.none() ||
      !branch->walk([](Operation* op) { return WalkResult(failure(usesBarrier(op))); }).wasInterrupted())
    return false;
  for (const auto& [arm, lanes] :
       {std::pair(branch.thenBlock(), taking), std::pair(branch.elseBlock(), others)})
    if (arm)
      tasks_.start(lanes, [this, arm, lanes, own = *frame_]() mutable {
        frame_ = &own;
        run(*arm, lanes);
      });
  return true;
}

void Interpreter::letOthersRun(function_ref<void()> wait) {
  Frame* const own = frame_;
  Operation* const op = current_;
  wait();
  frame_ = own;
  current_ = op;
}

Barrier& Interpreter::mbarrierOf(Value array, Value index, int lane) {
  const Word place = words(index)[lane];
  if (place >= array.getDefiningOp<tile::MbarriersOp>().getArrivals().size())
    throw Undefined("there is no mbarrier at this index");
  return barriers_[{array.getDefiningOp(), place}];
}

void Interpreter::run(tile::MbarrierWaitOp wait, const Lanes& lanes) {
  for (const int lane : lanes.active()) {
    const Barrier& barrier = mbarrierOf(wait.getBarriers(), wait.getIndex(), lane);
    const Word parity = words(wait.getParity())[lane];
    letOthersRun([&] { tasks_.await([&] { return (barrier.phase ^ parity) % 2 != 0; }); });
  }
}

void Interpreter::run(tile::NamedBarrierOp named, const Lanes& lanes) {
  std::map<const Barrier*, std::int64_t> phases;
  for (const int lane : lanes.active()) {
    Barrier& barrier = barriers_[{nullptr, words(named.getId())[lane]}];
    phases[&barrier] = barrier.phase;
    barrier.arrive(named.getCountAttr().getInt());
  }
  const auto haveEnded = [&] {
    return llvm::all_of(phases, [](const auto& entry) { return entry.first->phase > entry.second; });
  };
  if (!named.getOnlyArrives())
    letOthersRun([&] { tasks_.await(haveEnded); });
}

void Interpreter::run(tile::AsyncVectorOp vector, const Lanes& lanes) {
  auto source = vector.getSource().getDefiningOp<tile::SliceOp>();
  auto destination = vector.getDestination().getDefiningOp<tile::SliceOp>();
  const Lanes wanting = lanes.where(words(vector.getWanted()));
  for (const std::int64_t step : llvm::seq(vector.getSource().getType().getShape().front())) {
    // An operand that is no slice is a whole row.
    const auto touch = [&](tile::SliceOp slice, Value whole, const auto& access) {
      Values indices = slice ? values(slice.getOffsets()) : Values(1);
      const Words last = lanes.gather([&](int lane) { return (slice ? (*indices.back())[lane] : 0) + step; });
      indices.back() = &last;
      access(tileOf(slice ? slice.getSource() : whole).buffer, indices);
    };
    Words loaded = Words::uniform(0);
    if (!wanting.none())
      touch(source, vector.getSource(),
            [&](const Buffer& buffer, const Values& at) { loaded = wanting.load(buffer, at, nextAccess()); });
    touch(destination, vector.getDestination(), [&](const Buffer& buffer, const Values& at) {
      lanes.store(buffer, at, nextAccess(),
                  lanes.gather([&](int lane) { return wanting.has(lane) ? loaded[lane] : 0; }));
    });
  }
}

bool Interpreter::runByHand(Operation* op, const Lanes& lanes) {
  bool isKnown = true;
  llvm::TypeSwitch<Operation*>(op)
      .Case<tile::MbarrierWaitOp, tile::NamedBarrierOp, tile::AsyncVectorOp>(
          [&](auto known) { run(known, lanes); })
      .Case([&](tile::MbarrierLoadOp load) { run(*load.getBody(), lanes); })
      .Case([&](tile::MbarrierArriveOp arrival) {
        const ArrayRef<std::int64_t> needed =
            arrival.getBarriers().getDefiningOp<tile::MbarriersOp>().getArrivals();
        for (const int lane : lanes.active()) {
          Barrier& barrier = mbarrierOf(arrival.getBarriers(), arrival.getIndex(), lane);
          barrier.arrive(needed[words(arrival.getIndex())[lane]]);
        }
      })
      .Case([&](tile::ShuffleOp shuffle) {
        words(shuffle) = lanes.gather([&](int thread) {
          const int source = sourceOf(shuffle, thread, words(shuffle.getLane())[thread]);
          if (!llvm::is_contained(partnersOf(thread, words(shuffle.getMask())[thread], lanes), source))
            throw Undefined("this shuffle reads a lane that takes no part in it");
          return words(shuffle.getValue())[source];
        });
      })
      .Case([&](tile::MatchOp match) {
        const Words& value = words(match.getValue());
        words(match) = lanes.gather([&](int thread) {
          Word found = 0;
          for (const int other : partnersOf(thread, words(match.getMask())[thread], lanes))
            found |= Word{value[other] == (match.getValue().getType().isInteger(1) ? 1 : value[thread])}
                     << other % kWarp;
          return found;
        });
      })
      .Case([](tile::CallOp) { throw std::runtime_error("C is not interpreted; the simulator runs it"); })
      // A vector reads its slices' corners itself, since each thread has its own.
      .Case([&](tile::SliceOp slice) {
        isKnown = llvm::all_of(slice->getUsers(), llvm::IsaPred<tile::AsyncVectorOp>);
      })
      .Case<tile::MbarriersOp, tile::MbarrierExpectOp, tile::CommitOp, tile::FenceOp, tile::WaveBarrierOp,
            tile::RequestRegistersOp>([](auto) {})
      .Default([&](Operation*) { isKnown = false; });
  return isKnown;
}

} // namespace tlc::interpreter
