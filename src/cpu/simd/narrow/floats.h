// Narrow weights become floats: in registers for a few rows, and otherwise in a GEMM's panels.
#pragma once

#include "core/prefetch.h"
#include "cpu/simd/halves.h"
#include "cpu/simd/narrow/panel.h"

namespace tilewise::cpu {
namespace {

/// One vector of one row of a group, before its scale.
template <WeightFormat Format, int Row>
HWY_INLINE Vector weights_at(const std::byte* group, int vector, Vector zero_point) {
  const std::byte* halves = group + 2 * (Row * narrow_width + vector * lanes);
  if constexpr (Format == WeightFormat::f16) {
    return load_halves(halves);
  } else if constexpr (Format == WeightFormat::bf16) {
    return load_bfloats(halves);
  } else {
    constexpr bool is_nibble = Format == WeightFormat::u4;
    constexpr int shift = Row % 4 * 8 + (is_nibble ? Row / 4 * 4 : 0);
    const Words words = words_at(group + (is_nibble ? 0 : Row / 4 * word_row_bytes), vector);
    const Words codes = hn::ShiftRight<shift>(words) & hn::Set(integers, is_nibble ? 15 : 255);
    return hn::ConvertTo(floats, codes) - zero_point;
  }
}

HWY_INLINE Vector zero_points_at(const NarrowLayout& layout, const std::byte* block, int vector) {
  if (layout.zero_points == ZeroPoints::uniform) return splat(layout.uniform_zero_point);
  if (layout.zero_points == ZeroPoints::floats) return scales_at(block + word_row_bytes, vector);
  return hn::ConvertTo(floats, byte_zero_points_at(block, vector));
}

/// Calls `visit` with the Count of each row of a group.
template <int Row = 0, typename Visit>
HWY_INLINE void for_each_group_row(const Visit& visit) {
  visit(Count<Row>{});
  if constexpr (Row + 1 < group_rows) for_each_group_row<Row + 1>(visit);
}

template <typename Body>
HWY_INLINE void with_format(WeightFormat format, const Body& body) {
  switch (format) {
    case WeightFormat::u4: return body.template operator()<WeightFormat::u4>();
    case WeightFormat::u8: return body.template operator()<WeightFormat::u8>();
    case WeightFormat::f16: return body.template operator()<WeightFormat::f16>();
    case WeightFormat::bf16: return body.template operator()<WeightFormat::bf16>();
  }
}

template <WeightFormat Format, int Rows>
TILEWISE_KERNEL void multiply_float_rows(const NarrowLayout& layout, const std::byte* panel,
                                         const float* a, int64_t a_stride, float* totals) {
  constexpr int vectors = Rows == 1 || has_many_registers ? narrow_panel_vectors : 2;
  constexpr int64_t group_bytes = word_row_bytes * (Format == WeightFormat::u4   ? 1
                                                    : Format == WeightFormat::u8 ? 2
                                                                                 : 4);
  const FloatMode mode(Denormals::flush);
  for (int first = 0; first < narrow_panel_vectors; first += vectors) {
    const float* values = a;
    for_each_block(layout, panel, [&](int64_t index, const std::byte* block, int64_t groups) {
      Vector zero_points[vectors];
      Vector sums[Rows][vectors];
      TILEWISE_UNROLL for (int v = 0; v < vectors; ++v) {
        zero_points[v] = zero_points_at(layout, block, first + v);
        TILEWISE_UNROLL for (int r = 0; r < Rows; ++r) sums[r][v] = hn::Zero(floats);
      }
      const std::byte* group = block + layout.codes_offset;
      for (; groups > 0; --groups, group += group_bytes, values += group_rows) {
        TILEWISE_UNROLL for (int64_t line = 0; line < group_bytes; line += 64) {
          prefetch_line(group + stream_distance + line);
        }
        for_each_group_row([&]<int Row>(Count<Row>) {
          TILEWISE_UNROLL for (int v = 0; v < vectors; ++v) {
            const Vector weights = weights_at<Format, Row>(group, first + v, zero_points[v]);
            TILEWISE_UNROLL for (int r = 0; r < Rows; ++r) {
              accumulate(sums[r][v], splat(values[r * a_stride + Row]), weights);
            }
          }
        });
      }
      TILEWISE_UNROLL for (int v = 0; v < vectors; ++v) {
        const Vector scales = scales_at(block, first + v);
        TILEWISE_UNROLL for (int r = 0; r < Rows; ++r) {
          float* total = totals + r * narrow_width + (first + v) * lanes;
          const Vector before = index > 0 ? Whole::load(total) : hn::Zero(floats);
          Whole::store(hn::MulAdd(sums[r][v], scales, before), total);
        }
      }
    });
  }
}

template <int Rows = most_unpacking_rows>
void multiply_floats(const NarrowProduct& job, const float* a, int64_t a_stride) {
  if constexpr (Rows > 1) {
    if (job.rows < Rows) return multiply_floats<Rows - 1>(job, a, a_stride);
  }
  alignas(64) float totals[Rows * narrow_width];
  const std::byte* panel = job.b;
  for (int64_t column = 0; column < job.columns; column += narrow_width) {
    with_format(job.layout->format, [&]<WeightFormat Format>() {
      multiply_float_rows<Format, Rows>(*job.layout, panel, a, a_stride, totals);
    });
    store_totals(job, 0, Rows, column, totals);
    panel += job.layout->panel_bytes;
  }
}

TILEWISE_KERNEL void unpack_panel(const UnpackPanel& arguments) {
  const UnpackPanel job = arguments;  // copies, which no store can alias
  const NarrowLayout layout = *job.layout;
  const int vectors = static_cast<int>((job.columns + lanes - 1) / lanes);
  float* targets[narrow_panel_vectors];
  int64_t widths[narrow_panel_vectors];
  for (int v = 0; v < vectors; ++v) {
    const int64_t first = v * lanes / job.gemm_panel_width * job.gemm_panel_width;
    widths[v] = smaller(job.gemm_panel_width, vectors * lanes - first);
    targets[v] = job.target + first * job.groups * group_rows + v * lanes - first;
  }
  with_format(layout.format, [&]<WeightFormat Format>() {
    const std::byte* block = job.b + job.first_group / layout.block_groups * layout.block_bytes;
    int64_t within = job.first_group % layout.block_groups;
    for (int64_t done = 0; done < job.groups; ++done) {
      const std::byte* group = block + layout.codes_offset + within * layout.group_bytes;
      for (int v = 0; v < vectors; ++v) {
        const Vector zero_points = zero_points_at(layout, block, v);
        const Vector scales = scales_at(block, v);
        float* target = targets[v] + done * group_rows * widths[v];
        for_each_group_row([&]<int Row>(Count<Row>) {
          Whole::store(weights_at<Format, Row>(group, v, zero_points) * scales,
                       target + Row * widths[v]);
        });
      }
      if (++within < layout.block_groups) continue;
      within = 0;
      block += layout.block_bytes;
    }
  });
}

}  // namespace
}  // namespace tilewise::cpu
