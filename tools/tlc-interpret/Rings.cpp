#include "tools/tlc-interpret/Rings.h"

#include <algorithm>
#include <utility>

namespace tlc::interpreter {
namespace {

/// Leaves the buffer unwritten.
std::vector<Byte> takeBytes(Storage& buffer) {
  return std::exchange(buffer.bytes, std::vector<Byte>(buffer.size));
}

} // namespace

void Rings::startRole(const std::vector<Name>& awaited) {
  Role& role = roles_.emplace_back();
  for (const Name ring : awaited)
    role.awaited[ring] = {};
}

void Rings::finishRole() {
  for (const auto& [ring, progress] : roles_.back().awaited)
    if (progress.waited != std::ssize(rings_[ring].turns))
      throw Undefined("this role takes fewer turns of a ring than the one that fills it");
  shown_.clear();
  products_.clear();
}

void Rings::produce(Name ring, const std::vector<Storage*>& buffers, const std::function<void()>& fill) {
  std::vector<Contents>& turns = rings_[ring].turns;
  roles_.back().steps.push_back({Step::Kind::Fill, {ring, std::ssize(turns)}});
  Contents contents;
  for (Storage* buffer : buffers)
    contents.emplace_back(buffer, takeBytes(*buffer));
  fill();
  for (auto& [buffer, bytes] : contents) {
    std::swap(buffer->bytes, bytes);
    for (Byte& byte : bytes) // The ring orders the filler's accesses before the readers'.
      byte.claimCount = 0;
  }
  turns.push_back(std::move(contents));
}

void Rings::wait(Name ring) {
  const Turn turn{ring, roles_.back().awaited[ring].waited++};
  if (turn.number == std::ssize(rings_[ring].turns))
    throw Undefined("this role takes more turns of this ring than the one that fills it");
  roles_.back().steps.push_back({Step::Kind::Wait, turn});
  for (const auto& [buffer, bytes] : rings_[ring].turns[turn.number]) {
    buffer->bytes = bytes;
    shown_[buffer] = turn;
  }
}

void Rings::release(Name ring) {
  Progress& progress = roles_.back().awaited[ring];
  if (progress.released == progress.waited)
    throw Undefined("this role holds no slot of this ring");
  const Turn turn{ring, progress.released++};
  for (const std::vector<Turn>& read : products_)
    if (std::ranges::count(read, turn) > 0)
      throw Undefined("this slot is released before T.gemm_wait has finished a product that reads it");
  roles_.back().steps.push_back({Step::Kind::Release, turn});
  if (progress.released == progress.waited)
    for (const auto& [buffer, bytes] : rings_[ring].turns.front())
      takeBytes(*buffer);
}

void Rings::startProduct(const std::vector<const Storage*>& operands) {
  std::vector<Turn>& read = products_.emplace_back();
  for (const Storage* operand : operands)
    if (const auto found = shown_.find(operand); found != shown_.end())
      read.push_back(found->second);
}

void Rings::awaitProducts(std::size_t pending) {
  while (products_.size() > pending)
    products_.pop_front();
}

// No step keeps another from being taken, so if one order of the roles reaches the end, all do.
void Rings::replay() {
  std::map<Name, std::int64_t> filled;
  for (Role& role : roles_)
    for (auto& [ring, progress] : role.awaited)
      progress = {};
  const auto isFree = [&](Turn turn) {
    return std::ranges::all_of(roles_, [&](const Role& role) {
      const auto found = role.awaited.find(turn.ring);
      return found == role.awaited.end() || turn.number < found->second.released + rings_[turn.ring].slots;
    });
  };
  const auto canGoOn = [&](const Role& role) {
    if (role.steps.empty())
      return false;
    const auto [kind, turn] = role.steps.front();
    return kind == Step::Kind::Fill ? isFree(turn) : turn.number < filled[turn.ring];
  };
  for (auto role = roles_.begin(); (role = std::ranges::find_if(roles_, canGoOn)) != roles_.end();) {
    const auto [kind, turn] = role->steps.front();
    role->steps.pop_front();
    if (kind == Step::Kind::Fill)
      ++filled[turn.ring];
    else if (kind == Step::Kind::Release)
      ++role->awaited[turn.ring].released;
  }
}

void Rings::finish() {
  replay();
  if (std::ranges::any_of(roles_, [](const Role& role) { return !role.steps.empty(); }))
    throw Undefined("a wait never ends: the role that fills its ring waits for a slot that is not released");
  *this = {};
}

} // namespace tlc::interpreter
