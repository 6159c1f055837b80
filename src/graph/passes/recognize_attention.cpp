// Exporters spell attention out as MatMul, scales, masks, Softmax and MatMul, with the heads of the
// keys repeated by Expand. This walks back from the second product, and takes all that in.
#include <cmath>

#include "core/element.h"
#include "graph/passes/passes.h"
#include "graph/passes/patterns.h"
#include "ops/attention.h"
#include "ops/movement.h"

namespace tilewise {
namespace {

Dims with_last_two_swapped(Dims dims) {
  std::swap(dims[dims.size() - 1], dims[dims.size() - 2]);
  return dims;
}

bool end_alike(const Dims& a, const Dims& b, int axes) {
  return a.size() >= axes && b.size() >= axes &&
         std::equal(a.end() - axes, a.end(), b.end() - axes);
}

/// x[...,G,K,D] -> [...,G,1,K,D] -> [...,G,r,K,D] -> [...,G*r,K,D]
bool repeats_heads(std::span<const TensorInfo> chain) {
  const Dims& x = chain[0].shape;
  const int heads = x.size() - 3;
  if (heads < 0 || x.size() == max_rank || chain[2].rank() != x.size() + 1) return false;
  Dims unsqueezed = x;
  unsqueezed.insert(heads + 1, 1);
  Dims expanded = unsqueezed;
  expanded[heads + 1] = chain[2].shape[heads + 1];
  Dims merged = x;
  merged[heads] *= expanded[heads + 1];
  return chain[1].shape == unsqueezed && chain[2].shape == expanded && chain[3].shape == merged;
}

/// x[...,K,D] -> [B,K,D] -> [B,D,K] -> [...,D,K]
bool transposes_flat(std::span<const TensorInfo> chain) {
  const Dims& x = chain[0].shape;
  return end_alike(x, chain[1].shape, 2) && chain[2].shape == with_last_two_swapped(x);
}

/// The two at once, with one Reshape for the end of the first and the start of the second.
bool repeats_and_transposes(std::span<const TensorInfo> chain) {
  const TensorInfo merged{.shape = with_last_two_swapped(chain[4].shape)};
  return repeats_heads(std::array{chain[0], chain[1], chain[2], merged}) &&
         transposes_flat(std::array{merged, chain[3], chain[4]});
}

/// An addend of the scores, or a condition under which they become `hidden`.
struct MaskTerm {
  TensorId tensor;
  Dims scores;  ///< their shape where it applies
  std::optional<double> hidden{};
  bool hides_where_true = false;
  DType type = DType::f32;  ///< of `hidden`
};

class AttentionMatcher {
 public:
  AttentionMatcher(Program& program, Rewriter& rewriter)
      : program_(&program), rewriter_(&rewriter), made_(program, rewriter) {}

  /// Appends steps that make the product's output, if it is the end of an attention.
  bool replace(const Step& product) {
    TensorId q = absent;
    TensorId k = absent;
    if (!match_scores(match_softmax(product.inputs[0]), q, k)) return false;
    q = without_factor(q);
    k = keys_of(product, k);
    TensorId v = product.inputs[1];
    const TensorId unrepeated_k = unrepeated(k);
    const TensorId unrepeated_v = unrepeated(v);
    if (shape(unrepeated_k).size() == shape(unrepeated_v).size() &&
        std::equal(shape(unrepeated_k).begin(), shape(unrepeated_k).end() - 1,
                   shape(unrepeated_v).begin())) {
      k = unrepeated_k;
      v = unrepeated_v;
    }
    // Those would be weights, which are better packed.
    if ((*program_)[k].constant || (*program_)[v].constant) return false;
    op_.scale = static_cast<float>(scale_ * (op_.soft_cap > 0 ? op_.soft_cap : 1));
    return std::isnormal(*op_.scale) && emit(product, {q, k, v});
  }

 private:
  const Dims& shape(TensorId id) const { return rewriter_->info(id).shape; }

  /// Looks through casts between floats, and Reshapes of the leading axes.
  TensorId before_views(TensorId id) {
    while (made_.maker<Cast>(id) != nullptr || made_.maker<Reshape>(id) != nullptr) {
      const TensorId input = made_.inputs(id)[0];
      if (!is_float(rewriter_->info(input).type) || rewriter_->info(input).type == DType::f64 ||
          !end_alike(shape(input), shape(id), 2) || !is_private(id)) {
        break;
      }
      if (made_.maker<Reshape>(id) != nullptr) reshaped_.insert(reshaped_.end(), {id, input});
      id = input;
    }
    return id;
  }

  bool is_private(TensorId id) const { return id != absent && rewriter_->has_one_reader(id); }

