// CropAndResize, which reads the images where they lie, since boxes may cover little of them.
#include "core/element.h"
#include "cpu/offers.h"
#include "ops/indexing.h"
#include "ops/sampling.h"

namespace tilewise::cpu {
namespace {

template <typename T>
struct BoxCropper {
  CropAndResize op;
  std::vector<TensorInfo> inputs;
  TensorInfo output;

  /// Throws if the index is out of range.
  int64_t image_of(const Call& call, int64_t box) const {
    const TensorInfo& images = inputs[2];
    const int64_t offset = box * images.strides[0] * size_of(images.type);
    return checked_index(load_as<int64_t>(images.type, call.inputs[2] + offset),
                         inputs[0].shape[0]);
  }

  /// `side` is 0 for the rows, and 1 for the columns.
  Taps taps_at(const Call& call, int64_t box, int side, int64_t sample) const {
    const Dims& strides = inputs[1].strides;
    const float* first = call.input(1) + box * strides[0] + side * strides[1];
    return crop_taps(op, first[0], first[2 * strides[1]], sample, output.shape[2 + side],
                     inputs[0].shape[2 + side]);
  }

  /// `columns` is scratch, with the taps of each column of a crop.
  void crop(const Call& call, int64_t box, Range rows, Taps* columns) const {
    const Dims& strides = inputs[0].strides;
    const T* image = call.input<T>(0) + image_of(call, box) * strides[0];
    for (int64_t x = 0; x < op.size.width; ++x) columns[x] = taps_at(call, box, 1, x);
    for (int64_t y = rows.begin; y < rows.end; ++y) {
      const Taps row = taps_at(call, box, 0, y);
      float* target = call.output() + box * output.strides[0] + y * output.strides[2];
      for (int64_t x = 0; x < op.size.width; ++x)
        sample(image, row, columns[x], target + x * output.strides[3]);
    }
  }

  void sample(const T* image, const Taps& row, const Taps& column, float* target) const {
    const Dims& strides = inputs[0].strides;
    std::array<const T*, 4> pixels;
    std::array<float, 4> weights;
    int count = 0;
    for (const Taps::Tap& down : row) {
      for (const Taps::Tap& across : column) {
        pixels[count] = image + down.index * strides[2] + across.index * strides[3];
        weights[count++] = static_cast<float>(down.weight * across.weight);
      }
    }
    for (int64_t c = 0; c < output.shape[1]; ++c) {
      float sum = count == 0 ? op.outside_value : 0;
      for (int i = 0; i < count; ++i)
        sum += weights[i] * static_cast<float>(pixels[i][c * strides[1]]);
      target[c * output.strides[1]] = sum;
    }
  }
};

template <typename T>
Routine configure_crops(const Machine& machine, const Request& request) {
  constexpr int64_t task_rows = 16;
  const BoxCropper<T> cropper{std::get<CropAndResize>(request.op), request.input_infos(),
                              request.output()};
  WorkspaceLayout layout;
  const auto columns = layout.add<Taps>(cropper.op.size.width, machine.threads());
  const auto run = [=, &machine](const Call& call) {
    const int64_t boxes = cropper.output.shape[0];
    const int64_t height = cropper.op.size.height;
    const int64_t parts = ceil_div(height, task_rows);
    for (int64_t box = 0; box < boxes; ++box)
      cropper.image_of(call, box);  // A task must not throw.
    machine.pool.parallel_for(boxes * parts, [&](int64_t task, int worker) {
      const int64_t top = task % parts * task_rows;
      cropper.crop(call, task / parts, {top, std::min(top + task_rows, height)},
                   columns.in(call.workspace, worker));
    });
  };
  return {run, layout.bytes()};
}

}  // namespace

Offers typed_offers(const Machine& machine, const CropAndResize& /*op*/, const Request& request) {
  const auto offer = [&](auto* configure) {
    return sole_offer(machine, "sample", {}, {}, configure);
  };
  switch (request.input(0).type) {
    case DType::u8: return offer(configure_crops<uint8_t>);
    case DType::i16: return offer(configure_crops<int16_t>);
    case DType::u16: return offer(configure_crops<uint16_t>);
    case DType::f32: return offer(configure_crops<float>);
    default: return {};
  }
}

}  // namespace tilewise::cpu
