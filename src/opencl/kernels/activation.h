// The elementwise functions. Which one applies is an argument, and the same for all work-items, so
// that one program serves them all.
#ifndef TILEWISE_ACTIVATION_H
#define TILEWISE_ACTIVATION_H

#include "arithmetic.h"
#include "floats.h"

// Unlike fmin and fmax, these propagate NaN.
INLINE float lesser(float a, float b) { return isnan(a) || a < b ? a : b; }
INLINE float greater(float a, float b) { return isnan(a) || a > b ? a : b; }

INLINE float clip(float x, float low, float high) {
  x = x < low ? low : x;
  return x > high ? high : x;
}

// Below t = -80, e^t is about to be denormal and e^-t to overflow. The next two functions are x e^t
// there, which keeps its digits as x e^(t + 44) e^-44.
#define TAIL_START (-80)
#define EXP_OF_MINUS_44 7.78113224e-20f

/// x / (1 + e^-t)
INLINE float4 times_sigmoid(float4 x, float4 t) {
  const float4 e = exp(t < TAIL_START ? t + 44 : -t);
  return t < TAIL_START ? x * e * EXP_OF_MINUS_44 : x / (1 + e);
}

/// tanh(log(1 + e)) is n / (n + 2), for n = e (e + 2). Beyond x = 20 it rounds to 1.
INLINE float mish(float x) {
  const float e = exp(x < TAIL_START ? x + 44 : fmin(x, 20));
  if (x < TAIL_START) return x * e * EXP_OF_MINUS_44;
  const float n = fma(e, e, e + e);
  return x * divide(n, n + 2);
}

// The next two are calls, because an unrolled store would otherwise hold dozens of copies of them.

/// Any function but those that apply_to_quad() takes itself.
static __attribute__((noinline)) float apply_to_one(float x, int function, float alpha,
                                                    float beta) {
  switch (function) {
    case unary_leaky_relu: return x < 0 ? alpha * x : x;
    case unary_hard_sigmoid: return clip(fma(alpha, x, beta), 0, 1);
    case unary_hard_swish: return x * clip(fma(x, 1.0f / 6, 0.5f), 0, 1);
    // Some drivers stop one step short of the limits of tanh and erf.
    case unary_tanh: return fabs(x) > 10 ? sign(x) : tanh(x);
    case unary_erf: return fabs(x) > 4 ? sign(x) : erf(x);
    case unary_exp: return exp(x);
    case unary_sqrt: return square_root(x);
    case unary_reciprocal: return divide(1, x);
    case unary_negate: return -x;
    case unary_log: return log(x);
    case unary_sin: return sin(x);
    case unary_cos: return cos(x);
    case unary_floor: return floor(x);
    case unary_ceil: return ceil(x);
    case unary_round: return rint(x);
    case unary_elu: return x < 0 ? alpha * expm1(x) : x;
    case unary_softplus: return greater(x, 0) + log1p(exp(-fabs(x)));
    case unary_mish: return mish(x);
    default: return fabs(x);
  }
}

/// Relu less |x| times the tail of the normal distribution, whose logarithm is the CPU's
/// polynomial.
INLINE float4 gelu(float4 x) {
  const float terms[] = {1.63814178e-07f,  -3.80791334e-06f, 3.53142641e-05f, -0.000146044651f,
                         -7.72266285e-05f, 0.00488905143f,   -0.0363891833f,  -0.318296999f,
                         -0.797885716f,    -0.693147182f};
  const float4 magnitude = fabs(x);
  float4 logarithm = terms[0];
  UNROLLED for (int i = 1; i < 10; ++i) logarithm = fma(logarithm, magnitude, (float4)terms[i]);
  return (x < 0 ? 0 : x) - (magnitude < 6 ? magnitude * exp(logarithm) : 0);
}

/// Networks spend their time in Gelu and the sigmoids, so those go four at a time.
static __attribute__((noinline)) float4 apply_to_quad(float4 x, int function, float alpha,
                                                      float beta) {
  if (function == unary_gelu) return gelu(x);
  if (function == unary_silu || function == unary_sigmoid || function == unary_gelu_tanh) {
    // (1 + tanh u) / 2 is sigmoid(2u).
    const float4 twice_u = x * fma(x * x, (float4)0.0713548163f, (float4)1.59576912f);
    return times_sigmoid(function == unary_sigmoid ? (float4)1 : x,
                         function == unary_gelu_tanh ? twice_u : x);
  }
  ROLLED for (int i = 0; i < 4; ++i) x =
      (float4)(x.s123, apply_to_one(x.s0, function, alpha, beta));
  return x;
}

/// A program that is only ever given clips leaves the functions out, and compiles a third sooner.
INLINE bool calls_function(Activation a) {
#ifdef CLIPS_ONLY
  return false;
#else
  return a.function != unary_identity;
#endif
}

INLINE void activate_all(float* values, int count, Activation a) {
  if (a.function == unary_clip) {
    UNROLLED for (int i = 0; i < count; ++i) values[i] = clip(values[i], a.alpha, a.beta);
  } else if (calls_function(a)) {
    UNROLLED for (int i = 0; i < count; i += 4) {
      float* first = values + i;
      const int left = count - i;
      float4 quad = (float4)(first[0], left > 1 ? first[1] : 0, left > 2 ? first[2] : 0,
                             left > 3 ? first[3] : 0);
      quad = apply_to_quad(quad, a.function, a.alpha, a.beta);
      first[0] = quad.s0;
      if (left > 1) first[1] = quad.s1;
      if (left > 2) first[2] = quad.s2;
      if (left > 3) first[3] = quad.s3;
    }
  }
}

INLINE float activate(float x, Activation activation) {
  activate_all(&x, 1, activation);
  return x;
}

#endif
