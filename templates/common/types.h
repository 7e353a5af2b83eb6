// The scalar types of device code. A back end's scalars.h defines TLC_DEVICE and TLC_LIBM first.
#pragma once

namespace tlc {

// Emitted source uses these names unqualified.
inline namespace types {

using i8 = signed char;
using i16 = short;
using i32 = int;
using i64 = long long;
using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned;
using u64 = unsigned long long;
using f32 = float;
using f64 = double;

/// Which codes of a floating-point format are not ordinary numbers.
enum class Specials {
  Ieee,
  OnlyNan,         ///< No infinity; all bits set is NaN.
  NanForMinusZero, ///< No infinity and no -0.
};

/// A float that is narrower than f32. Formats of one byte saturate.
template <class Bits, int MantissaBits, Specials Kind>
struct NarrowFloat {
  static constexpr int kMantissaBits = MantissaBits;
  static constexpr Specials kSpecials = Kind;
  static constexpr u32 kSign = 1u << (8 * sizeof(Bits) - 1);
  static constexpr int kBias = (kSign >> (MantissaBits + 1)) - (Kind == Specials::NanForMinusZero ? 0 : 1);
  static constexpr u32 kNan = Kind == Specials::NanForMinusZero ? kSign : kSign - 1;
  static constexpr u32 kLargest = (Kind == Specials::Ieee ? kSign - (1u << MantissaBits) : kNan) - 1;

  Bits bits;
};

using f16 = NarrowFloat<u16, 10, Specials::Ieee>;
using bf16 = NarrowFloat<u16, 7, Specials::Ieee>;
using e4m3 = NarrowFloat<u8, 3, Specials::OnlyNan>;
using e5m2 = NarrowFloat<u8, 2, Specials::Ieee>;
using e4m3fnuz = NarrowFloat<u8, 3, Specials::NanForMinusZero>;
using e5m2fnuz = NarrowFloat<u8, 2, Specials::NanForMinusZero>;

/// A block's scale, 2^(bits - 127). It has no arithmetic: the compiler converts it through its bits.
struct e8m0 {
  u8 bits;
};

} // namespace types

template <class T>
inline constexpr bool kIsNarrow = false;
template <class Bits, int MantissaBits, Specials Kind>
inline constexpr bool kIsNarrow<NarrowFloat<Bits, MantissaBits, Kind>> = true;

template <class T>
inline constexpr bool kIsFloat = kIsNarrow<T>;
template <>
inline constexpr bool kIsFloat<f32> = true;
template <>
inline constexpr bool kIsFloat<f64> = true;

template <class T>
inline constexpr bool kIsSigned = T(-1) < T(0);
template <class T>
inline constexpr int kBitsOf = 8 * sizeof(T);

template <class To, class From>
TLC_DEVICE To bit_cast(From value) {
  static_assert(sizeof(To) == sizeof(From));
  return __builtin_bit_cast(To, value);
}

/// Reads storage that was declared with another type, which a plain dereference may not.
template <class T>
TLC_DEVICE T read_bytes(const T* address) {
  T value;
  TLC_LIBM(memcpy)(&value, address, sizeof(T));
  return value;
}

template <class T>
TLC_DEVICE void write_bytes(T* address, T value) {
  TLC_LIBM(memcpy)(address, &value, sizeof(T));
}

} // namespace tlc
