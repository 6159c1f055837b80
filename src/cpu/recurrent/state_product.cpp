#include "cpu/recurrent/state_product.h"

#include <algorithm>

#include "cpu/gemm/packed_matrices.h"

namespace tilewise::cpu {

StateProduct::StateProduct(const Machine& machine, const GemmKernel& kernel, const Outline& outline,
                           WorkspaceLayout& workspace)
    : machine_(&machine),
      kernel_(&kernel),
      outline_(outline),
      column_floats_(packed_column_floats(kernel, 1, outline.hidden)) {
  if (is_staged(kernel)) {
    staged_.emplace(machine, GemmShape{.depth = outline.hidden, .kernel = &kernel},
                    outline.most_rows, /*revisits=*/true, workspace);
  }
  const int64_t widest_strip = staged_ ? 512 : 4 * kernel.panel_width;
  const bool has_all_units = outline.task_units == outline.hidden;
  has_strips_ = outline.most_rows == 1 && has_all_units && !staged_;
  piece_width_ = has_all_units ? widest_strip : outline.task_units;
  piece_spacing_ = has_all_units ? widest_strip : outline.hidden;
}

std::string StateProduct::packing() const {
  return has_strips_ ? "strips" : packing_name(*kernel_, {});
}

int64_t StateProduct::packed_floats() const {
  return column_floats_ * round_up(columns(), kernel_->panel_width);
}

void StateProduct::pack(const TapMatrix& weights, float* target) const {
  const auto matrix = [&](int64_t /*index*/) { return weights; };
  if (!has_strips_) return pack_matrices(*machine_, *kernel_, 1, matrix, target);
  machine_->pool.parallel_for(
      ceil_div(columns(), piece_width_), [&](int64_t strip, int /*worker*/) {
        const int64_t first = strip * piece_width_;
        const int64_t count = std::min(piece_width_, columns() - first);
        pack_columns(machine_->kernels, weights, first, count,
                     round_up(count, kernel_->panel_width), target + first * outline_.hidden);
      });
}

void StateProduct::run(const float* packed, const Rows& rows, int64_t first_unit, bool is_backwards,
                       StagedProduct::Task task) const {
  const int64_t depth = outline_.hidden;
  const int64_t pieces = ceil_div(columns(), piece_spacing_);
  const auto start_of = [&](int64_t i) {
    return (is_backwards ? pieces - 1 - i : i) * piece_spacing_;
  };
  for (int64_t i = 0; i < pieces; ++i, task.is_revisit = true) {
    const int64_t start = start_of(i);
    const int64_t column = start + first_unit;
    const int64_t count =
        std::min(piece_width_, std::min(start + piece_spacing_, columns()) - column);
    const float* b = packed + column * column_floats_;
    if (has_strips_) {
      machine_->kernels.strip_product({rows.states[0], depth, b,
                                       round_up(count, kernel_->panel_width), rows.sums[0] + column,
                                       count});
      continue;
    }
    const int64_t next_column = start_of(std::min(i + 1, pieces - 1)) + first_unit;
    const Gemm gemm{.rows = rows.count,
                    .columns = count,
                    .depth = depth,
                    .a = rows.states,
                    .b = b,
                    .b_rows = depth,
                    .next_b = packed + next_column * column_floats_,
                    .c = rows.sums,
                    .c_offset = column};
    staged_ ? staged_->multiply(gemm, task) : kernel_->floats.multiply(gemm);
  }
}

}  // namespace tilewise::cpu
