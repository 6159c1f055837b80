#include "graph/passes/overflow_risk.h"

#include "graph/passes/half_range.h"
#include "graph/passes/rewriter.h"
#include "graph/passes/sensitivity.h"
#include "ops/traits.h"

namespace tilewise {
namespace {

/// What is known of a tensor's magnitude, from the most to the least.
enum class Magnitude : uint8_t {
  gate,        ///< from 0 to 1
  normalized,  ///< a bounded function or a normalisation, and ordinary layers after that
  given,       ///< an input of the model, or float16 values that were merely widened
  unknown,     ///< ordinary layers on such an input. It is at risk if a factor follows
  unbounded,   ///< a product with fed, large or whole factors. It is at risk before any arithmetic
};

// Trained weights, and the constants between layers, have their largest element in this range.
constexpr double least_ordinary_factor = 0x1p-10;
constexpr double largest_ordinary_factor = 128;

class RiskFinder {
 public:
  explicit RiskFinder(const Program& program)
      : program_(&program),
        magnitudes_(program.tensors.size(), Magnitude::given),
        is_inverse_(program.tensors.size()),
        is_rescaled_(program.tensors.size()) {}

  std::vector<std::vector<bool>> run(const std::vector<double>& factors) && {
    const std::vector<Step>& steps = program_->steps;
    for (size_t s = 0; s < steps.size(); ++s) {
      magnitudes_[steps[s].output] = magnitude_of(steps[s], factors[s]);
      is_inverse_[steps[s].output] = inverts(steps[s]);
    }
    std::vector<std::vector<bool>> risks(steps.size());
    for (size_t s = steps.size(); s-- > 0;) {
      for (size_t i = 0; i < steps[s].inputs.size(); ++i)
        risks[s].push_back(study_input(steps[s], i, factors[s]));
    }
    return risks;
  }

 private:
  bool is_constant(TensorId id) const { return (*program_)[id].constant.has_value(); }
  bool is_product(const Step& step) const { return channel_axis(*program_, step).has_value(); }

  bool has_gate(const Step& step) const {
    return magnitudes_[step.inputs[0]] == Magnitude::gate ||
           magnitudes_[step.inputs[1]] == Magnitude::gate;
  }

  /// Of the floats that are not constant.
  Magnitude largest_input(const Step& step) const {
    std::optional<Magnitude> largest;
    for (const TensorId input : step.inputs) {
      if (is_constant(input) || !is_float((*program_)[input].info.type)) continue;
      largest = std::max(largest.value_or(Magnitude::gate), magnitudes_[input]);
    }
    return largest.value_or(is_any<Cast>(step.op) ? Magnitude::given : Magnitude::normalized);
  }

  /// Whether it is 1 / x, or c / x, of a computed x.
  bool inverts(const Step& step) const {
    const bool is_inverse = is_binary(step.op, Binary::Function::divide)
                                ? is_constant(step.inputs[0])
                                : last_function(step.op).function == Unary::Function::reciprocal;
    return is_inverse && magnitudes_[step.inputs.back()] != Magnitude::given;
  }

  /// Exporters write the division of RMSNorm as a product with an inverse.
  bool normalizes(const Step& step) const {
    return is_binary(step.op, Binary::Function::multiply) &&
           (is_inverse_[step.inputs[0]] || is_inverse_[step.inputs[1]]);
  }

  Magnitude magnitude_of(const Step& step, double factor) const {
    using enum Unary::Function;
    if (is_any<Softmax>(step.op) ||
        is_among(last_function(step.op).function, {sigmoid, hard_sigmoid}))
      return Magnitude::gate;
    if (normalizes(step)) return Magnitude::normalized;
    const Magnitude inputs = largest_input(step);
    if (is_any<Cast>(step.op)) return std::min(inputs, Magnitude::given);
    if (only_moves_data(step.op)) return inputs;
    if (growth_of(*program_, step) == Growth::bounds) {
      const bool is_quotient = is_binary(step.op, Binary::Function::divide);
      const bool divides_by_input = is_quotient && !is_constant(step.inputs[1]) &&
                                    magnitudes_[step.inputs[1]] == Magnitude::given;
      return divides_by_input ? Magnitude::unbounded : Magnitude::normalized;
    }
    const bool is_plain_sum = is_product(step) && is_constant(step.inputs[1]) && factor >= 1 &&
                              !looks_trained(*program_, step.inputs[1]);
    if (is_plain_sum || factor >= largest_ordinary_factor || combines_unknowns(step))
      return Magnitude::unbounded;
    if (inputs <= Magnitude::normalized)
      return factor < least_ordinary_factor ? Magnitude::unknown : Magnitude::normalized;
    return is_product(step) ? Magnitude::unknown : std::max(inputs, Magnitude::unknown);
  }

  /// Whether it multiplies two tensors of which one may be large, or adds two of the model's
  /// inputs.
  bool combines_unknowns(const Step& step) const {
    if (!is_product(step) && !is_any<Binary>(step.op)) return false;
    if (is_constant(step.inputs[1]) || has_gate(step)) return false;
    const Magnitude second = magnitudes_[step.inputs[1]];
    if (is_constant(step.inputs[0])) return is_product(step) && second > Magnitude::normalized;
    const Magnitude first = magnitudes_[step.inputs[0]];
    if (is_product(step) || is_binary(step.op, Binary::Function::multiply))
      return std::max(first, second) > Magnitude::normalized;
    return first == Magnitude::given && second == Magnitude::given;
  }

  /// Whether a factor that may be far from 1 is applied to that input, by this step or a later one.
  bool rescales(const Step& step, size_t input, double factor) const {
    if (is_product(step) && input < 2) {
      const bool is_tiny = factor > 0 && factor < least_ordinary_factor;
      return is_tiny || factor >= largest_ordinary_factor;
    }
    if (is_binary(step.op, Binary::Function::divide)) return true;
    if (is_binary(step.op, Binary::Function::multiply) && !has_gate(step)) return true;
    return is_rescaled_[step.output] && growth_of(*program_, step) != Growth::bounds;
  }

  /// Notes whether that input is rescaled, and gives whether it is at risk.
  bool study_input(const Step& step, size_t input, double factor) {
    const TensorId id = step.inputs[input];
    if (is_constant(id) || is_any<Cast>(step.op)) return false;
    const bool is_rescaled = rescales(step, input, factor);
    if (is_rescaled) is_rescaled_[id] = true;
    if (only_moves_data(step.op)) return false;
    return magnitudes_[id] >= (is_rescaled ? Magnitude::unknown : Magnitude::unbounded);
  }

  const Program* program_;
  std::vector<Magnitude> magnitudes_;
  std::vector<bool> is_inverse_;
  std::vector<bool> is_rescaled_;
};

}  // namespace

std::vector<std::vector<bool>> inputs_at_risk(const Program& program,
                                              const std::vector<double>& factors) {
  return RiskFinder(program).run(factors);
}

}  // namespace tilewise
