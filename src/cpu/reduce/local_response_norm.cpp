// LocalResponseNorm, on matrices that stay in the cache while the output goes from the sums of
// squares to the divisors, and then to the results.
#include "cpu/offers.h"
#include "ops/local_response.h"
#include "ops/window.h"

namespace tilewise::cpu {
namespace {

/// A task is some rows of one matrix. Its columns are the channels, or else the pixels of a row.
template <bool IsChannelsLast>
class ResponseRows {
 public:
  ResponseRows(const Machine& machine, const Request& request, WorkspaceLayout& /*workspace*/)
      : kernels_(&machine.kernels),
        op_(std::get<LocalResponseNorm>(request.op)),
        input_(request.input(0)),
        output_strides_(request.output().strides),
        window_(op_, input_.shape),
        task_rows_(even_part(size(row_axis), ceil_div(task_elements, size(column_axis)))),
        parts_(ceil_div(size(row_axis), task_rows_)) {}

  int64_t tasks() const { return size(0) * size(matrix_axis) * parts_; }

  void run(const Call& call, int64_t task, int /*worker*/) const {
    const int64_t image = task / parts_ / size(matrix_axis);
    const int64_t matrix = task / parts_ % size(matrix_axis);
    const int64_t top = task % parts_ * task_rows_;
    const Range rows{top, std::min(top + task_rows_, size(row_axis))};
    const float* x =
        call.input(0) + image * input_.strides[0] + matrix * input_.strides[matrix_axis];
    float* y = call.output() + image * output_strides_[0] + matrix * output_strides_[matrix_axis];

    const Map::Operand inputs{x + top * input_.strides[row_axis], input_.strides[row_axis]};
    const Map::Operand results{y + top * output_strides_[row_axis], output_strides_[row_axis]};
    const auto apply = [&](Map step) {
      step.rows = rows.size();
      step.columns = size(column_axis);
      step.output = y + top * results.row_stride;
      step.output_stride = results.row_stride;
      kernels_->map(step);
    };
    apply({.operands = {number(zero)}});
    const int64_t first = std::max(-window_.before[matrix_axis], -matrix);
    const int64_t last = std::min(window_.after[matrix_axis], size(matrix_axis) - 1 - matrix);
    for (int64_t shift = first; shift <= last; ++shift)
      add_squares(x + shift * input_.strides[matrix_axis], rows, y);
    const auto factor = static_cast<float>(window_.factor);
    apply({.function = MapFunction::normalize,
           .operands = {results, number(zero), number(factor), number(op_.bias)}});
    apply({.function = MapFunction::power, .operands = {results, number(op_.beta)}});
    apply({.function = MapFunction::divide, .operands = {inputs, results}});
  }

 private:
  static constexpr int matrix_axis = IsChannelsLast ? 2 : 1;
  static constexpr int row_axis = IsChannelsLast ? 3 : 2;
  static constexpr int column_axis = IsChannelsLast ? 1 : 3;
  static constexpr int64_t task_elements = 4096;
  static constexpr float zero = 0;

  static Map::Operand number(const float& value) { return {.data = &value, .broadcast = true}; }
  int64_t size(int axis) const { return input_.shape[axis]; }

  /// Those of `places` that are still inside the axis after a shift.
  Range inside_after(int64_t shift, Range places, int axis) const {
    return {std::max(places.begin, -shift), std::min(places.end, size(axis) - shift)};
  }

  /// Adds the squares of one matrix, at each shift of the window, to those rows of the sums.
  void add_squares(const float* matrix, Range rows, float* sums) const {
    const int64_t input_stride = input_.strides[row_axis];
    const int64_t output_stride = output_strides_[row_axis];
    for (int64_t i = -window_.before[row_axis]; i <= window_.after[row_axis]; ++i) {
      const Range down = inside_after(i, rows, row_axis);
      if (down.size() <= 0) continue;
      for (int64_t j = -window_.before[column_axis]; j <= window_.after[column_axis]; ++j) {
        const Range across = inside_after(j, {0, size(column_axis)}, column_axis);
        const Map::Operand x{matrix + (down.begin + i) * input_stride + across.begin + j,
                             input_stride};
        float* target = sums + down.begin * output_stride + across.begin;
        kernels_->map({.function = MapFunction::normalize,
                       .rows = down.size(),
                       .columns = across.size(),
                       .operands = {x, number(zero), x, {target, output_stride}},
                       .output = target,
                       .output_stride = output_stride});
      }
    }
  }

  const Kernels* kernels_;
  LocalResponseNorm op_;
  TensorInfo input_;
  Dims output_strides_;
  ResponseWindow window_;
  int64_t task_rows_;
  int64_t parts_;
};

}  // namespace

Offers offers(const Machine& machine, const LocalResponseNorm& op, const Request& request) {
  const TensorInfo& x = request.input(0);
  if (ResponseWindow(op, x.shape).terms > most_response_terms) return {};
  const auto offer_for = [&](const char* name, int axis, auto* configure) {
    const Layout layout = Layout::innermost(axis);
    Offer offer = sole_offer(machine, name, {layout}, layout, configure)[0];
    constexpr double cycles_per_row = 50;
    offer.cost =
        cycles_per_row * static_cast<double>(x.elements()) / static_cast<double>(x.shape[axis]) +
        (layout.accepts(x) ? 0 : 2 * transposition_cost(x.elements()));
    return offer;
  };
  return {offer_for("pixels", 1, routine_of_tasks<ResponseRows<true>>),
          offer_for("planar", 3, routine_of_tasks<ResponseRows<false>>)};
}

}  // namespace tilewise::cpu
