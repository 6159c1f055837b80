// Kernels on an accelerator compute in float32, and take any mixture of float16 and float32. So the
// type of each tensor is a choice of its own. It is float16, unless
//
//   - the caller sees it, or a step on it has no such kernel;
//   - it may be too large: it comes from a step that enlarges or from a constant beyond the range,
//     and nothing has bounded it since;
//   - its reader multiplies by a large constant, which would show what was lost to underflow;
//   - its reader does not tolerate rounding, as Softmax does not, or stores float32 itself. That
//     goes back as far as a convolution or MatMul, whose inputs are what the precision is about.
//
// Any other tensor may still overflow, as a product does before the scale that follows it. So in a
// float16 model the kernels report that, and the runtime then runs the segment in float32.
//
// A CPU goes by the same rules, but reports no overflow. For bfloat16 it needs none of the rules on
// range, since that type has the range of float32.
#include <algorithm>
#include <utility>

#include "graph/passes/half_range.h"
#include "graph/passes/passes.h"
#include "graph/passes/rewriter.h"
#include "ops/movement.h"
#include "reference/numbers.h"

namespace tilewise {
namespace {

/// Of an Attention. From here on, its inputs have no bearing on the range of its output.
constexpr size_t first_mask_input = 3;

/// It is shared among plans, so that its copy on the accelerator is too.
template <DType Type>
Tensor narrowed(const Tensor& constant, WeightCache& cache) {
  const TensorInfo info{Type, constant.shape()};
  const auto convert = [&](float* target) {
    reference::write(reference::read(constant), Tensor::borrow(info, target));
  };
  const WeightCache::Packed halves =
      cache.get(constant, {}, to_string(Type), (info.elements() + 1) / 2, convert);
  return Tensor::borrow(info, halves.get(), halves);
}

class Narrower {
 public:
  Narrower(Program& program, const Backend& backend, WeightCache& cache, DType half,
           TensorId first_candidate)
      : program_(&program),
        backend_(&backend),
        cache_(&cache),
        half_(half),
        notes_(program.tensors.size()) {
    for (TensorId id = 0; id < std::ssize(notes_); ++id) {
      if (type_of(id) != DType::f32 || (id < first_candidate && !is_constant(id))) keep(id);
    }
    for (const TensorId id : program.inputs) keep(id);
    for (const TensorId id : program.outputs) keep(id);
  }

  void run() {
    for (Step& step : program_->steps) {
      if (half_ == DType::f16) study_range(step);
      study_rounding(step);
    }
    while (!unspread_.empty()) {
      const TensorId id = unspread_.back();
      unspread_.pop_back();
      for (const TensorId follower : notes_[id].followers) keep(follower);
    }
    for (Step& step : program_->steps) {
      if (!notes_[step.output].is_kept) narrow_output(step);
      if (std::holds_alternative<Cast>(step.op) && type_of(step.inputs[0]) == half_ &&
          type_of(step.output) == half_) {
        step.op = Transpose{all_axes((*program_)[step.output].info.rank())};  // a mere view
      }
    }
  }

 private:
  struct Note {
    bool is_kept = false;  ///< in the type that it has
    bool is_large = false;
    bool is_exact = false;              ///< it holds nothing but halves, so rounding is no loss
    std::vector<TensorId> followers{};  ///< which are kept if it is
  };

  DType type_of(TensorId id) const { return (*program_)[id].info.type; }
  bool is_constant(TensorId id) const { return (*program_)[id].constant.has_value(); }
  bool is_real(TensorId id) const { return type_of(id) == half_ || type_of(id) == DType::f32; }

  bool is_on_cpu() const { return backend_->accelerator() == nullptr; }

  bool takes_halves(const Step& step) const {
    const Request request = program_->request_of(step);
    return is_on_cpu() ? backend_->takes_halves(request) : backend_->fuses(request);
  }

  void keep(TensorId id) {
    if (!std::exchange(notes_[id].is_kept, true)) unspread_.push_back(id);
  }

  void keep_all(const Step& step) {
    for (const TensorId input : step.inputs) keep(input);
    keep(step.output);
  }

  /// The CPU reads a bias, or the statistics of a BatchNorm, as float32.
  void keep_parameters(const Step& step) {
    const size_t operands = step.inputs.size() - (step.fusion.residual ? 1 : 0);
    for (size_t i = 1; i < operands; ++i) keep(step.inputs[i]);
  }

  bool is_large(const Step& step, size_t input, double factor) const {
    const TensorId id = step.inputs[input];
    if (!is_constant(id)) return notes_[id].is_large;
    return is_real(id) && !constant_fits_halves(*program_, step, input, factor);
  }

