// The discrete Fourier transform, as products with constant matrices.
// Signals are [batch,parts,length]: a row of real parts and, unless all are 0, one of imaginary.
#include <bit>
#include <complex>
#include <numbers>

#include "core/arithmetic.h"
#include "core/element.h"
#include "core/fail.h"
#include "core/function_ref.h"
#include "core/strides.h"
#include "onnx/operators/formulas.h"
#include "onnx/operators/host.h"
#include "onnx/operators/operators.h"

namespace tilewise::onnx {
namespace {

using Complex = std::complex<double>;

constexpr int64_t longest = 1 << 22;
/// Up to here one product is quicker than two smaller ones and the passes between them.
constexpr int64_t longest_direct = 256;
constexpr int64_t largest_radix = 64;

/// The sign of the exponent.
enum class Direction : int8_t { forward = -1, inverse = 1 };

/// exp(±2 pi i k / n). The angle is reduced in integers, so a large k loses no accuracy.
Complex root(Direction direction, int64_t k, int64_t n) {
  const double turns = static_cast<double>(k % n) / static_cast<double>(n);
  return std::polar(1.0, static_cast<int>(direction) * 2 * std::numbers::pi * turns);
}

/// The constant [rows,2,columns] of the same type as `like`.
Term complex_table(Term like, int64_t rows, int64_t columns,
                   FunctionRef<Complex(int64_t, int64_t)> element) {
  const DType type = like.type();
  const int64_t bytes = size_of(type);
  const Tensor table({type, {rows, 2, columns}});
  for (int64_t row = 0; row < rows; ++row) {
    std::byte* real = static_cast<std::byte*>(table.raw_data()) + row * 2 * columns * bytes;
    for (int64_t column = 0; column < columns; ++column) {
      const Complex value = element(row, column);
      store_as(type, real + column * bytes, value.real());
      store_as(type, real + (columns + column) * bytes, value.imag());
    }
  }
  return like.tracer().constant(table);
}

/// [parts * n,2,n]: the transforms of 1 at each place, and then, for complex signals, those of i.
Term impulse_responses(Term signals, int64_t n, Direction direction) {
  std::vector<Complex> roots;
  for (int64_t k = 0; k < n; ++k) roots.push_back(root(direction, k, n));
  return complex_table(signals, signals.size(1) * n, n, [&](int64_t row, int64_t k) {
    return roots[row * k % n] * (row < n ? Complex(1, 0) : Complex(0, 1));
  });
}

/// The last two axes of each are the parts and the places.
Term complex_product(Term a, Term b) {
  if (a.size(-2) == 1) return a * b;
  const Term signs = a.tracer().constant(Tensor::from<float>({2, 1}, {-1, 1})).cast(a.type());
  const Term swapped = a.slice(-2, 1, -3, -1);
  return a * b.slice(-2, 0, 1) + swapped * (b.slice(-2, 1, 2) * signs);
}

/// Cut short, or padded with zeros.
Term with_length(Term signals, int64_t length) {
  const int64_t missing = length - signals.size(2);
  return missing > 0 ? signals.then(Pad{{{0, missing}}}) : signals.slice(2, 0, length);
}

Term transform(Term signals, Direction direction);

/// Cooley and Tukey: with the signal as a matrix of `radix` rows, transform the columns, turn each
/// element by its twiddle factor, transform the rows, and read the result column by column.
Term transform_by_factors(Term signals, Direction direction, int64_t radix) {
  const int64_t batch = signals.size(0);
  const int64_t n = signals.size(2);
  const int64_t rest = n / radix;
  const int64_t depth = signals.size(1) * radix;
  const Term matrix =
      impulse_responses(signals, radix, direction).transpose({2, 1, 0}).reshape({2 * radix, depth});
  const Term columns =
      matmul(matrix, signals.reshape({batch, depth, rest})).reshape({batch, radix, 2, rest});
  const Term twiddles = complex_table(
      signals, radix, rest, [&](int64_t k, int64_t j) { return root(direction, k * j, n); });
  const Term rows = complex_product(columns, twiddles).reshape({batch * radix, 2, rest});
  return transform(rows, direction)
      .reshape({batch, radix, 2, rest})
      .transpose({0, 2, 3, 1})
      .reshape({batch, 2, n});
}

/// Bluestein: since 2jk = j² + k² - (k - j)², the transform is a convolution between two products
/// with a chirp, and a convolution can be padded to a length that has small factors.
Term transform_by_convolution(Term signals, Direction direction) {
  const int64_t n = signals.size(2);
  const auto padded = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(2 * n - 1)));
  const auto chirp_at = [&](int64_t /*row*/, int64_t j) { return root(direction, j * j, 2 * n); };
  const Term chirp = complex_table(signals, 1, n, chirp_at);
  const Term filter = complex_table(signals, 1, padded, [&](int64_t row, int64_t j) {
    const int64_t lag = std::min(j, padded - j);
    return lag < n ? std::conj(chirp_at(row, lag)) / static_cast<double>(padded) : Complex();
  });
  const Term spectra =
      transform(with_length(complex_product(signals, chirp), padded), Direction::forward);
  const Term filtered = complex_product(spectra, transform(filter, Direction::forward));
  return complex_product(with_length(transform(filtered, Direction::inverse), n), chirp);
}

