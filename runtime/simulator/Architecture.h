// What the hardware behind a target's name has, by the vendors' manuals and not by the compiler's table.
#pragma once

#include "templates/sim/host.h"

#include <cstdint>
#include <string>

namespace tlc::simulator {

/// NVIDIA's come first, each with the warp instructions of those before it up to `Blackwell`.
enum class Generation : std::uint8_t {
  Volta,
  Turing,
  Ampere,
  Ada,
  Hopper,
  Blackwell,
  Blackwell10, ///< With what only capability 10.x has.
  Blackwell12, ///< With what only capability 12.x has.
  Cdna2,
  Cdna3,
  Cdna4,
  Rdna3,
  Rdna4
};

class Architecture {
public:
  /// Throws a `tlc::Error` for a target that has no model.
  explicit Architecture(std::string target);

  const std::string& name() const { return name_; }
  int waveSize() const {
    return generation_ >= Generation::Cdna2 && generation_ <= Generation::Cdna4 ? 64 : 32;
  }

  /// Whether this has the warp instructions that came with `generation`.
  bool includes(Generation generation) const;
  /// Throws a `Fault` if it is missing.
  void require(int line, Feature feature) const;

private:
  std::string name_;
  Generation generation_;
};

} // namespace tlc::simulator
