#include <algorithm>
#include <utility>

#include "core/element.h"
#include "core/strides.h"
#include "graph/passes/passes.h"
#include "graph/passes/rewriter.h"
#include "graph/trace/folding.h"
#include "ops/traits.h"

namespace tilewise {
namespace {

TensorInfo widened(TensorInfo info) {
  if (is_half(info.type)) info.type = DType::f32;
  return info;
}

/// It keeps its strides, and is shared among plans so that its packed forms are too.
Tensor widened(const Tensor& constant, WeightCache& cache) {
  const Footprint reach = footprint_of(constant.info());
  const auto convert = [&](float* target) {
    const std::byte* halves = static_cast<const std::byte*>(constant.raw_data()) + 2 * reach.begin;
    for (int64_t i = 0; i < reach.size(); ++i) {
      target[i] = constant.type() == DType::f16 ? to_float(load<Half>(halves + 2 * i))
                                                : to_float(load<BFloat16>(halves + 2 * i));
    }
  };
  const WeightCache::Packed floats = cache.get(constant, {}, "widened", reach.size(), convert);
  return Tensor::borrow(widened(constant.info()), floats.get() - reach.begin, floats);
}

/// Whether each output comes of single elements, with no sum among them.
bool works_by_element(const Step& step) {
  if (const auto* reduce = std::get_if<Reduce>(&step.op)) {
    return is_among(reduce->function, {Reduce::Function::min, Reduce::Function::max});
  }
  if (const auto* pool = std::get_if<Pool2d>(&step.op))
    return pool->function == Pool2d::Function::max;
  return is_elementwise(step.op) || only_moves_data(step.op);
}

/// The tensors that must hold float16 values although float32 kernels compute them: the inputs of a
/// discontinuous step or of a Cast, and the elementwise formulas that lead to those. Sums are the
/// exception. They, and what follows from them, stay wide until they are observed, since a product
/// may pass 65,504 before it is scaled.
std::vector<bool> find_observed(const Program& program) {
  std::vector<bool> follows_sum(program.tensors.size());
  for (const Step& step : program.steps) {
    if (is_any<Cast>(step.op) && !step.is_incidental) continue;
    follows_sum[step.output] = !works_by_element(step) ||
                               std::any_of(step.inputs.begin(), step.inputs.end(),
                                           [&](TensorId id) -> bool { return follows_sum[id]; });
  }
  std::vector<bool> is_observed(program.tensors.size());
  std::vector<bool> leads_to_observer(program.tensors.size());
  for (auto step = program.steps.rbegin(); step != program.steps.rend(); ++step) {
    const bool observes =
        is_discontinuous(program, *step) || (is_any<Cast>(step->op) && !step->is_incidental);
    if (!observes && !(leads_to_observer[step->output] && works_by_element(*step))) continue;
    for (const TensorId input : step->inputs) {
      leads_to_observer[input] = true;
      if (!follows_sum[input] || (observes && !tests_for_nan(*step))) is_observed[input] = true;
    }
  }
  return is_observed;
}

class Widener {
 public:
  Widener(Program& program, const Backend& backend, WeightCache& cache)
      : program_(&program),
        backend_(&backend),
        cache_(&cache),
        rewriter_(program, backend),
        twins_(program.tensors.size(), absent),
        is_born_wide_(program.tensors.size()),
        is_observed_(find_observed(program)) {}

  void run() {
    rewriter_.rebuild([&](const Step& step) { add(step); });
  }

 private:
  void add(Step step) {
    if (!gains(step)) return rewriter_.append(step);
    const bool has_narrow_cache = reads_narrow_cache(step);
    for (size_t i = 0; i < step.inputs.size(); ++i) {
      if ((i == 1 && packs_halves(step)) || (has_narrow_cache && (i == 1 || i == 2))) continue;
      step.inputs[i] = twin_of(step.inputs[i], step.name);
    }
    const TensorId result = step.output;
    if (const auto* cast = std::get_if<Cast>(&step.op);
        cast != nullptr && (cast->type == DType::f32 || is_half(result))) {
      step.op = Transpose{all_axes(info(result).rank())};  // a view that changes nothing
    }
    if (!is_half(result)) return rewriter_.append(step);
    step.output = program_->add_like(result, DType::f32);
    if (!is_observed_[result]) {
      twins_[result] = step.output;
      is_born_wide_[result] = true;
    }
    rewriter_.append(step);
    // Dead-code removal drops this Cast if no step reads the float16 tensor.
    rewriter_.append({step.name, Cast{info(result).type}, {step.output}, result});
  }