/// Without the division by the length.
Term transform(Term signals, Direction direction) {
  const int64_t batch = signals.size(0);
  const int64_t n = signals.size(2);
  if (n <= longest_direct) {
    const int64_t depth = signals.size(1) * n;
    const Term matrix = impulse_responses(signals, n, direction).reshape({depth, 2 * n});
    return matmul(signals.reshape({batch, depth}), matrix).reshape({batch, 2, n});
  }
  for (int64_t radix = largest_radix; radix > 1; --radix) {
    const bool suits = n % radix == 0 && radix * radix <= n;
    if (suits) return transform_by_factors(signals, direction, radix);
  }
  return transform_by_convolution(signals, direction);
}

/// The real signals of that length, from the first halves of their spectra. A bin that has a mirror
/// image in the other half counts twice.
Term real_inverse(Term spectra, int64_t length) {
  const int64_t bins = length / 2 + 1;
  const Term weights = complex_table(spectra, 1, bins, [&](int64_t /*row*/, int64_t bin) {
    return Complex(2 * bin % length == 0 ? 1 : 2);
  });
  const Term weighted = with_length(spectra, bins) * weights.slice(1, 0, 1);
  return transform(with_length(weighted, length), Direction::inverse).slice(1, 0, 1) /
         static_cast<double>(length);
}

struct Options {
  bool inverse;
  bool onesided;
};

Term dft_of(Term signals, std::optional<int64_t> given_length, Options options) {
  const bool from_half = options.inverse && options.onesided;
  const int64_t length =
      given_length.value_or(from_half ? checked_multiply(signals.size(2) - 1, 2) : signals.size(2));
  require(length >= 1 && length <= longest, "the length must be from 1 to {}, not {}", longest,
          length);
  if (from_half) return real_inverse(signals, length);
  signals = with_length(signals, length);
  if (options.inverse) return transform(signals, Direction::inverse) / static_cast<double>(length);
  require(!options.onesided || signals.size(1) == 1, "a onesided transform needs a real input");
  return with_length(transform(signals, Direction::forward),
                     options.onesided ? length / 2 + 1 : length);
}

