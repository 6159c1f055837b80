// Preprocess. Rows are summed first, since that is whole vectors of bytes and leaves fewer to sum
// along.
#include "cpu/vision/rows.h"
#include "ops/frame.h"

namespace tilewise::cpu {
namespace {

/// The rows of a frame that the vertical filter reads, as interleaved bytes. Those of an image are
/// read in place. Those of a YUV frame are decoded into a ring, each once, and only if they are
/// read.
class FrameRows {
 public:
  FrameRows(const Machine& machine, const Request& request, const Preparation& plan,
            WorkspaceLayout& layout)
      : kernels_(machine.kernels.vision),
        op_(std::get<vision::Preprocess>(request.op)),
        strides_(request.input(0).strides),
        channels_(is_yuv() ? 4 : image_shape(request.input(0)).channels),
        columns_{plan.columns.first.front(), plan.columns.first.back() + plan.columns.taps},
        taps_(plan.rows.taps) {
    if (is_yuv()) {
      columns_ = {columns_.begin / 2 * 2, round_up(columns_.end, 2)};
      chroma_ = chroma_layout(op_.format, request.input_infos());
      factors_ = factors_of(op_.encoding);
      pitch_ = columns_.size() + loose_elements;
      ring_ = layout.add<uint32_t>(taps_ * pitch_, machine.threads());
      for (int64_t t = 0; t < 2 * taps_; ++t) offsets_.push_back(t % taps_ * pitch_ * channels_);
    } else {
      for (int64_t t = 0; t < taps_; ++t) offsets_.push_back(t * strides_[0]);
    }
  }

  int64_t channels() const { return channels_; }
  /// The pixels that each row has.
  Range columns() const { return columns_; }

  /// The filter's rows from `top` on. The worker's ring holds those above `decoded_end`.
  WeightedRows<uint8_t> from(const Call& call, int64_t top, int worker,
                             int64_t& decoded_end) const {
    WeightedRows<uint8_t> rows{
        .offsets = offsets_.data(), .taps = taps_, .count = columns_.size() * channels_};
    if (!is_yuv()) {
      rows.source = call.input<uint8_t>(0) + top * strides_[0] + columns_.begin * channels_;
      return rows;
    }
    uint32_t* ring = ring_.in(call.workspace, worker);
    const bool moves_down = top + taps_ >= decoded_end;
    for (int64_t y = moves_down ? std::max(top, decoded_end) : top; y < top + taps_; ++y)
      decode(call, y, ring + y % taps_ * pitch_);
    decoded_end = top + taps_;
    rows.source = reinterpret_cast<const uint8_t*>(ring);
    rows.offsets += top % taps_;
    return rows;
  }

 private:
  bool is_yuv() const { return op_.format != vision::PixelFormat::interleaved; }

  void decode(const Call& call, int64_t y, uint32_t* target) const {
    const int64_t chroma = std::min(chroma_.u, chroma_.v) +
                           (y >> chroma_.row_shift) * chroma_.row_stride +
                           columns_.begin / 2 * chroma_.pair_stride;
    kernels_->decode_yuv(
        {.format = op_.format,
         .factors = factors_,
         .luma = call.input<uint8_t>(0) + y * strides_[0] + columns_.begin * strides_[1],
         .chroma = call.input<uint8_t>(call.inputs.size() - 1) + chroma,
         .pairs = columns_.size() / 2,
         .output = target});
  }

  const VisionKernels* kernels_;
  vision::Preprocess op_;
  Dims strides_;
  int64_t channels_;
  Range columns_;
  int64_t taps_;
  std::vector<int64_t> offsets_;
  ChromaLayout chroma_;
  YuvFactors factors_;
  int64_t pitch_ = 0;  // of the ring, in pixels
  Scratch<uint32_t> ring_;
};

Routine configure_preprocess(const Machine& machine, const Request& request) {
  const auto& op = std::get<vision::Preprocess>(request.op);
  const Preparation plan = preparation_of(op, image_of_frame(op.format, request.input_infos()));
  const TensorInfo output = as_pixels(op, request.output());
  WorkspaceLayout layout;
  const FrameRows frame(machine, request, plan, layout);

  const int64_t count = frame.columns().size() * frame.channels();
  std::vector<int64_t> firsts = plan.columns.first;
  for (int64_t& first : firsts) first = (first - frame.columns().begin) * frame.channels();
  const std::vector<float> down(plan.rows.weights.begin(), plan.rows.weights.end());
  const std::vector<float> across(plan.columns.weights.begin(), plan.columns.weights.end());
  const auto sums = layout.add<float>(count + Preparation::most_channels, machine.threads());
  const auto quads = layout.add<float>(4 * output.shape[2] + loose_elements, machine.threads());

  const auto run = [=, &machine](const Call& call) {
    const VisionKernels& kernels = *machine.kernels.vision;
    for_each_range(machine, output.shape[1], [&](Range rows, int worker) {
      float* summed = sums.in(call.workspace, worker);
      std::fill_n(summed + count, Preparation::most_channels, 0);
      int64_t decoded_end = 0;
      for (int64_t y = rows.begin; y < rows.end; ++y) {
        WeightedRows<uint8_t> taps = frame.from(call, plan.rows.first[y], worker, decoded_end);
        taps.weights = &down[y * plan.rows.taps];
        taps.output = summed;
        kernels.bytes.weigh(taps);
        kernels.prepare({.source = summed,
                         .channels = frame.channels(),
                         .firsts = firsts.data(),
                         .weights = across.data(),
                         .taps = plan.columns.taps,
                         .mix = plan.mix[0].data(),
                         .shift = plan.shift.data(),
                         .output = call.output() + y * output.strides[1],
                         .width = output.shape[2],
                         .outputs = output.shape[3],
                         .pixel_stride = output.strides[2],
                         .channel_stride = output.strides[3],
                         .scratch = quads.in(call.workspace, worker)});
      }
    });
  };
  return {run, layout.bytes()};
}

}  // namespace

Offers typed_offers(const Machine& machine, const vision::Preprocess& /*op*/,
                    const Request& /*request*/) {
  return sole_offer(machine, "image", {whole_rows, whole_rows}, {}, configure_preprocess);
}

}  // namespace tilewise::cpu