  const TensorInfo& info(TensorId id) const { return (*program_)[id].info; }
  bool is_half(TensorId id) const { return tilewise::is_half(info(id).type); }

  /// Data is moved in the width that it has, and the model's own Cast to halves must round.
  bool gains(const Step& step) const {
    const auto any_input = [&](const auto& test) {
      return std::any_of(step.inputs.begin(), step.inputs.end(), test);
    };
    const bool is_cast = std::holds_alternative<Cast>(step.op);
    if (is_cast && is_half(step.output)) return step.is_incidental;
    if (!any_input([&](TensorId id) { return is_half(id); })) return false;
    if (appends_to_input(step)) return false;
    if (is_cast || only_moves_data(step.op)) {
      return any_input([&](TensorId id) { return is_born_wide_[id]; });
    }
    Request request{.op = step.op, .outputs = {widened(info(step.output))}};
    for (const TensorId id : step.inputs) request.inputs.emplace_back(widened(info(id)));
    return request.output().elements() > 0 && !backend_->offers(request).empty();
  }

  /// As a decoder does to its KV cache, which is too long to widen for each token.
  bool appends_to_input(const Step& step) const {
    return is_any<Concat>(step.op) && std::ranges::count(program_->inputs, step.inputs[0]) > 0 &&
           std::ranges::count(program_->outputs, step.output) > 0;
  }

  /// Whether it is an Attention that can read its keys and values as they are.
  bool reads_narrow_cache(const Step& step) const {
    const auto is_narrow = [&](TensorId id) { return is_half(id) && !is_born_wide_[id]; };
    if (!is_any<Attention>(step.op) || !is_narrow(step.inputs[1]) || !is_narrow(step.inputs[2]))
      return false;
    Request request{.op = step.op, .outputs = {widened(info(step.output))}};
    for (size_t i = 0; i < step.inputs.size(); ++i)
      request.inputs.emplace_back(i == 1 || i == 2 ? info(step.inputs[i])
                                                   : widened(info(step.inputs[i])));
    return !backend_->offers(request).empty();
  }

  /// Whether the back end packs the step's constant weights from the width that they have.
  bool packs_halves(const Step& step) const {
    const ProgramTensor& weights = (*program_)[step.inputs[1]];
    if (!channel_axis(*program_, step) || !weights.constant) return false;
    Request request = program_->request_of(step);
    if (backend_->accelerator() != nullptr && backend_->fuses(request)) return true;
    request.outputs[0] = widened(request.output());
    if (!is_any<MatMul>(step.op) || !is_large_matrix(weights.info)) return false;
    program_->assumptions.pin_shape(step.inputs[1]);
    return backend_->fuses(request);
  }

  TensorId twin_of(TensorId id, std::string_view name) {
    if (!is_half(id)) return id;
    if (twins_[id] != absent) return twins_[id];
    if ((*program_)[id].constant) return twins_[id] = program_->add_converted(id, widened, *cache_);
    twins_[id] = program_->add_like(id, DType::f32);
    rewriter_.append({name, Cast{DType::f32}, {id}, twins_[id]});
    return twins_[id];
  }

  Program* program_;
  const Backend* backend_;
  WeightCache* cache_;
  Rewriter rewriter_;
  std::vector<TensorId> twins_;  // in float32, for the tensors of halves that have one
  std::vector<bool> is_born_wide_;
  std::vector<bool> is_observed_;
};

}  // namespace

void widen_halves(Program& program, const Backend& backend, WeightCache& cache) {
  remove_dead_steps(program);
  if (!has_any_tensor(program, [](const TensorInfo& info) { return is_half(info.type); })) return;
  Widener(program, backend, cache).run();
}

}  // namespace tilewise
