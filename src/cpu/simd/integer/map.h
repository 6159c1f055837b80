// The integer kernels that multiply no matrices.
#pragma once

#include "cpu/simd/integer/bytes.h"

namespace tilewise::cpu {
namespace {

HWY_INLINE int64_t in_whole_vectors(int64_t count) { return (count + lanes - 1) / lanes * lanes; }

TILEWISE_KERNEL void centre_pixels(const CentrePixels& arguments) {
  CentrePixels job = arguments;
  if (job.input.pixel_stride == job.channels && job.channels % lanes == 0) {
    job.channels *= job.pixels;
    job.pixels = 1;
  }
  const ByteReader reader(job.format);
  for (int64_t x = 0; x < job.pixels; ++x) {
    const std::byte* input = job.input.data + x * job.input.pixel_stride;
    float* output = job.output + x * in_whole_vectors(job.channels);
    for_each_vector(job.channels, [&](int64_t c, auto access) {
      Whole::store(reader.read(input + c, access), output + c);
    });
  }
}

TILEWISE_KERNEL void store_pixels(const StorePixels& arguments) {
  const StorePixels job = arguments;
  const int64_t stride = in_whole_vectors(job.channels);
  for (int64_t c = 0; c < job.channels; c += quad * lanes) {
    const int64_t count = smaller(quad * lanes, job.channels - c);
    std::byte* output = job.output.data + c * element_size(job.format.store);
    const auto sums = [&](int64_t x, int v) {
      return nearest(Whole::load(job.sums + x * stride + c + v * lanes));
    };
    const auto target = [&](int64_t x) { return output + x * job.output.pixel_stride; };
    with_vectors_for(count, [&]<int Vectors>(Count<Vectors>) {
      store_sums<Vectors>(job.format, c, count, job.pixels, sums, target);
    });
  }
}

TILEWISE_KERNEL void pool_bytes(const PoolBytes& arguments) {
  const PoolBytes job = arguments;
  const Words flip = hn::Set(integers, job.format.flip);
  const auto terms = static_cast<int32_t>(job.takes_maximum ? 1 : job.rows * job.columns);
  const Words zeros = hn::Set(integers, terms * job.format.zero);
  const auto pool = [&](const auto& join) {
    write_run(ByteWriter(job.store), job.output, job.channels, [&](int64_t c, auto access) {
      Words result = hn::Zero(integers);
      for (int64_t y = 0; y < job.rows; ++y) {
        const std::byte* pixel = job.input.data + y * job.input.row_stride + c;
        for (int64_t x = 0; x < job.columns; ++x, pixel += job.input.pixel_stride) {
          result = join(result, hn::Xor(load_bytes(pixel, access), flip));
        }
      }
      return hn::ConvertTo(floats, result - zeros) * splat(job.factor);
    });
  };
  if (job.takes_maximum) return pool([](Words a, Words b) { return hn::Max(a, b); });
  pool([](Words a, Words b) { return a + b; });
}

TILEWISE_KERNEL void combine_bytes(const CombineBytes& arguments) {
  const CombineBytes job = arguments;
  const ByteReader a(job.a_format);
  const ByteReader b(job.b_format);
  const Vector of_a = splat(job.factors.of_a);
  const Vector of_b = splat(job.factors.of_b);
  const auto combine = [&](const auto& steps) {
    write_run(ByteWriter(job.store), job.output, job.count, [&](int64_t i, auto access) {
      return steps(a.read(job.a + i, access), b.read(job.b + i, access));
    });
  };
  if (job.factors.multiplies) return combine([&](Vector x, Vector y) { return x * y * of_a; });
  combine([&](Vector x, Vector y) { return x * of_a + y * of_b; });
}

TILEWISE_KERNEL void quantize_floats(const float* input, float scale, const Store& store,
                                     std::byte* output, int64_t count) {
  write_run(ByteWriter(store), output, count, [&](int64_t i, auto access) {
    const Vector x = access.load(input + i);
    return hn::IfThenZeroElse(hn::IsNaN(x), x / splat(scale));
  });
}

TILEWISE_KERNEL void dequantize_bytes(const std::byte* input, ByteFormat format, float scale,
                                      const float* scales, float* output, int64_t count) {
  const ByteReader reader(format);
  for_each_vector(count, [&](int64_t i, auto access) {
    const Vector step = scales != nullptr ? splat(scale) * access.load(scales + i) : splat(scale);
    access.store(reader.read(input + i, access) * step, output + i);
  });
}

}  // namespace
}  // namespace tilewise::cpu
