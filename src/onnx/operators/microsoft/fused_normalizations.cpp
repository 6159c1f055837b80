// A layer normalisation together with the sum before it: of a residual, or of embeddings.
#include <utility>

#include "core/element.h"
#include "onnx/operators/formulas.h"
#include "onnx/operators/normalizations.h"
#include "onnx/operators/operators.h"
#include "onnx/operators/quantization.h"

namespace tilewise::onnx {
namespace {

LayerNorm read_last_axis_norm(NodeReader& node, bool rms = false) {
  return {-1, node.real("epsilon", 1e-12F), rms};
}

/// The RMS form has no shift among its inputs.
template <bool Rms>
Lowering skip_layer_norm(NodeReader& node) {
  const LayerNorm op = read_last_axis_norm(node, Rms);
  const bool gives_statistics = node.has_output(1) || node.has_output(2);
  // The bias goes to the operand that is computed last, so that a product there can take in both.
  std::vector<Value>& inputs = node.node().inputs;
  if (inputs[0] != Value{} && inputs[0].id < inputs[1].id) std::swap(inputs[0], inputs[1]);
  return [=](Tracer& t) -> Lowered {
    Term sum = t.input(0);
    if (const std::optional<Term> bias = t.optional_input(Rms ? 3 : 4)) {
      expect_to_fit(*bias, "bias", sum);
      sum = sum + *bias;
    }
    sum = sum + t.input(1);
    const Term y = layer_normalized(op, sum, t.input(2), Rms ? std::nullopt : t.optional_input(3));
    const Terms statistics = gives_statistics ? layer_statistics(op, sum, DType::f32) : Terms{y, y};
    return {y, statistics[0], statistics[1], sum};
  };
}

namespace embedding {
enum : uint8_t {
  word_ids,
  segment_ids,
  words,
  positions,
  segments,
  scale,
  shift,
  mask,
  position_ids
};
}

/// Gives the real numbers that the elements of an input, or some of them, stand for.
using RealValues = Term (*)(Term elements, size_t input);

/// The tokens in each sequence.
Term mask_lengths(Tracer& t, Term ids) {
  if (!t.has_input(embedding::mask)) return t.scalar(DType::i32, 0).expand({ids.size(0)});
  const Term mask = t.input(embedding::mask);
  require(mask.shape() == ids.shape(), "the mask must be {}, not {}", ids.shape(), mask.shape());
  // Sums of floats have kernels.
  const Term ones = is_equal(mask, mask.number(1)).cast(DType::f32);
  return ones.then(Reduce{Reduce::Function::sum, {1}}).cast(DType::i32);
}

Lowered embed(Tracer& t, const LayerNorm& op, std::optional<Term> position_ids, RealValues real) {
  const Term ids = t.input(embedding::word_ids);
  require(ids.rank() == 2, "input_ids must be [batch,sequence], not {}", ids.shape());
  const auto table = [&](size_t index) {
    const Term rows = t.input(index);
    require(rows.rank() == 2 && rows.size(1) == t.input(embedding::words).size(-1),
            "the embeddings must be matrices of one width, but input {} is {}", index,
            rows.shape());
    return rows;
  };
  const auto look_up = [&](size_t index, Term indices) {
    expect_to_fit(indices, "list of ids", ids);
    return real(t.emit(Gather{0}, {table(index), indices}), index);
  };
  const auto first_positions = [&] {
    const Term rows = table(embedding::positions);
    require(ids.size(1) <= rows.size(0), "it has {} tokens, but embeddings for only {} positions",
            ids.size(1), rows.size(0));
    return real(rows.slice(0, 0, ids.size(1)), embedding::positions);
  };
  require(t.has_input(embedding::segment_ids) == t.has_input(embedding::segments),
          "it needs both segment_ids and segment_embedding, or neither");

  Term sum = look_up(embedding::words, ids);
  sum = sum + (position_ids ? look_up(embedding::positions, *position_ids) : first_positions());
  if (t.has_input(embedding::segments))
    sum = sum + look_up(embedding::segments, t.input(embedding::segment_ids));
  const Term scale = real(t.input(embedding::scale), embedding::scale);
  const Term shift = real(t.input(embedding::shift), embedding::shift);
  return {layer_normalized(op, sum, scale, shift), mask_lengths(t, ids), sum};
}

Lowering embed_layer_norm(NodeReader& node) {
  node.ignore("mask_index_type");  // It is for shape inference.
  return [op = read_last_axis_norm(node)](Tracer& t) {
    return embed(t, op, t.optional_input(embedding::position_ids),
                 [](Term elements, size_t /*input*/) { return elements; });
  };
}

/// The five quantised inputs are followed by the mask, their scales, and then their zero points.
Term dequantized_embedding(Term elements, size_t input) {
  Tracer& t = elements.tracer();
  return dequantized(elements, per_tensor(t.input(input + 6)), per_tensor(t.input(input + 11)));
}

Lowering quantized_embed_layer_norm(NodeReader& node) {
  return [op = read_last_axis_norm(node)](Tracer& t) {
    return embed(t, op, std::nullopt, dequantized_embedding);
  };
}

}  // namespace

OperatorTable fused_normalization_operators() {
  static constexpr OperatorRow rows[] = {
      {"EmbedLayerNormalization", 7, 9, embed_layer_norm, 3},
      {"QEmbedLayerNormalization", 18, 18, quantized_embed_layer_norm, 2},
      {"SkipLayerNormalization", 3, 5, skip_layer_norm<false>, 4},
      {"SkipSimplifiedLayerNormalization", 3, 4, skip_layer_norm<true>, 4},
  };
  return rows;
}

}  // namespace tilewise::onnx