  /// Gives the scores.
  TensorId match_softmax(TensorId weights) {
    weights = before_views(weights);
    op_.guard = Attention::Guard::none;
    if (const TensorId guarded = made_.with_nan_as_zero(weights); guarded != absent) {
      constexpr int readers_in_guard = 3;
      if (!is_private(weights) || rewriter_->reader_count(guarded) > readers_in_guard)
        return absent;
      op_.guard = Attention::Guard::nan_rows;
      weights = guarded;
    } else if (!is_private(weights)) {
      return absent;
    }
    const auto* softmax = made_.maker<Softmax>(weights);
    const int rank = shape(weights).size();
    const bool is_last = softmax != nullptr && !softmax->logarithm &&
                         normalize_axis(softmax->axis, rank) == rank - 1;
    return is_last ? made_.inputs(weights)[0] : absent;
  }

  /// Whether the tensor follows from a product of two computed tensors, by a few steps of the kinds
  /// that scores go through.
  bool leads_to_product(TensorId id, int steps = 8) const {
    const Step* step = steps > 0 ? rewriter_->producer(id) : nullptr;
    if (step == nullptr || !is_private(id)) return false;
    if (is_any<MatMul>(step->op)) return !(*program_)[step->inputs[1]].constant;
    return is_any<Unary, Binary, Where, Cast, Reshape>(step->op) &&
           std::ranges::any_of(step->inputs, [&](TensorId input) {
             return rewriter_->info(input).elements() == rewriter_->info(id).elements() &&
                    leads_to_product(input, steps - 1);
           });
  }

  /// Gives the scores before one mask, or `absent`.
  TensorId before_mask(TensorId id) {
    const auto is_scores = [&](TensorId other) {
      return other != absent && shape(other) == shape(id) && leads_to_product(other);
    };
    const auto [a, b] = made_.operands(id, Binary::Function::add);
    if (is_scores(a) || is_scores(b)) {
      masks_.push_back({is_scores(a) ? b : a, shape(id)});
      return is_scores(a) ? a : b;
    }
    if (made_.maker<Where>(id) == nullptr) return absent;
    const TensorIds& inputs = made_.inputs(id);
    for (const int side : {1, 2}) {
      if (!is_scores(inputs[side])) continue;
      const std::optional<double> hidden = made_.number(inputs[3 - side]);
      if (!hidden || !(*hidden < replacing_mask)) continue;
      masks_.push_back({inputs[0], shape(id), hidden, side == 2, rewriter_->info(id).type});
      return inputs[side];
    }
    return absent;
  }

  /// Takes the factors that are single numbers into the scale.
  TensorId without_factor(TensorId id) {
    while (const std::optional<Patterns::Scaled> scaled = made_.scaled(id)) {
      scale_ *= scaled->factor;
      id = scaled->x;
    }
    return id;
  }

  bool match_scores(TensorId id, TensorId& q, TensorId& k) {
    if (id == absent) return false;
    for (TensorId before = id; before != absent; before = before_mask(id)) {
      id = before_views(before);
      if (!is_private(id)) return false;
    }
    id = before_views(without_factor(id));
    if (const TensorId inner = made_.through(id, Unary::Function::tanh); inner != absent) {
      op_.soft_cap = static_cast<float>(std::exchange(scale_, 1));
      if (!is_private(id) || !is_private(inner) || !(op_.soft_cap > 0)) return false;
      id = before_views(without_factor(inner));
    }
    const auto* product = made_.maker<MatMul>(id);
    if (product == nullptr || *product != MatMul{} || made_.inputs(id).size() != 2 ||
        !is_private(id))
      return false;
    q = made_.inputs(id)[0];
    k = made_.inputs(id)[1];
    scores_ = id;
    return true;
  }

  bool swaps_last_two(TensorId id) const {
    const auto* transpose = made_.maker<Transpose>(id);
    return transpose != nullptr && transpose->order.size() >= 2 &&
           transpose->order == with_last_two_swapped(all_axes(transpose->order.size()));
  }

  /// [...,K,D], given the right-hand side of the first product.
  TensorId keys_of(const Step& product, TensorId transposed) {
    transposed = without_factor(transposed);
    if (swaps_last_two(transposed)) return without_factor(made_.inputs(transposed)[0]);
    const TensorId swapped = made_.input_of<Reshape>(transposed);
    const TensorId flat = swaps_last_two(swapped) ? made_.inputs(swapped)[0] : absent;
    const TensorId k = made_.input_of<Reshape>(flat);
    if (k != absent && rewriter_->rely_on(transposes_flat, {k, flat, transposed})) {
      rewriter_->release_producers({flat, transposed});
      return without_factor(k);
    }
    const TensorId unsqueezed = made_.input_of<Expand>(k);
    const TensorId heads = made_.input_of<Reshape>(unsqueezed);
    if (heads != absent &&
        rewriter_->rely_on(repeats_and_transposes, {heads, unsqueezed, k, flat, transposed})) {
      rewriter_->release_producers({unsqueezed, k, flat, transposed});
      return heads;
    }
    const Dims order = with_last_two_swapped(all_axes(shape(transposed).size()));
    return rewriter_->try_emit(product, Transpose{order}, {transposed});
  }

  TensorId unrepeated(TensorId id) {
    const TensorId expanded = made_.input_of<Reshape>(id);
    const TensorId unsqueezed = made_.input_of<Expand>(expanded);
    const TensorId x = made_.input_of<Reshape>(unsqueezed);
    if (x == absent || !rewriter_->rely_on(repeats_heads, {x, unsqueezed, expanded, id})) return id;
    rewriter_->release_producers({unsqueezed, expanded, id});
    return x;
  }

