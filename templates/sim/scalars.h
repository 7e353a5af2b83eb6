// Scalars on the simulator: the shared definitions, over the host's C library.
#pragma once

#include "tlc/perturbation.h"

#define TLC_DEVICE inline
#define TLC_LIBM(function)                                                                                   \
  [](auto... operands) { return library_result<is_exact(#function)>(__builtin_##function(operands...)); }

namespace tlc {
/// C's rint would follow the rounding mode of a perturbed run, as an old glibc's remainder does, and glibc
/// before 2.25 has no roundeven.
inline double round_to_even(double x) {
  const bool is_tie = __builtin_fabs(x - __builtin_trunc(x)) == 0.5;
  return is_tie ? 2 * __builtin_round(x / 2) : __builtin_round(x);
}
} // namespace tlc
#define __builtin_rint tlc::round_to_even
#define __builtin_rintf(x) f32(tlc::round_to_even(x))

#include "tlc/floats.h"

namespace tlc {

/// A GPU's `value` may differ in its last bits, and so round to the neighbour on its other side.
template <class Narrow>
Narrow narrow_either_way(f32 value) {
  struct Unspecialised : Narrow {};
  Narrow result = narrow<Unspecialised>(value);
  const int direction = error_direction();
  if (direction == 0 || !(direction > 0 ? widen(result) < value : widen(result) > value))
    return result;
  const int step = (value > 0) == (direction > 0) ? 1 : -1;
  const u32 magnitude = result.bits % Narrow::kSign;
  // A step to or from zero, infinity or NaN would take more than a carry.
  if (magnitude > 1 && magnitude < Narrow::kLargest)
    result.bits += step;
  return result;
}

#define TLC_NARROW_EITHER_WAY(T)                                                                             \
  template <>                                                                                                \
  inline T narrow<T>(f32 value) {                                                                            \
    return narrow_either_way<T>(value);                                                                      \
  }
TLC_NARROW_EITHER_WAY(f16)
TLC_NARROW_EITHER_WAY(bf16)
TLC_NARROW_EITHER_WAY(e4m3)
TLC_NARROW_EITHER_WAY(e5m2)
TLC_NARROW_EITHER_WAY(e4m3fnuz)
TLC_NARROW_EITHER_WAY(e5m2fnuz)
#undef TLC_NARROW_EITHER_WAY

// C's fmin and fmax may return either zero.

template <class T>
TLC_DEVICE T float_min(T a, T b) {
  return a < b || isnan(b) || (a == b && __builtin_signbit(convert<f64>(a))) ? a : b;
}

template <class T>
TLC_DEVICE T float_max(T a, T b) {
  return a > b || isnan(b) || (a == b && __builtin_signbit(convert<f64>(b))) ? a : b;
}

template <class T>
TLC_DEVICE T rsqrt(T x) {
  return convert<T>(library_result<false>(1 / sqrt(convert<f64>(x))));
}

// Fast math permits approximations; it does not require them. A perturbed run errs by the bound that the PTX
// ISA gives each instruction, in terms of its operand x and its result y, and by what flushing loses.
namespace fast {

#define TLC_APPROXIMATION(name, bound)                                                                       \
  template <class T>                                                                                         \
  TLC_DEVICE T name(T operand) {                                                                             \
    const int direction = error_direction();                                                                 \
    if (direction == 0 || !isfinite(operand))                                                                \
      return tlc::name(operand);                                                                             \
    const f64 x = convert<f64>(operand), y = tlc::name(x);                                                   \
    return convert<T>(isfinite(y) ? y + direction * ((bound) + 0x1p-126) : y);                               \
  }
TLC_APPROXIMATION(cos, 0x1p-21 * (2 + fabs(x) / 4))
TLC_APPROXIMATION(sin, 0x1p-21 * (2 + fabs(x) / 4))
TLC_APPROXIMATION(exp, 0x1p-22 * (1 + fabs(x)) * y)
TLC_APPROXIMATION(exp2, 0x1p-22 * y)
TLC_APPROXIMATION(log, 0x1p-22 * (1 + fabs(y)))
TLC_APPROXIMATION(log2, 0x1p-22 * (1 + fabs(y)))
TLC_APPROXIMATION(rsqrt, 0x1p-22 * y)
TLC_APPROXIMATION(sqrt, 0x1p-23 * y)
TLC_APPROXIMATION(tanh, 0x1p-11 * fabs(y))
#undef TLC_APPROXIMATION

template <class T>
TLC_DEVICE T div(T a, T b) {
  return convert<T>(library_result<false>(convert<f32>(a) / convert<f32>(b)));
}

} // namespace fast

} // namespace tlc
