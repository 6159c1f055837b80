// Deconvolution as one convolution for each phase of the output, which can take any algorithm,
// Winograd's included.
#include <cmath>

#include "backend/winograd_weights.h"
#include "cpu/conv/conv_offer.h"
#include "cpu/conv/planar_deconv.h"
#include "cpu/conv/subpixel_deconv.h"
#include "cpu/offers.h"
#include "ops/phases.h"

namespace tilewise::cpu {
namespace {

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

ConvRoutine configure_phases(const std::vector<Part>& parts, const Request& request,
                             const Tensor& weights, WeightCache& cache) {
  const auto& op = std::get<Deconv2d>(request.op);
  ConvSequence phases(gemm_types_of(request));
  for (const Part& part : parts) {
    Convolution conv = convolution_of(part.shape, request, op.activation);
    const ConvSequence::Start start{.residual = conv.residual ? narrow(*conv.residual, part) : 0,
                                    .output = narrow(conv.output, part)};
    const Tensor taps = view_of(weights, phase_weights(op, weights.info(), part.y, part.x));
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

const char* staged_phases_name(GemmFormat format) {
  if (format == GemmFormat::bf16) return "phases_bf16";
  if (format == GemmFormat::f16) return "phases_f16";
  return format == GemmFormat::split ? "phases_split" : "phases_sme";
}

}  // namespace

Offers offers(const Machine& machine, const Deconv2d& op, const Request& request) {
  const Dims& weights = request.input(1).shape;
  const Window2d window = window_of(op, request.input(0).shape, weights);

  if (!has_few_phases(window)) return {};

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
                      {Family::winograd, "phases_winograd"},
                      {Family::staged, nullptr}};
  for (int64_t row = 0; row < phase_count(window.y); ++row) {
    const Phase y = phase_of(window.y, row);
    for (int64_t column = 0; column < phase_count(window.x); ++column) {
      const Phase x = phase_of(window.x, column);
      const ConvShape shape{request.input(0).shape[0],
                            op.groups,
                            weights[0] / op.groups,
                            weights[1],
                            y.window,
                            x.window,
                            request.has_trained_weights,
                            gemm_types_of(request)};
      const ConvAlgorithms algorithms = conv_algorithms(machine, shape);
      for (Choice& choice : choices) {
        const ConvAlgorithm& best = best_of(algorithms, choice.family);
        choice.parts.push_back({y, x, shape, best});
        choice.cost += best.cost + cycles_per_pass;
        if (best.family != choice.family) continue;
        choice.applies = true;
        if (choice.name == nullptr) choice.name = staged_phases_name(best.format);
      }
    }
  }

  Offers result;
  if (!has_halves(gemm_types_of(request))) {
    result = subpixel_deconv_offers(machine, op, request);
    if (auto planar = planar_deconv_offer(machine, op, request, choices[0].cost))
      result.push_back(std::move(*planar));
  }
  for (Choice& choice : choices) {
    if (!choice.applies) continue;
    if (choice.family == Family::winograd && has_exact_sums(request.inputs[1]))
      choice.cost = HUGE_VAL;
    result.push_back(conv_offer(request, choice.name, choice.cost, {.family = choice.family},
                                std::bind_front(configure_phases, std::move(choice.parts))));
  }
  return result;
}

}  // namespace tilewise::cpu
