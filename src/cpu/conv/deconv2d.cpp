// Deconvolution as small dense convolutions, one for each phase of the output: the outputs that are
// a whole number of strides apart meet the same few taps. No inserted zero exists to be multiplied,
// and each phase can take any algorithm, Winograd's included.
#include <cmath>
#include <numeric>

#include "cpu/conv/conv_offer.h"
#include "cpu/conv/planar_deconv.h"
#include "cpu/offers.h"

namespace tilewise::cpu {
namespace {

/// Each phase takes time and memory to set up, so past this many the reference takes over.
constexpr int64_t most_phases = 1 << 12;

/// Along one axis.
struct Phase {
  Window window;  ///< of the convolution
  int64_t first_output;
  int64_t output_step;
  int64_t first_tap;
  int64_t tap_step;  ///< negative, because the kernel is flipped
};

/// A single input has no stride to speak of. Any will do, and the largest leaves each output with
/// only the tap that reaches it.
int64_t phase_stride(const Window& deconv) {
  return deconv.input == 1 ? deconv.output : deconv.stride;
}

int64_t phase_count(const Window& deconv) { return std::min(phase_stride(deconv), deconv.output); }

Phase phase_of(const Window& deconv, int64_t first_output) {
  const int64_t stride = phase_stride(deconv);
  const int64_t common = std::gcd(stride, deconv.dilation);
  Phase phase{.window = {.input = deconv.input,
                         .output = ceil_div(deconv.output - first_output, stride),
                         .kernel = 0,
                         .dilation = deconv.dilation / common},
              .first_output = first_output,
              .output_step = stride,
              .first_tap = 0,
              .tap_step = -stride / common};
  // Through a tap, the phase's first output comes from the input at distance / stride.
  for (int64_t tap = deconv.kernel - 1; tap >= 0; --tap) {
    const int64_t distance = first_output + deconv.pad_before - tap * deconv.dilation;
    const int64_t input = distance / stride;
    if (distance % stride != 0 || input >= deconv.input || input + phase.window.output <= 0)
      continue;
    if (phase.window.kernel++ > 0) continue;
    phase.first_tap = tap;
    phase.window.pad_before = -input;
  }
  return phase;
}

Tensor taps_of(const Tensor& weights, int axis, const Phase& phase) {
  return weights.slice(axis, phase.first_tap, INT64_MIN, phase.tap_step)
      .slice(axis, 0, phase.window.kernel);
}

struct Part {
  Phase y;
  Phase x;
  ConvShape shape;
  ConvAlgorithm algorithm;
};

/// Narrows strides to the outputs of a part, and gives the offset of the first.
int64_t narrow(ImageStrides& strides, const Part& part) {
  const int64_t offset = strides.offset(0, part.y.first_output, part.x.first_output);
  strides.row *= part.y.output_step;
  strides.pixel *= part.x.output_step;
  return offset;
}

ConvRoutine configure(const std::vector<Part>& parts, const Request& request, const Tensor& weights,
                      WeightCache& cache) {
  const auto& op = std::get<Deconv2d>(request.op);
  const Dims& w = weights.shape();
  const Tensor grouped =
      weights.reshape({op.groups, w[0] / op.groups, w[1], w[2], w[3]}).transpose({0, 2, 1, 3, 4});
  ConvSequence phases;
  for (const Part& part : parts) {
    Convolution conv = convolution_of(part.shape, request, op.activation);
    const ConvSequence::Start start{.residual = conv.residual ? narrow(*conv.residual, part) : 0,
                                    .output = narrow(conv.output, part)};
    const Tensor taps = taps_of(taps_of(grouped, 3, part.y), 4, part.x);
    phases.add(part.algorithm.configure(conv, {taps, request.fusion.channel_scale}, cache), start);
  }
  return std::move(phases).routine();
}

/// The cheapest algorithm of a family, or else the one that always applies.
const ConvAlgorithm& best_of(const ConvAlgorithms& algorithms, ConvAlgorithm::Family family) {
  const auto rank = [&](const ConvAlgorithm& algorithm) {
    return algorithm.family == family ? algorithm.cost : HUGE_VAL;
  };
  return *std::min_element(algorithms.begin(), algorithms.end(),
                           [&](const auto& a, const auto& b) { return rank(a) < rank(b); });
}

}  // namespace

Offers offers(const Machine& machine, const Deconv2d& op, const Request& request) {
  const Dims& weights = request.input(1).shape;
  const Window2d window = window_of(op, request.input(0).shape, weights);

  if (phase_count(window.y) > most_phases / phase_count(window.x)) return {};

  using Family = ConvAlgorithm::Family;
  struct Choice {
    Family family;
    const char* name;
    std::vector<Part> parts{};
    double cost = 0;
    bool applies = false;
  };
  Choice choices[] = {{Family::gemm, "phases_gemm"},
                      {Family::depthwise, "phases_depthwise"},
                      {Family::winograd, "phases_winograd"}};
  for (int64_t row = 0; row < phase_count(window.y); ++row) {
    const Phase y = phase_of(window.y, row);
    for (int64_t column = 0; column < phase_count(window.x); ++column) {
      const Phase x = phase_of(window.x, column);
      const ConvShape shape{request.input(0).shape[0],
                            op.groups,
                            weights[0] / op.groups,
                            weights[1],
                            y.window,
                            x.window};
      const ConvAlgorithms algorithms = conv_algorithms(machine, shape);
      for (Choice& choice : choices) {
        const ConvAlgorithm& best = best_of(algorithms, choice.family);
        choice.parts.push_back({y, x, shape, best});
        choice.cost += best.cost;
        choice.applies = choice.applies || best.family == choice.family;
      }
    }
  }

  Offers result;
  if (auto planar = planar_deconv_offer(machine, op, request, choices[0].cost))
    result.push_back(std::move(*planar));
  for (Choice& choice : choices) {
    if (!choice.applies) continue;
    result.push_back(conv_offer(request, choice.name, choice.cost, Layout::channels_last(),
                                std::bind_front(configure, std::move(choice.parts))));
  }
  return result;
}

}  // namespace tilewise::cpu
