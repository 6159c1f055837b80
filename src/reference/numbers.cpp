#include "reference/numbers.h"

#include <cmath>
#include <numbers>
#include <utility>

namespace tilewise::reference {
namespace {

double raise(double base, double exponent) { return std::pow(base, exponent); }

template <std::integral T>
T raise(T base, T exponent) {
  // A negative power is a fraction, which truncates to 0, unless the base is 1 or -1.
  if (std::cmp_less(exponent, 0) && base != 1 && base != T(-1)) return 0;
  uint64_t result = 1;
  auto square = static_cast<uint64_t>(base);
  for (auto bits = static_cast<uint64_t>(exponent); bits != 0; bits >>= 1, square *= square) {
    if ((bits & 1) != 0) result *= square;
  }
  return static_cast<T>(result);
}

double remainder_of(double a, double b) { return std::fmod(a, b); }

template <std::integral T>
T remainder_of(T a, T b) {
  return b == 0 || std::cmp_equal(b, -1) ? 0 : a % b;
}

template <typename T>
T clamp(T x, T low, T high) {
  return combine(Binary::Function::min, combine(Binary::Function::max, x, low), high);
}

double log_one_plus_exp(double x) { return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x))); }

double apply(const Unary& op, DType /*type*/, double x) {
  using enum Unary::Function;
  switch (op.function) {
    case identity: return x;
    case relu: return combine(Binary::Function::max, x, 0.0);
    case clip: return clamp(x, op.alpha, op.beta);
    case leaky_relu: return x < 0 ? op.alpha * x : x;
    case hard_sigmoid: return clamp(op.alpha * x + op.beta, 0.0, 1.0);
    case hard_swish: return x * clamp(x / 6 + 0.5, 0.0, 1.0);
    case sigmoid: return 1 / (1 + std::exp(-x));
    case silu: return x / (1 + std::exp(-x));
    case tanh: return std::tanh(x);
    case gelu: return x / 2 * std::erfc(-x / std::numbers::sqrt2);
    case gelu_tanh:
      return x / 2 * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
    case erf: return std::erf(x);
    case exp: return std::exp(x);
    case sqrt: return std::sqrt(x);
    case reciprocal: return 1 / x;
    case negate: return -x;
    case abs: return std::abs(x);
    case log: return std::log(x);
    case sin: return std::sin(x);
    case cos: return std::cos(x);
    case floor: return std::floor(x);
    case ceil: return std::ceil(x);
    case round: return std::nearbyint(x);
    case elu: return x < 0 ? op.alpha * std::expm1(x) : x;
    case softplus: return log_one_plus_exp(x);
    case mish: return x * std::tanh(log_one_plus_exp(x));
    case affine: return op.alpha * x + op.beta;
    case scaled_tanh: return op.alpha * std::tanh(op.beta * x);
    case softsign: return x / (1 + std::abs(x));
    case threshold: return x < op.alpha ? 0 : x;
    case asin: return std::asin(x);
    case acos: return std::acos(x);
    case atan: return std::atan(x);
  }
  return x;
}

template <std::integral T>
T apply(const Unary& op, DType type, T wide) {
  const auto as_element = [type](auto value) {
    std::byte element[8];
    store_as(type, element, value);
    return load_as<T>(type, element);
  };
  using enum Unary::Function;
  if (op.function == identity) return wide;
  const T x = as_element(wide);  // an activation sees the result after it has wrapped around
  const T negated = combine<T>(Binary::Function::subtract, 0, x);
  switch (op.function) {
    case relu: return std::max<T>(x, 0);
    case clip: return clamp(x, as_element(op.alpha), as_element(op.beta));
    case negate: return negated;
    default: return std::is_signed_v<T> ? std::max(x, negated) : x;
  }
}

}  // namespace

double apply_function(const Unary& op, double x) { return apply(op, DType::f64, x); }

template <typename T>
T combine(Binary::Function function, T a, T b) {
  // Integers wrap around, which only unsigned arithmetic may do.
  using Wrapping = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;
  const auto x = static_cast<Wrapping>(a);
  const auto y = static_cast<Wrapping>(b);
  using enum Binary::Function;
  switch (function) {
    case add: return static_cast<T>(x + y);
    case subtract: return static_cast<T>(x - y);
    case multiply: return static_cast<T>(x * y);
    case divide:
      if (std::is_integral_v<T> && b == 0) return 0;
      if (std::is_same_v<T, int64_t> && b == T(-1)) return static_cast<T>(0 - x);
      return a / b;
    case min: return std::isnan(a) || a < b ? a : b;
    case max: return std::isnan(a) || a > b ? a : b;
    case power: return raise(a, b);
    case modulo: {
      const T rest = remainder_of(a, b);
      if (rest == 0) return static_cast<T>(std::copysign(0.0, b));
      return (rest > 0) != (b > 0) ? rest + b : rest;
    }
    case remainder: return remainder_of(a, b);
    case equal: return a == b ? 1 : 0;
    case less: return a < b ? 1 : 0;
    case less_or_equal: return a <= b ? 1 : 0;
    case bit_and: return static_cast<T>(static_cast<uint64_t>(a) & static_cast<uint64_t>(b));
    case bit_or: return static_cast<T>(static_cast<uint64_t>(a) | static_cast<uint64_t>(b));
    case bit_xor: return static_cast<T>(static_cast<uint64_t>(a) ^ static_cast<uint64_t>(b));
    case prelu: return a < T{} ? static_cast<T>(x * y) : a;
  }
  return 0;
}

template <typename T>
std::vector<T> read(const Tensor& tensor) {
  std::vector<T> values = room_for<T>(tensor.info().elements());
  for_each_index(tensor.shape(),
                 [&](const Dims& index) { values.push_back(number_at<T>(tensor, index)); });
  return values;
}

template <typename T>
void put_number(const Tensor& tensor, const Dims& index, T value, const Unary& activation) {
  store_as(tensor.type(), address_of(tensor, index), apply(activation, tensor.type(), value));
}

template double combine(Binary::Function, double, double);
template int64_t combine(Binary::Function, int64_t, int64_t);
template uint64_t combine(Binary::Function, uint64_t, uint64_t);
template std::vector<double> read(const Tensor&);
template std::vector<int64_t> read(const Tensor&);
template std::vector<uint64_t> read(const Tensor&);
template void put_number(const Tensor&, const Dims&, double, const Unary&);
template void put_number(const Tensor&, const Dims&, int64_t, const Unary&);
template void put_number(const Tensor&, const Dims&, uint64_t, const Unary&);

}  // namespace tilewise::reference
