// A long kernel of one row, cut into pieces that are short enough for Winograd's large tiles. Each
// piece takes the sums of those before it as its residual.
#include "cpu/conv/algorithm.h"

namespace tilewise::cpu {
namespace {

/// F(5,4) has the fewest multiplications for each tap, of the tiles that are accurate enough.
constexpr int64_t piece_taps = 4;

struct KernelPiece {
  Range taps;
  ConvShape shape;
  ConvAlgorithm algorithm;
};

/// Each takes its largest tile. None, if one of them has no Winograd algorithm.
std::vector<KernelPiece> kernel_pieces(const Machine& machine, const ConvShape& conv) {
  const int64_t count = ceil_div(conv.x.kernel, piece_taps);
  std::vector<KernelPiece> pieces;
  for (int64_t i = 0; i < count; ++i) {
    const Range taps{i * conv.x.kernel / count, (i + 1) * conv.x.kernel / count};
    ConvShape shape = conv;
    shape.x.kernel = taps.size();
    shape.x.pad_before -= taps.begin * conv.x.dilation;
    shape.x.pad_after -= (conv.x.kernel - taps.end) * conv.x.dilation;
    ConvAlgorithms algorithms;
    add_winograd(machine, shape, algorithms);
    if (algorithms.empty()) return {};
    pieces.push_back({taps, shape, algorithms.back()});
  }
  return pieces;
}

ConvRoutine configure_pieces(const Machine& machine, const Convolution& conv,
                             const ConvWeights& weights, WeightCache& cache) {
  const std::vector<KernelPiece> pieces = kernel_pieces(machine, conv);
  const ImageStrides dense = conv.dense_output();
  std::vector<ConvRoutine> parts;
  int64_t part_bytes = 0;
  for (const auto& [taps, shape, algorithm] : pieces) {
    const bool is_last = taps.end == conv.x.kernel;
    const Convolution part{shape, conv.input, is_last ? conv.output : dense,
                           taps.begin == 0 ? conv.residual : dense,
                           is_last ? conv.activation : Activation{}};
    const ConvWeights piece{weights.tensor.slice(4, taps.begin, taps.end), weights.scale};
    part_bytes = std::max(
        part_bytes, parts.emplace_back(algorithm.configure(part, piece, cache)).workspace_bytes);
  }
  WorkspaceLayout workspace;
  workspace.add<std::byte>(part_bytes);
  const Scratch<float> sums =
      workspace.add<float>(conv.batch * dense.image, std::min<int64_t>(std::ssize(parts) - 1, 2));
  const auto run = [=](ConvData data) {
    for (int64_t i = 0; i + 1 < std::ssize(parts); ++i) {
      float* target = sums.in(data.workspace, i % 2);
      parts[i].run({data.input, nullptr, data.residual, target, data.workspace});
      data.residual = target;
    }
    parts.back().run(data);
  };
  return {run, workspace.bytes()};
}

}  // namespace

void add_kernel_pieces(const Machine& machine, const ConvShape& shape, ConvAlgorithms& algorithms) {
  if (shape.y.kernel != 1 || shape.x.kernel < 7 || shape.x.kernel > 64 || shape.groups > 1) return;
  const std::vector<KernelPiece> pieces = kernel_pieces(machine, shape);
  if (pieces.empty()) return;
  double cost = 0;
  for (const KernelPiece& piece : pieces) cost += piece.algorithm.cost;
  algorithms.push_back({ConvAlgorithm::Family::winograd, "winograd_pieces", cost,
                        std::bind_front(configure_pieces, std::cref(machine))});
}

}  // namespace tilewise::cpu
