#include "cpu/reduce/planar_pool.h"

#include <cmath>

#include "core/loop_nest.h"
#include "cpu/offers.h"
#include "ops/window.h"

namespace tilewise::cpu {
namespace {

/// The columns that the windows cover, from the first one's first tap on.
int64_t covered_width(const Window& x) { return (x.output - 1) * x.stride + x.extent(); }

/// A task is a band of output rows, whose columns are pooled into scratch with their padding. The
/// pass along those rows pools at every column, and a stride then picks among the results. Bands
/// are small, so that the hardware's prefetching of the input runs on through that second pass.
class PlanarPool {
 public:
  PlanarPool(const Machine& machine, const Request& request, WorkspaceLayout& workspace)
      : kernels_(&machine.kernels),
        op_(std::get<Pool2d>(request.op)),
        window_(window_of(op_, request.input(0).shape)),
        input_(request.input(0).strides),
        output_(request.output().strides),
        pitch_(covered_width(window_.x)),
        band_(even_part(window_.y.output, ceil_div(1024, pitch_))),
        bands_(ceil_div(window_.y.output, band_)),
        planes_({request.output().shape[0], request.output().shape[1], 1, 1}, {input_, output_}),
        columns_(workspace.add<float>(band_ * pitch_, machine.threads())),
        windows_(workspace.add<float>(band_ * pitch_, machine.threads())) {
    if (!is_average()) return;
    for (const auto& [counts, window] :
         {std::pair(&row_counts_, window_.y), {&column_counts_, window_.x}}) {
      for (int64_t out = 0; out < window.output; ++out)
        counts->push_back(static_cast<float>(window.tap_count(out, op_.count_pads)));
    }
  }

  int64_t tasks() const { return planes_.count() * bands_; }

  void run(const Call& call, int64_t task, int worker) const {
    const Offsets plane = planes_.offsets(task / bands_);
    const int64_t top = task % bands_ * band_;
    const int64_t rows = std::min(band_, window_.y.output - top);
    const Window& x = window_.x;
    float* columns = columns_.in(call.workspace, worker);
    float* windows = windows_.in(call.workspace, worker);
    float* output = call.output() + plane[1] + top * output_[2];

    const float* input = call.input(0) + plane[0];
    const bool has_one_pass =
        !is_average() && x.kernel == 1 && x.stride == 1 && x.pad_before == 0 && x.output == x.input;
    if (has_one_pass) return pool_columns(input, {top, top + rows}, output, output_[2]);
    pool_columns(input, {top, top + rows}, columns, pitch_);
    PixelReduction along{.function = function(),
                         .input = {columns, 0, x.dilation},
                         .rows = 1,
                         .columns = x.kernel,
                         .channels = x.output,
                         .output = output,
                         .repeats = rows,
                         .input_step = pitch_,
                         .output_step = output_[2]};
    if (x.stride == 1) {
      kernels_->reduce(along);
    } else {
      along.channels = rows * pitch_ - x.extent() + 1;
      along.output = windows;
      along.repeats = 1;
      kernels_->reduce(along);
      kernels_->copy_matrix({4, rows, x.output, windows, pitch_, x.stride, output, output_[2], 1});
    }
    if (!is_average()) return;
    kernels_->map({.function = MapFunction::multiply,
                   .rows = rows,
                   .columns = x.output,
                   .operands = {{column_counts_.data()}, {&row_counts_[top], 1, true}},
                   .output = columns,
                   .output_stride = x.output});
    kernels_->map({.function = MapFunction::divide,
                   .rows = rows,
                   .columns = x.output,
                   .operands = {{output, output_[2]}, {columns, x.output}},
                   .output = output,
                   .output_stride = output_[2]});
  }

 private:
  bool is_average() const { return op_.function == Pool2d::Function::average; }
  ReduceFunction function() const {
    return is_average() ? ReduceFunction::sum : ReduceFunction::max;
  }

  void pool_columns(const float* plane, Range rows, float* target, int64_t target_stride) const {
    const Window& y = window_.y;
    const int64_t pad = window_.x.pad_before;
    const Range inside{std::clamp<int64_t>(pad, 0, pitch_),
                       std::clamp<int64_t>(pad + window_.x.input, 0, pitch_)};
    if (inside.size() < pitch_) {
      const float neutral = is_average() ? 0 : -INFINITY;
      kernels_->copy_matrix({4, 1, rows.size() * pitch_, &neutral, 0, 0, target, 0, 1});
    }
    for_each_run_of_taps(y, rows, [&](Range outputs, Range taps) {
      const int64_t first = y.position(outputs.begin, taps.begin) * input_[2] + inside.begin - pad;
      kernels_->reduce(
          {.function = function(),
           .input = {plane + first, 0, input_[2] * y.dilation},
           .rows = 1,
           .columns = taps.size(),
           .channels = inside.size(),
           .output = target + (outputs.begin - rows.begin) * target_stride + inside.begin,
           .repeats = outputs.size(),
           .input_step = input_[2] * y.stride,
           .output_step = target_stride});
    });
  }

  const Kernels* kernels_;
  Pool2d op_;
  Window2d window_;
  Dims input_;  // strides
  Dims output_;
  int64_t pitch_;  // of the rows in scratch
  int64_t band_;
  int64_t bands_;
  LoopNest planes_;
  Scratch<float> columns_;
  Scratch<float> windows_;
  std::vector<float> row_counts_;  // whose products divide an average
  std::vector<float> column_counts_;
};

}  // namespace

std::optional<Offer> planar_pool_offer(const Machine& machine, const Pool2d& op,
                                       const Request& request) {
  const Dims& shape = request.input(0).shape;
  const auto [y, x] = window_of(op, shape);
  if (covered_width(x) > 4 * x.input + 64) return std::nullopt;
  const auto vectors = static_cast<double>(ceil_div(covered_width(x), machine.kernels.lanes));
  const double per_row = vectors * static_cast<double>(y.kernel + x.kernel + 4) + 20;
  const double cost =
      static_cast<double>(shape[0] * shape[1]) * (static_cast<double>(y.output) * per_row + 200);
  const Layout planes = Layout::innermost(3);
  Offer offer = sole_offer(machine, "planar", {planes}, planes, routine_of_tasks<PlanarPool>)[0];
  offer.cost = cost;
  return offer;
}

}  // namespace tilewise::cpu
