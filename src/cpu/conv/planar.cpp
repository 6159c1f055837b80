// Convolution of planes, with the pixels across the vectors. It suits groups of few channels, which
// would leave most of a vector of channels empty.
//
// A tile of each input plane is copied into scratch with its padding, as one small plane for each
// phase of the strides. All those have one pitch, so that each tap is just an offset, and the tile
// is one long run. The outputs that fall between its rows are computed and dropped.
#include "core/copy_elements.h"
#include "core/strides.h"
#include "cpu/conv/algorithm.h"

namespace tilewise::cpu {
namespace {

/// One axis of the small planes.
struct PhasedAxis {
  explicit PhasedAxis(const Window& window) : halo((window.extent() - 1) / window.stride) {
    for (int64_t tap = 0; tap < window.kernel; ++tap) {
      const int64_t phase = tap * window.dilation % window.stride;
      if (tap > 0 && phase == 0) break;
      phases.push_back(phase);
    }
  }

  int64_t halo;                 ///< the places beyond a tile's outputs
  std::vector<int64_t> phases;  ///< which the taps go through in turn
};

struct PlanarTiling {
  explicit PlanarTiling(const ConvShape& conv)
      : y(conv.y),
        x(conv.x),
        planes(conv.group_inputs * std::ssize(y.phases) * std::ssize(x.phases)) {
    const int64_t pixels = std::clamp<int64_t>((16 << 10) / planes, 256, 2048);
    width = even_part(conv.x.output,
                      std::max(pixels / std::min<int64_t>(conv.y.output, 4), 4 * x.halo));
    pitch = width + x.halo;
    height = even_part(conv.y.output, std::max({pixels / pitch, 2 * y.halo, int64_t{1}}));
    plane = (height + y.halo) * pitch;
    across = ceil_div(conv.x.output, width);
    down = ceil_div(conv.y.output, height);
  }

  PhasedAxis y;
  PhasedAxis x;
  int64_t planes;
  int64_t width = 0;
  int64_t height = 0;
  int64_t pitch = 0;
  int64_t plane = 0;  ///< its floats
  int64_t across = 0;
  int64_t down = 0;
};

class PlanarConvolution {
 public:
  PlanarConvolution(const Machine& machine, const Convolution& conv, const ConvWeights& weights,
                    WeightCache& cache, WorkspaceLayout& workspace)
      : kernels_(&machine.kernels),
        conv_(conv),
        tiling_(conv),
        run_(round_up(tiling_.height * tiling_.pitch, correlation_slack)),
        planes_(workspace.add<float>(tiling_.planes * tiling_.plane + correlation_slack,
                                     machine.threads())),
        sums_(workspace.add<float>((most_correlated_outputs + 1) * run_, machine.threads())) {
    for_each_index({conv.group_inputs, conv.y.kernel, conv.x.kernel}, [&](const Dims& tap) {
      const int64_t y_phases = std::ssize(tiling_.y.phases);
      const int64_t x_phases = std::ssize(tiling_.x.phases);
      const int64_t plane = (tap[0] * y_phases + tap[1] % y_phases) * x_phases + tap[2] % x_phases;
      offsets_.push_back(plane * tiling_.plane +
                         tap[1] * conv.y.dilation / conv.y.stride * tiling_.pitch +
                         tap[2] * conv.x.dilation / conv.x.stride);
    });
    const TensorInfo& given = weights.tensor.info();
    weights_ =
        cache.get(weights.tensor, weights.scale, "planar", given.elements(), [&](float* target) {
          copy_elements(given, weights.tensor.raw_data(), dense(given), target);
          for (const float factor : weights.scale) {
            for (size_t tap = 0; tap < offsets_.size(); ++tap) *target++ *= factor;
          }
        });
  }

  int64_t tasks() const { return conv_.batch * conv_.groups * tiling_.down * tiling_.across; }

  void run(const ConvData& data, int64_t task, int worker) const {
    const int64_t tiles = tiling_.down * tiling_.across;
    const int64_t top = task % tiles / tiling_.across * tiling_.height;
    const int64_t left = task % tiling_.across * tiling_.width;
    const Tile tile{task / tiles / conv_.groups, top, left,
                    std::min(tiling_.height, conv_.y.output - top),
                    std::min(tiling_.width, conv_.x.output - left)};
    const int64_t group = task / tiles % conv_.groups;
    float* planes = planes_.in(data.workspace, worker);
    float* sums = sums_.in(data.workspace, worker);
    stage(data.input + group * conv_.group_inputs * conv_.input.channel, tile, planes);

    const int64_t end = (group + 1) * conv_.group_outputs;
    for (int64_t first = end - conv_.group_outputs; first < end; first += most_correlated_outputs) {
      const int64_t outputs = std::min(most_correlated_outputs, end - first);
      kernels_->correlate({.input = planes,
                           .offsets = offsets_.data(),
                           .taps = std::ssize(offsets_),
                           .weights = weights_.get() + first * std::ssize(offsets_),
                           .outputs = outputs,
                           .count = (tile.rows - 1) * tiling_.pitch + tile.columns,
                           .output = sums,
                           .output_stride = run_});
      for (int64_t k = 0; k < outputs; ++k)
        store(data, tile, first + k, sums + k * run_, sums + most_correlated_outputs * run_);
    }
  }

 private:
  struct Tile {
    int64_t image;
    int64_t top;
    int64_t left;
    int64_t rows;
    int64_t columns;
  };