  void study_range(Step& step) {
    constexpr double largest_ordinary_factor = 128;
    const double factor = largest_factor(*program_, step).value_or(1);
    const bool is_product = channel_axis(*program_, step).has_value();
    if (is_product && !is_constant(step.inputs[1]) && !scale_fits_fed_halves(step)) keep_all(step);
    step.fusion.factors_fit_f16 = is_product && is_on_cpu() && is_constant(step.inputs[1]);
    bool reads_large = false;
    const size_t sources = is_any<Attention>(step.op) ? first_mask_input : step.inputs.size();
    for (size_t i = 0; i < sources; ++i) {
      const bool is_too_large = is_large(step, i, factor);
      if (!is_too_large && factor < largest_ordinary_factor) continue;
      reads_large |= is_too_large;
      keep(step.inputs[i]);
      // With either end in float16, a product would round both of its factors.
      if (i < 2 && is_product) {
        keep_all(step);
        step.fusion.factors_fit_f16 = false;
      }
    }
    const Growth growth = growth_of(*program_, step);
    Note& output = notes_[step.output];
    output.is_large = growth == Growth::enlarges || (growth == Growth::keeps && reads_large);
    if (output.is_large) keep(step.output);
    // A reduction reports no overflow, so it narrows only what is narrow already.
    if (program_->may_overflow && is_any<Reduce>(step.op))
      notes_[step.inputs[0]].followers.push_back(step.output);
  }

  void study_rounding(const Step& step) {
    if (std::holds_alternative<Cast>(step.op)) return study_cast(step);
    if (is_view_or_copy(step.op)) return study_movement(step);
    if (is_any<Attention>(step.op)) return study_attention(step);
    const auto real = [&](TensorId id) { return is_real(id); };
    if (!std::all_of(step.inputs.begin(), step.inputs.end(), real) || !real(step.output) ||
        !takes_halves(step)) {
      return keep_all(step);
    }
    if (is_on_cpu() && !is_any<Binary>(step.op)) keep_parameters(step);
    for (size_t i = 0; i < step.inputs.size(); ++i) {
      const TensorId input = step.inputs[i];
      if (is_constant(input) || notes_[input].is_exact) continue;
      if (!tolerates_rounding(*program_, step, i)) keep(input);
      // What a MatMul adds to its product may be the mask of attention.
      const bool is_mask = std::holds_alternative<MatMul>(step.op) && i >= 2;
      if (is_mask || !channel_axis(*program_, step)) notes_[step.output].followers.push_back(input);
    }
  }

  /// As in a product, the queries, keys and values may be rounded whatever the output is. The mask
  /// may not, since it is added to exponents.
  void study_attention(const Step& step) {
    if (!takes_halves(step)) return keep_all(step);
    for (size_t i = first_mask_input; i < step.inputs.size(); ++i) keep(step.inputs[i]);
  }

  void study_cast(const Step& step) {
    Note& output = notes_[step.output];
    output.is_exact = type_of(step.inputs[0]) == half_;
    if (type_of(step.output) == half_) {
      output.is_large = false;
    } else if (!output.is_exact) {
      keep_all(step);
    }
  }

  void study_movement(const Step& step) {
    for (const TensorId input : step.inputs) {
      if (is_constant(input)) continue;
      notes_[input].followers.push_back(step.output);
      notes_[step.output].followers.push_back(input);
    }
  }

  void narrow_output(Step& step) {
    (*program_)[step.output].info.type = half_;
    if (!is_view_or_copy(step.op)) return;
    const auto conversion = half_ == DType::f16 ? narrowed<DType::f16> : narrowed<DType::bf16>;
    for (TensorId& input : step.inputs) {
      if (is_constant(input)) input = program_->add_converted(input, conversion, *cache_);
    }
  }

  Program* program_;
  const Backend* backend_;
  WeightCache* cache_;
  DType half_;
  std::vector<Note> notes_;
  std::vector<TensorId> unspread_;  // kept, but their followers not yet
};

}  // namespace

void store_halves(Program& program, const Backend& backend, WeightCache& cache,
                  TensorId first_widened) {
  if (const std::optional<DType> half = backend.half_storage())
    return Narrower(program, backend, cache, *half, 0).run();
  const Accelerator* accelerator = backend.accelerator();
  if (accelerator == nullptr) return;
  const auto was_widened = [&](const Step& step) { return step.output >= first_widened; };
  program.may_overflow = std::any_of(program.steps.begin(), program.steps.end(), was_widened);
  if (accelerator->precision() == Precision::f16) {
    Narrower(program, backend, cache, DType::f16, 0).run();
  } else if (program.may_overflow) {
    Narrower(program, backend, cache, DType::f16, first_widened).run();
  }
}

}  // namespace tilewise
