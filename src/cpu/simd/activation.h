// Functions of one variable, right over the whole range of floats, denormals, infinities and NaN
// included. A saturated function makes no denormal on the way, since Intel's CPUs are slow at
// those. The polynomials are minimax fits; each comment gives the interval and the error before
// rounding.
#pragma once

#include "cpu/simd/elementary.h"
#include "cpu/simd/vector.h"

namespace tilewise::cpu {
namespace {

/// Vectors that go through a long function side by side, a step at a time. One after another, each
/// would wait on its own steps, since a core looks only so far ahead.
struct Batch {
  static constexpr int size = 4;
  static constexpr int64_t floats = size * lanes;
  Vector vectors[size];
};

HWY_INLINE Batch load_batch(const float* values) {
  Batch batch;
  TILEWISE_UNROLL for (int i = 0; i < Batch::size; ++i) {
    batch.vectors[i] = Whole::load(values + i * lanes);
  }
  return batch;
}

HWY_INLINE void store_batch(const Batch& batch, float* values) {
  TILEWISE_UNROLL for (int i = 0; i < Batch::size; ++i) {
    Whole::store(batch.vectors[i], values + i * lanes);
  }
}

/// One step of a function that is written for both a Vector and a Batch.
template <typename Step, typename V, typename... More>
HWY_INLINE V each(const Step& step, const V& first, const More&... more) {
  if constexpr (sizeof(V) == sizeof(Vector)) {
    return step(first, more...);
  } else {
    V result;
    TILEWISE_UNROLL for (int i = 0; i < Batch::size; ++i) {
      result.vectors[i] = step(first.vectors[i], more.vectors[i]...);
    }
    return result;
  }
}

template <typename V>
HWY_INLINE V filled_like(const V& x, float value) {
  return each([&](Vector) { return splat(value); }, x);
}

/// The coefficients go from the constant term up.
template <typename V, typename... Higher>
HWY_INLINE V polynomial(const V& x, float lowest, Higher... higher) {
  if constexpr (sizeof...(higher) == 0) {
    return filled_like(x, lowest);
  } else {
    const Vector term = splat(lowest);
    const auto step = [&](Vector sum, Vector factor) { return hn::MulAdd(sum, factor, term); };
    return each(step, polynomial(x, higher...), x);
  }
}

using Exponent = hn::Vec<Integers>;

/// For exponents from -127, which gives 0, to 128, which gives infinity.
HWY_INLINE Vector power_of_two(Exponent exponent) {
  return hn::BitCast(floats, hn::ShiftLeft<23>(exponent + hn::Set(integers, 127)));
}

/// Adding 1.5 * 2^23 rounds to an integer, and leaves that integer in the low bits.
constexpr float rounder = 0x1.8p23F;

/// Below this, e^t is about to be denormal, and e^-t to overflow.
constexpr float tail_start = -87;

HWY_INLINE auto is_in_tail(Vector t) { return t < splat(tail_start); }

HWY_INLINE auto is_in_tail(const Batch& t) {
  auto any = is_in_tail(t.vectors[0]);
  TILEWISE_UNROLL for (int i = 1; i < Batch::size; ++i) any = hn::Or(any, is_in_tail(t.vectors[i]));
  return any;
}

/// `join(m, n)` for e^x = m 2^n.
template <typename V, typename Join>
HWY_INLINE V split_exp(const V& x, const Join& join) {
  const V shifted =
      each([](Vector v) { return hn::MulAdd(v, splat(1.44269504F), splat(rounder)); }, x);
  // ln 2 in two parts, of which the first times n is exact.
  const auto remainder = [](Vector v, Vector rounded) {
    const Vector n = rounded - splat(rounder);
    return hn::MulAdd(n, splat(2.12194440e-4F), hn::MulAdd(n, splat(-0.693359375F), v));
  };
  // |r| <= ln 2 / 2: relative error 3e-9.
  const V mantissa = polynomial(each(remainder, x, shifted), 1, 1, 0.49999994F, 0.166665211F,
                                0.041668389F, 0.0083687352F, 0.00138145592F);
  const auto finish = [&](Vector m, Vector rounded) {
    return join(m, hn::BitCast(integers, rounded) - hn::BitCast(integers, splat(rounder)));
  };
  return each(finish, mantissa, shifted);
}

template <typename V>
HWY_INLINE V exp(const V& x) {
  const V least = each([](Vector v) { return hn::Or(v, splat(-0.0F)); }, x);
  if (HWY_LIKELY(hn::AllFalse(floats, is_in_tail(least))))
    return split_exp(x, [](Vector m, Exponent n) { return m * power_of_two(n); });
  const auto over_the_whole_range = [](Vector v) {
    const Vector bounded = clamp(v, splat(-104), splat(89));
    return split_exp(bounded, [&](Vector m, Exponent n) {
      const Exponent half = hn::ShiftRight<1>(n);  // two steps, to reach both ends of the range
      const Vector nonzero = hn::IfThenZeroElse(bounded == splat(-104), m);  // spares an underflow
      return nonzero * power_of_two(half) * power_of_two(n - half);
    });
  };
  return each(over_the_whole_range, x);
}

/// e^-x * 2^Scale in half the steps, as `join(mantissa, power)` makes it of their product. The
/// power is the nearest one of 2. It may be from 2^-127, which gives 0, to 2^128, which gives
/// infinity. The relative error grows to 4e-7 at x = ±88.
template <int Scale = 0, typename V, typename Join>
HWY_INLINE V decay(const V& x, const Join& join) {
  const Vector shift = splat(rounder + 127 + Scale);  // leaves the bits of a float's exponent
  const V shifted = each([&](Vector v) { return hn::MulAdd(v, splat(-1.44269504F), shift); }, x);
  const auto remainder = [&](Vector v, Vector rounded) {
    const Vector n = rounded - shift;
    if constexpr (HWY_NATIVE_FMA) return hn::MulAdd(n, splat(0.693147181F), v);
    // That product would be rounded, so ln 2 goes in two parts, as above.
    return (n * splat(0.693359375F) + v) - n * splat(2.12194440e-4F);
  };
  // |r| <= ln 2 / 2: relative error 9e-8.
  const V mantissa = polynomial(each(remainder, x, shifted), 1, -0.999999702F, 0.499991477F,
                                -0.166676372F, 0.0418979861F, -0.00829031784F);
  const auto finish = [&](Vector m, Vector rounded) {
    return join(m, hn::BitCast(floats, hn::ShiftLeft<23>(hn::BitCast(integers, rounded))));
  };
  return each(finish, mantissa, shifted);
}

/// x / (1 + e^-t), for t from `tail_start` up.
template <typename V>
HWY_INLINE V over_one_plus_decay(const V& x, const V& t) {
  const V divisor = decay(each([](Vector v) { return at_most(splat(32), v); }, t),
                          [](Vector m, Vector power) { return hn::MulAdd(m, power, splat(1)); });
  return each([](Vector v, Vector by) { return v / by; }, x, divisor);
}

/// `function(x, t)`, for a function that is x e^t below `tail_start`, and is not called there.
template <typename V, typename Function>
HWY_INLINE V with_exponential_tail(const V& x, const V& t, const Function& function) {
  if (HWY_LIKELY(hn::AllFalse(floats, is_in_tail(t)))) return function(x, t);
  const auto either = [&](Vector factor, Vector exponent) {
    // e^44 keeps the digits of the power until the last product. Below -110 even t e^t is 0.
    const auto counts = hn::And(is_in_tail(exponent), exponent > splat(-110));
    const Vector raised = exp(hn::IfThenElse(counts, exponent + splat(44), splat(-infinity)));
    return hn::IfThenElse(is_in_tail(exponent), factor * raised * splat(7.78113224e-20F),
                          function(factor, at_least(splat(tail_start), exponent)));
  };
  return each(either, x, t);
}

/// x / (1 + e^-t)
template <typename V>
HWY_INLINE V times_sigmoid(const V& x, const V& t) {
  return with_exponential_tail(x, t, [](const auto& factor, const auto& exponent) {
    return over_one_plus_decay(factor, exponent);
  });
}

template <typename V>
HWY_INLINE V tanh(const V& x) {
  const V exponent = each([](Vector v) { return splat(-2) * at_most(splat(20), hn::Abs(v)); }, x);
  const V gap = over_one_plus_decay(filled_like(x, 2), exponent);
  const auto either = [](Vector v, Vector gap_to_one) {
    // |x| <= 1/2, where the other form would cancel: relative error 1e-8.
    const Vector near =
        v * polynomial(v * v, 1, -0.33333075F, 0.133249074F, -0.0529942326F, 0.0171512999F);
    return hn::IfThenElse(hn::Abs(v) < splat(0.5F), near,
                          hn::CopySignToAbs(splat(1) - gap_to_one, v));
  };
  return each(either, x, gap);
}

/// 1 over the chance that a standard normal variable exceeds x >= 0: absolute error of the chance
/// 3e-8. It is the eighth power of a polynomial, and overflows where the chance is nil.
template <typename V>
HWY_INLINE V inverse_normal_tail(const V& x) {
  const auto square = [](Vector v) { return v * v; };
  const V root =
      polynomial(x, 1.09050775F, 0.108761922F, 0.0488192551F, 0.009437331F, 0.000972695358F,
                 0.000195228786F, 7.56633381e-05F, -1.17030286e-05F, 2.63988341e-06F);
  return each(square, each(square, each(square, root)));
}

HWY_INLINE Vector erf(Vector x) {
  const Vector magnitude = hn::Abs(x);
  // x² <= 1/2, where the other form would cancel: relative error 4e-8.
  const Vector near = x * polynomial(x * x, 1.12837911F, -0.376122087F, 0.112768099F, -0.026466243F,
                                     0.00427135732F);
  const Vector deviations = at_most(splat(5), magnitude) * splat(1.41421356F);
  const Vector far = splat(1) - splat(2) / inverse_normal_tail(deviations);
  return hn::IfThenElse(magnitude < splat(0.7F), near, hn::CopySignToAbs(far, x));
}

template <typename V>
HWY_INLINE V gelu(const V& x) {
  const V magnitude = each([](Vector v) { return at_most(splat(100), hn::Abs(v)); }, x);
  const auto finish = [](Vector v, Vector size, Vector inverse_tail) {
    return at_least(hn::Zero(floats), v) - size / inverse_tail;
  };
  return each(finish, x, magnitude, inverse_normal_tail(magnitude));
}

/// (1 + tanh u) / 2 is sigmoid(2u).
template <typename V>
HWY_INLINE V gelu_tanh(const V& x) {
  const auto twice_u = [](Vector v) { return v * polynomial(v * v, 1.59576912F, 0.0713548163F); };
  return times_sigmoid(x, each(twice_u, x));
}

HWY_INLINE Vector hard_sigmoid(Vector x, Vector slope, Vector offset) {
  return clamp(hn::MulAdd(x, slope, offset), hn::Zero(floats), splat(1));
}

HWY_INLINE Vector elu(Vector x, Vector alpha) {
  const Vector far = exp(at_least(splat(-20), x)) - splat(1);
  const Vector below = hn::IfThenElse(x > splat(-0.5F), exp_minus_one(x), far);
  return hn::IfThenElse(x < hn::Zero(floats), alpha * below, x);
}

HWY_INLINE Vector softplus(Vector x) {
  const Vector e = exp(hn::Neg(hn::Abs(at_most(splat(20), x))));
  // Below this, log(1 + e) rounds to e, and its series would underflow.
  const Vector tiny = splat(0x1p-25F);
  return at_least(hn::Zero(floats), x) +
         hn::IfThenElse(e < tiny, e, log_one_plus(at_least(tiny, e)));
}

/// tanh(log(1 + e)) is n / (n + 2), for n = e (e + 2). Beyond x = 20 it rounds to 1.
HWY_INLINE Vector mish(Vector x) {
  return with_exponential_tail(x, x, [](Vector factor, Vector t) {
    const Vector e = exp(at_most(splat(20), t));
    const Vector n = e * (e + splat(2));
    return factor * (n / (n + splat(2)));
  });
}

/// Applies the part of an activation that is not a clamp. The output may be the input, and must be
/// if there is no such part.
TILEWISE_KERNEL void apply_function(const Activation& activation, const float* input, float* output,
                                    int64_t count) {
  const auto apply = [&](auto function) {
    for_each_vector(count, [&](int64_t i, auto access) {
      access.store(function(access.load(input + i)), output + i);
    });
  };
  const auto apply_in_batches = [&](auto function) {
    for (; count >= Batch::floats;
         count -= Batch::floats, input += Batch::floats, output += Batch::floats) {
      store_batch(function(load_batch(input)), output);
    }
    apply(function);
  };
  const Vector alpha = splat(activation.alpha);
  const Vector beta = splat(activation.beta);
  using enum Unary::Function;
  switch (activation.function) {
    case identity:
    case relu: return;
    case clip: return apply([&](Vector x) { return clamp(x, alpha, beta); });
    case leaky_relu:
      return apply([&](Vector x) { return hn::IfThenElse(x < hn::Zero(floats), x * alpha, x); });
    case hard_sigmoid: return apply([&](Vector x) { return cpu::hard_sigmoid(x, alpha, beta); });
    case hard_swish:
      return apply([](Vector x) { return x * cpu::hard_sigmoid(x, splat(1.0F / 6), splat(0.5F)); });
    case sigmoid:
      return apply_in_batches([](const auto& x) { return times_sigmoid(filled_like(x, 1), x); });
    case silu: return apply_in_batches([](const auto& x) { return times_sigmoid(x, x); });
    case tanh: return apply_in_batches([](const auto& x) { return cpu::tanh(x); });
    case gelu: return apply_in_batches([](const auto& x) { return cpu::gelu(x); });
    case gelu_tanh: return apply_in_batches([](const auto& x) { return cpu::gelu_tanh(x); });
    case erf: return apply([](Vector x) { return cpu::erf(x); });
    case exp: return apply_in_batches([](const auto& x) { return cpu::exp(x); });
    case sqrt: return apply([](Vector x) { return hn::Sqrt(x); });
    case reciprocal: return apply([](Vector x) { return splat(1) / x; });
    case negate: return apply([](Vector x) { return hn::Neg(x); });
    case abs: return apply([](Vector x) { return hn::Abs(x); });
    case log: return apply([](Vector x) { return cpu::log(x); });
    case sin: return apply([](Vector x) { return cpu::sin(x); });
    case cos: return apply([](Vector x) { return cpu::cos(x); });
    case floor: return apply([](Vector x) { return hn::Floor(x); });
    case ceil: return apply([](Vector x) { return hn::Ceil(x); });
    case round: return apply([](Vector x) { return hn::Round(x); });
    case elu: return apply([&](Vector x) { return cpu::elu(x, alpha); });
    case softplus: return apply([](Vector x) { return cpu::softplus(x); });
    case mish: return apply([](Vector x) { return cpu::mish(x); });
    case affine: return apply([&](Vector x) { return hn::MulAdd(x, alpha, beta); });
    case scaled_tanh: return apply([&](Vector x) { return alpha * cpu::tanh(beta * x); });
    case softsign: return apply([](Vector x) { return x / (splat(1) + hn::Abs(x)); });
    case threshold: return apply([&](Vector x) { return hn::IfThenZeroElse(x < alpha, x); });
    case asin: return apply([](Vector x) { return cpu::asin(x); });
    case acos: return apply([](Vector x) { return cpu::acos(x); });
    case atan: return apply([](Vector x) { return cpu::atan(x); });
  }
}

HWY_INLINE void apply_function(const Activation& activation, float* values, int64_t count) {
  apply_function(activation, values, values, count);
}

HWY_INLINE bool has_function(const Activation& activation) {
  return activation.function != Unary::Function::identity;
}

/// The same for `count` runs of `length` values that are `stride` apart.
HWY_INLINE void apply_function(const Activation& activation, float* values, int64_t length,
                               int64_t count, int64_t stride) {
  if (!has_function(activation)) return;
  if (stride == length) return apply_function(activation, values, length * count);
  for (int64_t i = 0; i < count; ++i) apply_function(activation, values + i * stride, length);
}

/// The same for the rows of a product, of which neighbours in memory go as one run.
HWY_INLINE void apply_function(const Gemm& gemm) {
  if (!has_function(gemm.activation)) return;
  for (int64_t first = 0, end = 1; first < gemm.rows; first = end++) {
    while (end < gemm.rows && gemm.c[end] == gemm.c[end - 1] + gemm.columns) ++end;
    apply_function(gemm.activation, gemm.c[first] + gemm.c_offset, (end - first) * gemm.columns);
  }
}

}  // namespace
}  // namespace tilewise::cpu