  void stage(const float* input, const Tile& tile, float* target) const {
    const ImageStrides& strides = conv_.input;
    const int64_t height = tiling_.height + tiling_.y.halo;
    for (int64_t channel = 0; channel < conv_.group_inputs; ++channel) {
      for (const int64_t y_phase : tiling_.y.phases) {
        const Range rows = conv_.y.strides_inside(conv_.y.position(tile.top) + y_phase, height);
        for (const int64_t x_phase : tiling_.x.phases) {
          const Range columns =
              conv_.x.strides_inside(conv_.x.position(tile.left) + x_phase, tiling_.pitch);
          if (rows.size() * columns.size() < tiling_.plane)
            std::fill_n(target, tiling_.plane, 0.0F);
          if (rows.size() * columns.size() > 0) {
            const int64_t start =
                strides.offset(tile.image, conv_.y.position(tile.top + rows.begin) + y_phase,
                               conv_.x.position(tile.left + columns.begin) + x_phase);
            kernels_->copy_matrix(
                {4, rows.size(), columns.size(), input + channel * strides.channel + start,
                 strides.row * conv_.y.stride, strides.pixel * conv_.x.stride,
                 target + rows.begin * tiling_.pitch + columns.begin, tiling_.pitch, 1});
          }
          target += tiling_.plane;
        }
      }
    }
    std::fill_n(target, correlation_slack, 0.0F);
  }

  /// Adds the bias and the residual to the sums of one channel, and applies the activation.
  void store(const ConvData& data, const Tile& tile, int64_t channel, float* sums,
             float* spare) const {
    const auto start = [&](const ImageStrides& strides) {
      return strides.offset(tile.image, tile.top, tile.left) + channel * strides.channel;
    };
    const int64_t pitch = tiling_.pitch;
    const float bias = data.bias != nullptr ? data.bias[channel] : 0;
    Map map{.function = MapFunction::add,
            .rows = tile.rows,
            .columns = tile.columns,
            .operands = {{sums, pitch}, {.data = &bias, .broadcast = true}},
            .output = sums,
            .output_stride = pitch};
    if (const std::optional<ImageStrides>& residual = conv_.residual) {
      kernels_->map(map);
      kernels_->copy_matrix({4, tile.rows, tile.columns, data.residual + start(*residual),
                             residual->row, residual->pixel, spare, pitch, 1});
      map.operands[1] = {spare, pitch};
    }
    map.activation = conv_.activation;
    float* output = data.output + start(conv_.output);
    if (conv_.output.pixel == 1) {
      map.output = output;
      map.output_stride = conv_.output.row;
      return kernels_->map(map);
    }
    kernels_->map(map);
    kernels_->copy_matrix(
        {4, tile.rows, tile.columns, sums, pitch, 1, output, conv_.output.row, conv_.output.pixel});
  }

  const Kernels* kernels_;
  Convolution conv_;
  PlanarTiling tiling_;
  int64_t run_;  // the room for the sums of one channel
  Scratch<float> planes_;
  Scratch<float> sums_;  // and a spare run after them
  std::vector<int64_t> offsets_;
  WeightCache::Packed weights_;
};

ConvRoutine configure_planes(const Machine& machine, const Convolution& conv,
                             const ConvWeights& weights, WeightCache& cache) {
  WorkspaceLayout workspace;
  const auto planar =
      std::make_shared<const PlanarConvolution>(machine, conv, weights, cache, workspace);
  const auto run = [planar, &machine](const ConvData& data) {
    machine.pool.parallel_for(planar->tasks(),
                              [&](int64_t task, int worker) { planar->run(data, task, worker); });
  };
  return {run, workspace.bytes()};
}

double planar_cost(const Machine& machine, const ConvShape& conv) {
  const PlanarTiling tiling(conv);
  const auto vectors = [&](int64_t floats) {
    return static_cast<double>(ceil_div(floats, machine.kernels.lanes));
  };
  const auto outputs = static_cast<double>(conv.group_outputs);
  // Each load of pixels straddles two cache lines, and serves the multiply-adds of a few outputs.
  // Many planes overflow the first cache, which slows wide loads most.
  const double load =
      conv.group_inputs > 8 ? 1 + static_cast<double>(machine.kernels.lanes) / 32 : 1;
  const double per_tap =
      load * static_cast<double>(ceil_div(conv.group_outputs, most_correlated_outputs)) +
      0.75 * outputs / machine.processor.issue_rate;
  const double sums =
      vectors(round_up(tiling.height * tiling.pitch, 4 * machine.kernels.lanes)) *
      (static_cast<double>(conv.taps() * conv.group_inputs) * per_tap + 3 * outputs);
  const double per_vector = conv.x.stride <= 4 ? 2.0 * static_cast<double>(conv.x.stride)
                                               : static_cast<double>(machine.kernels.lanes);
  const double staging =
      static_cast<double>(tiling.planes) * (per_vector * vectors(tiling.plane) + 100);
  const auto tiles = static_cast<double>(conv.batch * conv.groups * tiling.down * tiling.across);
  return tiles * (staging + sums + 100 * outputs);
}

}  // namespace

void add_planar(const Machine& machine, const ConvShape& shape, ConvAlgorithms& algorithms) {
  // Scratch grows with the terms of a sum, and with the reach of the taps.
  constexpr int64_t most_terms = 4096;
  if (shape.taps() == 0 || shape.taps() > most_terms / shape.group_inputs) return;
  if (shape.group_outputs > 8 || shape.y.extent() > 64 || shape.x.extent() > 4096) return;
  algorithms.push_back({ConvAlgorithm::Family::planar, "planar", planar_cost(machine, shape),
                        std::bind_front(configure_planes, std::cref(machine))});
}

}  // namespace tilewise::cpu
