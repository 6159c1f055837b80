// A convolution with too few outputs to fill a vector, such as the last of an image generator. Each
// column of its kernel becomes output channels of a convolution that is one tap wide, as in kn2row.
// An output is then the sum of one such channel from each of the pixels under the kernel.
#include <algorithm>
#include <utility>

#include "cpu/conv/merged_weights.h"
#include "cpu/conv/patches.h"

namespace tilewise::cpu {
namespace {

/// With more, the terms cost as much to store and to add up as the fuller vectors save.
constexpr int64_t most_column_outputs = 8;
constexpr int64_t most_terms_per_pixel = 64;

/// Its outputs are the pixels of the padded input, and their channels lie as [column][output].
ConvShape terms_of(ConvShape conv) {
  conv.group_outputs *= conv.x.kernel;
  conv.x.output += conv.x.extent() - 1;
  conv.x.kernel = 1;
  conv.x.dilation = 1;
  return conv;
}

/// The terms of a patch stay in the threads' caches.
PatchSize patch_size(const ConvShape& conv, int64_t threads) {
  constexpr int64_t floats_per_thread = 1 << 17;
  const int64_t pixels = threads * floats_per_thread / (conv.group_outputs * conv.x.kernel);
  const int64_t columns = even_part(conv.x.output, pixels);
  const int64_t lines = std::max<int64_t>(pixels / (columns + conv.x.extent() - 1), 1);
  return {std::max<int64_t>(lines / conv.y.output, 1), even_part(conv.y.output, lines), columns};
}

constexpr int64_t pixels_per_task = 256;

/// Computes a run of outputs from their terms, which have the bias in them.
void add_up_terms(const Kernels& kernels, const Convolution& conv, const float* terms,
                  const ConvData& data, const OutputPixel& first) {
  const auto [image, y, x] = first;
  const ImageStrides dense = terms_of(conv).dense_output();
  const int64_t channels = conv.group_outputs;
  const int64_t count = std::min(pixels_per_task, conv.x.output - x);
  float* output = data.output + conv.output.offset(image, y, x);
  kernels.reduce(
      {.input = {terms + dense.offset(image, y, x), 0, conv.x.dilation * dense.pixel + channels},
       .rows = 1,
       .columns = conv.x.kernel,
       .channels = channels,
       .output = output,
       .repeats = count,
       .input_step = dense.pixel,
       .output_step = conv.output.pixel});
  Map finish{.rows = count,
             .columns = channels,
             .operands = {{output, conv.output.pixel}},
             .output = output,
             .output_stride = conv.output.pixel,
             .activation = conv.activation};
  if (conv.residual) {
    finish.function = MapFunction::add;
    finish.operands[1] = {data.residual + conv.residual->offset(image, y, x), conv.residual->pixel};
  }
  if (conv.output.pixel == channels && conv.residual.value_or(conv.output).pixel == channels)
    finish.columns *= std::exchange(finish.rows, 1);
  kernels.map(finish);
}

ConvRoutine configure_patch(const Machine& machine, const ConvAlgorithm& product,
                            const Convolution& conv, const ConvWeights& weights,
                            WeightCache& cache) {
  const ConvShape shape = terms_of(conv);
  const ConvRoutine multiply =
      product.configure({shape, conv.input, shape.dense_output()}, weights, cache);
  WorkspaceLayout workspace;
  workspace.add<std::byte>(multiply.workspace_bytes);
  const Scratch<float> biases = workspace.add<float>(shape.group_outputs);
  const Scratch<float> all_terms = workspace.add<float>(shape.pixels() * shape.group_outputs);

  const auto run = [=, &machine](const ConvData& data) {
    float* bias = biases.in(data.workspace);
    std::fill_n(bias, shape.group_outputs, 0.0F);
    if (data.bias != nullptr) std::copy_n(data.bias, conv.group_outputs, bias);
    float* terms = all_terms.in(data.workspace);
    multiply.run({data.input, bias, nullptr, terms, data.workspace});
    const int64_t runs = ceil_div(conv.x.output, pixels_per_task);
    machine.pool.parallel_for(conv.batch * conv.y.output * runs, [&](int64_t task, int /*worker*/) {
      const int64_t line = task / runs;
      add_up_terms(machine.kernels, conv, terms, data,
                   {line / conv.y.output, line % conv.y.output, task % runs * pixels_per_task});
    });
  };
  return {run, workspace.bytes()};
}

ConvAlgorithms products_of_columns(const Machine& machine, const ConvShape& conv) {
  ConvAlgorithms algorithms;
  add_gemm(machine, terms_of(conv), algorithms);
  add_shifted(machine, terms_of(conv), algorithms);
  return algorithms;
}

ConvRoutine configure_columns(const Machine& machine, size_t product, const Convolution& conv,
                              const ConvWeights& weights, WeightCache& cache) {
  const MergedWeights merged(weights.tensor.transpose({0, 4, 1, 2, 3}), weights.scale,
                             terms_of(conv), cache);
  const auto configure = [&](const Convolution& patch) {
    return configure_patch(machine, products_of_columns(machine, patch)[product], patch,
                           merged.weights(), cache);
  };
  return merged.kept_by(configure_patches(conv, patch_size(conv, machine.threads()), configure));
}

}  // namespace

void add_column_by_column(const Machine& machine, const ConvShape& shape,
                          ConvAlgorithms& algorithms) {
  if (shape.groups > 1 || shape.x.stride > 1 || shape.x.kernel < 3 || shape.y.kernel < 1) return;
  if (shape.group_outputs > most_column_outputs || shape.x.extent() > 256 ||
      shape.group_outputs * shape.x.kernel > most_terms_per_pixel) {
    return;
  }
  if (patch_size(shape, 1).count_in(shape) > most_patches) return;
  constexpr double margin = 1.1;  // a narrow product is further from the peak than its cost says
  const double sums =
      static_cast<double>(shape.pixels()) * static_cast<double>(3 * shape.x.kernel + 12);
  const ConvAlgorithms products = products_of_columns(machine, shape);
  for (size_t i = 0; i < products.size(); ++i) {
    // It takes tensors of float32 alone, so it names no format that would have them narrowed.
    algorithms.push_back({ConvAlgorithm::Family::column_by_column, products[i].name + "_by_column",
                          margin * products[i].cost + sums + cycles_per_pass,
                          std::bind_front(configure_columns, std::cref(machine), i)});
  }
}

}  // namespace tilewise::cpu
