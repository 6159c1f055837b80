// The vector of this copy's instruction set, and what Highway lacks: loads and stores of part of a
// vector, and a minimum and maximum that propagate NaN.
#pragma once

#include <hwy/cache_control.h>
#include <hwy/highway.h>

#include "cpu/simd/kernels.h"

/// Unrolls a loop of a fixed count fully, so that the arrays it indexes can live in registers.
#define TILEWISE_UNROLL _Pragma("GCC unroll 32")
/// For the outermost function of a kernel: all that it calls becomes one body.
#define TILEWISE_KERNEL __attribute__((flatten, noinline))

namespace tilewise::cpu {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::ScalableTag<float>;
using Integers = hn::RebindToSigned<Floats>;
using Vector = hn::Vec<Floats>;

constexpr Floats floats;
constexpr Integers integers;
constexpr int64_t lanes = HWY_MAX_BYTES / sizeof(float);
constexpr int64_t line_floats = 16;
constexpr float infinity = __builtin_inff();
constexpr float smallest_normal = 0x1p-126F;

HWY_INLINE Vector splat(float value) { return hn::Set(floats, value); }
HWY_INLINE int64_t smaller(int64_t a, int64_t b) { return a < b ? a : b; }

/// Keeps the compiler from working out, ahead of a loop, all that follows from a value. In an
/// unrolled kernel it would, and then have too few registers to hold the results.
template <typename T>
HWY_INLINE void optimization_barrier(T& value) {
  asm volatile("" : "+r"(value));
}

/// Moves a pointer on with one addition.
template <typename T>
HWY_INLINE void step(T*& pointer, int64_t stride) {
  pointer += stride;
  optimization_barrier(pointer);
}

/// sum += a * b, in the register of `sum`. Given the choice among x86's three forms of the
/// instruction, GCC moves the sums of an unrolled loop from register to register, until some spill.
HWY_INLINE void accumulate(Vector& sum, Vector a, Vector b) {
#ifdef __FMA__
  asm volatile("vfmadd231ps %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
#else
  sum = hn::MulAdd(a, b, sum);
#endif
}

#if HWY_ARCH_X86
// x86 gives the second operand if either is NaN. With a bound that is never NaN, that is enough.
HWY_INLINE Vector at_least(Vector bound, Vector x) { return hn::Max(bound, x); }
HWY_INLINE Vector at_most(Vector bound, Vector x) { return hn::Min(bound, x); }
HWY_INLINE Vector keep_nan(Vector x, Vector otherwise) {
  return hn::Or(otherwise, hn::VecFromMask(floats, hn::IsNaN(x)));
}
HWY_INLINE Vector maximum(Vector a, Vector b) { return keep_nan(b, hn::Max(b, a)); }
HWY_INLINE Vector minimum(Vector a, Vector b) { return keep_nan(b, hn::Min(b, a)); }
#else
HWY_INLINE Vector maximum(Vector a, Vector b) { return Vector(vmaxq_f32(a.raw, b.raw)); }
HWY_INLINE Vector minimum(Vector a, Vector b) { return Vector(vminq_f32(a.raw, b.raw)); }
HWY_INLINE Vector at_least(Vector bound, Vector x) { return maximum(bound, x); }
HWY_INLINE Vector at_most(Vector bound, Vector x) { return minimum(bound, x); }
#endif

HWY_INLINE Vector clamp(Vector x, Vector low, Vector high) {
  return at_most(high, at_least(low, x));
}

/// Stores the first `count` lanes, fewer than all, by halves: masked stores are slow on AMD.
template <typename D>
HWY_INLINE void store_first(D /*tag*/, hn::Vec<D> v, hn::TFromD<D>* target, int64_t count) {
  constexpr hn::Half<D> half;
  constexpr auto half_lanes = static_cast<int64_t>(hn::MaxLanes(half));
  auto rest = hn::LowerHalf(half, v);
  if ((count & half_lanes) != 0) {
    hn::StoreU(rest, half, target);
    target += half_lanes;
    rest = hn::UpperHalf(half, v);
  }
  if constexpr (half_lanes > 1) store_first(half, rest, target, count);
}

// A kernel's body is written once, and given one of these two to reach memory with.

struct Whole {
  static Vector load(const float* source) { return hn::LoadU(floats, source); }
  static void store(Vector v, float* target) { hn::StoreU(v, floats, target); }
  static Vector blank_rest(Vector v, Vector /*blank*/) { return v; }
};

/// The first `count` lanes, from 1 to fewer than all. The others load as zero.
struct Part {
  int64_t count;

  Vector load(const float* source) const {
    if constexpr (lanes > 4) {
      return hn::MaskedLoad(hn::FirstN(floats, count), floats, source);
    } else {
      Vector v = hn::InsertLane(hn::Zero(floats), 0, source[0]);
      if (count > 1) v = hn::InsertLane(v, 1, source[1]);
      if (count > 2) v = hn::InsertLane(v, 2, source[2]);
      return v;
    }
  }
  void store(Vector v, float* target) const {
    if constexpr (lanes == 16) {
      hn::BlendedStore(v, hn::FirstN(floats, count), floats, target);
    } else {
      store_first(floats, v, target, count);
    }
  }
  Vector blank_rest(Vector v, Vector blank) const {
    return hn::IfThenElse(hn::FirstN(floats, count), v, blank);
  }
};

/// Calls `body(offset, access)` for each vector of `count` floats.
template <typename Body>
HWY_INLINE void for_each_vector(int64_t count, const Body& body) {
  int64_t offset = 0;
  for (; offset + lanes <= count; offset += lanes) body(offset, Whole{});
  if (offset < count) body(offset, Part{count - offset});
}

}  // namespace
}  // namespace tilewise::cpu
