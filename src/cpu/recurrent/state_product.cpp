#include "cpu/recurrent/state_product.h"

#include <algorithm>

namespace tilewise::cpu {

StateProduct::StateProduct(const Kernels& kernels, const Outline& outline)
    : kernels_(&kernels), outline_(outline) {
  const int64_t widest_strip = 4 * kernels.panel_width;
  const bool has_all_units = outline.task_units == outline.hidden;
  has_strips_ = outline.has_one_row && has_all_units;
  piece_width_ = has_all_units ? widest_strip : outline.task_units;
  piece_spacing_ = has_all_units ? widest_strip : outline.hidden;
}

int64_t StateProduct::packed_floats() const {
  return outline_.hidden * round_up(columns(), kernels_->panel_width);
}

void StateProduct::pack(const Machine& machine, const TapMatrix& weights, float* target) const {
  if (!has_strips_)
    return pack_panels(
        machine, 1, [&](int64_t) { return weights; }, target);
  machine.pool.parallel_for(ceil_div(columns(), piece_width_), [&](int64_t strip, int /*worker*/) {
    const int64_t first = strip * piece_width_;
    const int64_t count = std::min(piece_width_, columns() - first);
    pack_columns(*kernels_, weights, first, count, round_up(count, kernels_->panel_width),
                 target + first * outline_.hidden);
  });
}

void StateProduct::run(const float* packed, const Rows& rows, int64_t first_unit,
                       bool is_backwards) const {
  const int64_t depth = outline_.hidden;
  const int64_t pieces = ceil_div(columns(), piece_spacing_);
  const auto start_of = [&](int64_t i) {
    return (is_backwards ? pieces - 1 - i : i) * piece_spacing_;
  };
  for (int64_t i = 0; i < pieces; ++i) {
    const int64_t start = start_of(i);
    const int64_t column = start + first_unit;
    const int64_t count =
        std::min(piece_width_, std::min(start + piece_spacing_, columns()) - column);
    const float* b = packed + column * depth;
    if (has_strips_) {
      kernels_->strip_product({rows.states[0], depth, b, round_up(count, kernels_->panel_width),
                               rows.sums[0] + column, count});
    } else {
      kernels_->gemm(
          {.rows = rows.count,
           .columns = count,
           .depth = depth,
           .a = rows.states,
           .b = b,
           .b_rows = depth,
           .next_b = packed + (start_of(std::min(i + 1, pieces - 1)) + first_unit) * depth,
           .c = rows.sums,
           .c_offset = column});
    }
  }
}

}  // namespace tilewise::cpu
