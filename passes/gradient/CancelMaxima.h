// Takes the maxima that only steady a softmax out of the backward kernel's way.
#pragma once

#include "passes/gradient/Saves.h"
#include "passes/gradient/Shifts.h"

namespace tlc::gradient {

/// No gradient passes through such a maximum. Since any value would do for one that a loop carries, the loop
/// gets the final one from its start. Nothing then decays, what it carries are plain sums, and it needs no
/// tape.
void cancelMaxima(const Shifts& shifts, const Saves& saves);

} // namespace tlc::gradient