  /// The Attention broadcasts its mask by itself.
  TensorId unexpanded(TensorId id) {
    const TensorId source = made_.input_of<Expand>(id);
    if (source == absent) return id;
    rewriter_->release_producers({id});
    return source;
  }

  TensorId constant(DType type, double value) {
    return rewriter_->add_constant(scalar_tensor(type, value));
  }

  /// One tensor for all the masks, in the order in which they apply.
  TensorId joined_masks(const Step& product, TensorId q) {
    TensorId joined = absent;
    for (auto mask = masks_.rbegin(); mask != masks_.rend(); ++mask) {
      const TensorId term = unexpanded(mask->tensor);
      if (masks_.size() == 1) {
        if (mask->hidden == -HUGE_VAL && !mask->hides_where_true) return term;
        const TensorId flags = made_.maker<Where>(term) != nullptr ? made_.inputs(term)[0] : absent;
        if (!mask->hidden && flags != absent && made_.number(made_.inputs(term)[1]) == 0 &&
            made_.number(made_.inputs(term)[2]) == -HUGE_VAL) {
          return unexpanded(flags);
        }
      }
      if (mask->hidden) {
        // A fill in float32 may be infinite in 16 bits, and would then give NaN for a hidden row.
        const DType type = mask->type == DType::f32 ? DType::f32 : rewriter_->info(q).type;
        TensorIds inputs{term, joined == absent ? constant(type, 0) : joined,
                         constant(type, *mask->hidden)};
        if (mask->hides_where_true) std::swap(inputs[1], inputs[2]);
        joined = rewriter_->try_emit(product, Where{}, inputs);
      } else {
        joined = joined == absent ? term : rewriter_->try_emit(product, Binary{}, {joined, term});
      }
      if (joined == absent) return absent;
    }
    return joined;
  }

  /// Windows or heads may be folded into the batch for the products, and unfolded for a mask. The
  /// Attention then has the finest of those shapes.
  bool unfold(const Step& product, TensorIds& inputs) {
    Dims finest = shape(scores_);
    for (const MaskTerm& mask : masks_) {
      if (mask.scores.size() > finest.size()) finest = mask.scores;
    }
    for (const MaskTerm& mask : masks_) {
      const Dims& own = shape(mask.tensor);
      const auto axes = std::find_if(own.begin(), own.end(), [](int64_t n) { return n != 1; });
      if (!end_alike(mask.scores, finest, static_cast<int>(own.end() - axes))) return false;
    }
    for (const TensorId id : reshaped_) rewriter_->assumptions().pin_shape(id);
    for (TensorId& input : inputs) {
      const Dims own = shape(input);
      if (!std::equal(own.begin(), own.end() - 2, shape(scores_).begin(), shape(scores_).end() - 2))
        return false;
      Dims unfolded = finest;
      std::copy(own.end() - 2, own.end(), unfolded.end() - 2);
      rewriter_->assumptions().pin_shape(input);
      if (unfolded != own) input = rewriter_->try_emit(product, Reshape{unfolded}, {input});
    }
    return true;
  }

  bool emit(const Step& product, TensorIds inputs) {
    if (reshaped_.empty()) {
      if (!masks_.empty()) inputs.push_back(joined_masks(product, inputs[0]));
      return inputs.back() != absent &&
             rewriter_->try_append({product.name, op_, inputs, product.output});
    }
    if (!unfold(product, inputs)) return false;
    const Dims& result = shape(product.output);
    if (!std::equal(result.begin(), result.end() - 1, shape(scores_).begin(),
                    shape(scores_).end() - 1))
      return false;
    if (!masks_.empty()) inputs.push_back(joined_masks(product, inputs[0]));
    const TensorId y = inputs.back() != absent ? rewriter_->try_emit(product, op_, inputs) : absent;
    return y != absent &&
           rewriter_->try_append({product.name, Reshape{result}, {y}, product.output});
  }

  Program* program_;
  Rewriter* rewriter_;
  Patterns made_;
  Attention op_;
  double scale_ = 1;
  TensorId scores_ = absent;
  std::vector<MaskTerm> masks_;  // the last first
  std::vector<TensorId> reshaped_;
};

}  // namespace

void recognize_attention(Program& program, const Backend& backend) {
  const auto is_softmax = [](const Step& step) { return is_any<Softmax>(step.op); };
  if (std::ranges::none_of(program.steps, is_softmax)) return;
  const Sensitivities sensitivities = sensitivities_of(program);
  Rewriter rewriter(program, backend);
  rewriter.rebuild([&](const Step& step) {
    const bool is_candidate = step.op == Operator(MatMul{}) && step.inputs.size() == 2 &&
                              sensitivities[step.output] != Sensitivity::decisive;
    if (!is_candidate || !AttentionMatcher(program, rewriter).replace(step)) rewriter.append(step);
  });
}

}  // namespace tilewise
