// The rings of one block: what has been put into them, and what each role holds.
#pragma once

#include "tools/tlc-interpret/Memory.h"

#include <deque>
#include <functional>

namespace tlc::interpreter {

/// Each role runs to its end before those that wait for it, and its turns are kept. What the roles did is
/// then replayed side by side, to see that none waits for ever. Each function throws `Undefined` for a
/// schedule that would hang or race.
class Rings {
public:
  using Name = const void*;

  void declare(Name ring, std::int64_t slots) { rings_[ring].slots = slots; }

  /// What follows is done by a further role, which waits for these rings.
  void startRole(const std::vector<Name>& awaited);
  void finishRole();

  /// Takes what `fill` leaves in the buffers as the ring's next turn.
  void produce(Name ring, const std::vector<Storage*>& buffers, const std::function<void()>& fill);

  /// Puts the ring's next turn into its buffers.
  void wait(Name ring);
  void release(Name ring);

  /// A product by `T.gemm_async` reads its operands until `awaitProducts` says otherwise.
  void startProduct(const std::vector<const Storage*>& operands);
  void awaitProducts(std::size_t pending);

  /// At the block's end.
  void finish();

private:
  using Contents = std::vector<std::pair<Storage*, std::vector<Byte>>>;

  struct Ring {
    std::int64_t slots = 0;
    std::vector<Contents> turns;
  };
  struct Turn {
    Name ring;
    std::int64_t number;

    bool operator==(const Turn&) const = default;
  };
  struct Step {
    enum class Kind : std::uint8_t { Fill, Wait, Release } kind;
    Turn turn;
  };
  /// Counts of a ring's turns.
  struct Progress {
    std::int64_t waited = 0, released = 0;
  };
  struct Role {
    std::map<Name, Progress> awaited;
    std::deque<Step> steps;
  };

  void replay();

  std::map<Name, Ring> rings_;
  std::vector<Role> roles_;                ///< The last one is running.
  std::map<const Storage*, Turn> shown_;   ///< The turn that each buffer means now.
  std::deque<std::vector<Turn>> products_; ///< What each unfinished product reads, the oldest first.
};

} // namespace tlc::interpreter