Lowering dft(NodeReader& node) {
  const Options options{node.flag("inverse"), node.flag("onesided")};
  const bool takes_axis = node.opset() >= 20;
  const int default_axis = takes_axis ? -2 : node.axis(1);
  node.needs_elements(1);
  node.needs_elements(2);
  return [=](Tracer& t) {
    const Term x = t.input(0);
    require(is_float(x.type()) && x.rank() >= 2 && (x.size(-1) == 1 || x.size(-1) == 2),
            "the input must be floats with 1 or 2 parts along its last axis, not {}", x.info());
    require(takes_axis || !t.has_input(2), "before opset 20, \"axis\" is an attribute");
    const int last = x.rank() - 1;
    const int axis = x.axis(optional_integer(t, 2, "axis").value_or(default_axis));
    require(axis != last, "the last axis holds the real and imaginary parts, and is no signal");

    Dims there = all_axes(x.rank());
    there.erase(axis);
    there.push_back(axis);
    const Term moved = without_half(x).transpose(there);
    Dims shape = moved.shape();
    const Term signals = moved.reshape({product(shape, 0, last - 1), x.size(last), x.size(axis)});
    const Term y = dft_of(signals, optional_integer(t, 1, "dft_length"), options);

    shape[last - 1] = y.size(1);
    shape[last] = y.size(2);
    Dims back = all_axes(last);
    back.insert(axis, last);
    return y.reshape(shape).transpose(back).cast(x.type());
  };
}

/// The first bin of a real signal is real. Where it is negative, PyTorch and ONNX Runtime give it a
/// phase of pi, but the formula that PyTorch exports for atan2 gives -pi unless the imaginary part
/// is above zero. So that part becomes positive, and far smaller than any rounding.
Term with_first_bin_above_branch_cut(Term spectra) {
  const int64_t bins = spectra.size(2);
  const Tensor marks =
      generated(DType::boolean, {2, bins}, [&](int64_t i) { return i == bins ? 1.0 : 0.0; });
  const Term negligible = spectra.slice(1, 0, 1).then(Unary::Function::abs) * 1e-20;
  return where(spectra.tracer().constant(marks), negligible, spectra);
}

Lowering stft(NodeReader& node) {
  node.needs_elements(1);
  node.needs_elements(3);
  return [onesided = node.flag("onesided", true)](Tracer& t) {
    const Term x = t.input(0).rank() == 2 ? t.input(0).unsqueeze(2) : t.input(0);
    require(is_float(x.type()) && x.rank() == 3 && (x.size(2) == 1 || x.size(2) == 2),
            "the signal must be floats [batch,length,1 or 2], not {}", x.info());
    const std::optional<Term> window = t.optional_input(2);
    const int64_t step = required_integer(t, 1, "frame_step");
    const int64_t length =
        optional_integer(t, 3, "frame_length").value_or(window ? window->elements() : x.size(1));
    require(step >= 1, "frame_step must be at least 1, not {}", step);
    require(length >= 1 && length <= x.size(1), "a frame must have from 1 to {} samples, not {}",
            x.size(1), length);
    const int64_t count = (x.size(1) - length) / step + 1;
    const Term places =
        counted(t, count).unsqueeze(1) * static_cast<double>(step) + counted(t, length);
    Term frames =
        t.emit(Gather{2}, {without_half(x).transpose({0, 2, 1}), places}).transpose({0, 2, 1, 3});
    if (window) {
      require(window->shape() == Dims{length}, "the window must be [{}], not {}", length,
              window->shape());
      frames = frames * without_half(*window);
    }
    Term spectra = dft_of(frames.reshape({x.size(0) * count, x.size(2), length}), length,
                          {.inverse = false, .onesided = onesided});
    if (x.size(2) == 1) spectra = with_first_bin_above_branch_cut(spectra);
    return spectra.reshape({x.size(0), count, 2, spectra.size(2)})
        .transpose({0, 1, 3, 2})
        .cast(x.type());
  };
}

}  // namespace

OperatorTable fourier_operators() {
  static constexpr OperatorRow rows[] = {
      {"DFT", 1, 3, dft},
      {"STFT", 2, 4, stft},
  };
  return rows;
}

}  // namespace tilewise::onnx
