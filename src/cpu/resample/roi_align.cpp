#include "core/element.h"
#include "cpu/offers.h"
#include "cpu/resample/pixel_sum.h"
#include "ops/indexing.h"

namespace tilewise::cpu {
namespace {

/// The error of a sum in float grows with its terms.
constexpr int64_t most_float_samples = 1 << 12;

struct BoxPooler {
  const Machine* machine;
  RoiAlign op;
  TensorInfo input;
  TensorInfo boxes;
  TensorInfo images;
  TensorInfo output;

  int64_t image_of(const Call& call, int64_t box) const {
    const int64_t offset = box * images.strides[0] * size_of(images.type);
    return load_as<int64_t>(images.type, call.inputs[2] + offset);
  }

  /// One row of the cells of a box.
  void run(const Call& call, int64_t box, int64_t row) const {
    const auto edge = [&](int side) {
      return call.input(1)[box * boxes.strides[0] + side * boxes.strides[1]];
    };
    const BoxSide y(op, edge(1), edge(3), op.size.height, input.shape[2]);
    const BoxSide x(op, edge(0), edge(2), op.size.width, input.shape[3]);
    const float* image =
        call.input(0) + from_start(image_of(call, box), input.shape[0]) * input.strides[0];
    float* cells = call.output() + box * output.strides[0] + row * output.strides[2];
    for (int64_t column = 0; column < op.size.width; ++column) {
      pool(image, y, row, x, column, cells + column * output.strides[3]);
    }
  }

  void pool(const float* image, const BoxSide& y, int64_t row, const BoxSide& x, int64_t column,
            float* cell) const {
    const bool average = op.function == Pool2d::Function::average;
    const Range rows = y.samples_near(row);
    const Range columns = x.samples_near(column);
    const int64_t channels = input.shape[1];
    PixelSum sum;
    if (rows.size() == 0 || columns.size() == 0)
      return sum.blend(machine->typed_kernels, channels, cell);
    const double samples = static_cast<double>(y.samples()) * static_cast<double>(x.samples());
    if (average && rows.size() * columns.size() > most_float_samples) {
      return average_in_double(image, y, row, x, column, samples, cell);
    }
    const auto result = average ? Blend<float>::Result::sum : Blend<float>::Result::largest_term;
    bool has_missed = false;
    for (int64_t i = rows.begin; i < rows.end; ++i) {
      const Taps row_taps = y.taps(row, i);
      for (int64_t j = columns.begin; j < columns.end; ++j) {
        if (sum.count + 4 > PixelSum::capacity) {
          sum.blend(machine->typed_kernels, channels, cell, result);
          sum.count = 0;
          sum.add(cell, 1);
        }
        const Taps column_taps = x.taps(column, j);
        has_missed = has_missed || row_taps.count * column_taps.count == 0;
        sum.add(image, row_taps, input.strides[2], column_taps, input.strides[3]);
      }
    }
    sum.blend(machine->typed_kernels, channels, cell, result);
    // A sample outside the image counts as 0.
    const float operand = average ? static_cast<float>(samples) : 0;
    if (!average && !has_missed) return;
    machine->kernels.map({.function = average ? MapFunction::divide : MapFunction::max,
                          .rows = 1,
                          .columns = channels,
                          .operands = {{cell}, {.data = &operand, .broadcast = true}},
                          .output = cell});
  }

  [[gnu::noinline]] void average_in_double(const float* image, const BoxSide& y, int64_t row,
                                           const BoxSide& x, int64_t column, double samples,
                                           float* cell) const {
    const Range rows = y.samples_near(row);
    const Range columns = x.samples_near(column);
    constexpr int64_t at_once = 256;
    for (int64_t first = 0; first < input.shape[1]; first += at_once) {
      const int64_t count = std::min(at_once, input.shape[1] - first);
      std::array<double, at_once> sums{};
      for (int64_t i = rows.begin; i < rows.end; ++i) {
        for (int64_t j = columns.begin; j < columns.end; ++j) {
          PixelSum sample;
          sample.add(image, y.taps(row, i), input.strides[2], x.taps(column, j), input.strides[3]);
          for (int64_t c = 0; c < count; ++c) sums[c] += sample.at(first + c);
        }
      }
      for (int64_t c = 0; c < count; ++c) cell[first + c] = static_cast<float>(sums[c] / samples);
    }
  }
};

Routine configure_roi_align(const Machine& machine, const Request& request) {
  const BoxPooler pooler{&machine,         std::get<RoiAlign>(request.op),
                         request.input(0), request.input(1),
                         request.input(2), request.output()};
  return {[=, &machine](const Call& call) {
    const int64_t boxes = pooler.output.shape[0];
    const int64_t rows = pooler.output.shape[2];
    for (int64_t box = 0; box < boxes; ++box) {
      checked_index(pooler.image_of(call, box), pooler.input.shape[0]);
    }
    machine.pool.parallel_for(boxes * rows, [&](int64_t task, int /*worker*/) {
      pooler.run(call, task / rows, task % rows);
    });
  }};
}

}  // namespace

Offers typed_offers(const Machine& machine, const RoiAlign& /*op*/, const Request& request) {
  if (request.output().type != DType::f32) return {};
  const Layout pixels = Layout::channels_last();
  return sole_offer(machine, "sample", {pixels}, pixels, configure_roi_align);
}

}  // namespace tilewise::cpu
