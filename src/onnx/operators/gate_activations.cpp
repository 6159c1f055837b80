#include "onnx/operators/gate_activations.h"

#include <algorithm>
#include <cctype>

#include "core/fail.h"
#include "onnx/operators/formulas.h"

namespace tilewise::onnx {
namespace {

using Function = Unary::Function;

struct GateRow {
  std::string_view name;
  Term (*apply)(Term x, double alpha, double beta);
  // The defaults of the parameters that it has.
  std::optional<double> alpha{};
  std::optional<double> beta{};
};

template <Function F>
Term unary(Term x, double alpha, double beta) {
  return x.then(Unary{F, alpha, beta});
}

Term affine(Term x, double alpha, double beta) { return x * alpha + beta; }

Term scaled_tanh(Term x, double alpha, double beta) {
  return (x * beta).then(Function::tanh) * alpha;
}

Term softsign(Term x, double /*alpha*/, double /*beta*/) { return x / (x.then(Function::abs) + 1); }

/// Unlike the operator of that name, it keeps an x that equals alpha.
Term thresholded_relu(Term x, double alpha, double /*beta*/) {
  return where(is_less(x, x.number(alpha)), x.number(0), x);
}

constexpr GateRow gate_rows[] = {
    {"Affine", affine, 1, 0},
    {"Elu", unary<Function::elu>, 1},
    {"HardSigmoid", unary<Function::hard_sigmoid>, 0.2, 0.5},
    {"LeakyRelu", unary<Function::leaky_relu>, 0.01},
    {"Relu", unary<Function::relu>},
    {"ScaledTanh", scaled_tanh, 1, 1},
    {"Sigmoid", unary<Function::sigmoid>},
    {"Softplus", unary<Function::softplus>},
    {"Softsign", softsign},
    {"Tanh", unary<Function::tanh>},
    {"ThresholdedRelu", thresholded_relu, 1},
};

/// Exporters differ in their capitals.
const GateRow& row_named(std::string_view name) {
  const auto same = [](unsigned char a, unsigned char b) {
    return std::tolower(a) == std::tolower(b);
  };
  for (const GateRow& row : gate_rows) {
    if (std::equal(name.begin(), name.end(), row.name.begin(), row.name.end(), same)) return row;
  }
  fail("there is no activation \"{}\"", name);
}

/// A list from which each activation that has the parameter takes the next value.
class Parameters {
 public:
  Parameters(NodeReader& node, const char* name)
      : values_(node.find<std::vector<double>>(name).value_or(std::vector<double>{})) {}

  double take(std::optional<double> otherwise) {
    if (!otherwise) return 0;
    return next_ < values_.size() ? values_[next_++] : *otherwise;
  }

 private:
  std::vector<double> values_;
  size_t next_ = 0;
};

}  // namespace

std::vector<GateActivation> read_gate_activations(NodeReader& node, int64_t directions,
                                                  const std::vector<std::string_view>& defaults) {
  const auto names = node.find<std::vector<std::string_view>>("activations");
  const size_t count = directions * defaults.size();
  // RNN's own default lists two, whatever the direction.
  require(!names || names->size() == count || (count == 1 && names->size() == 2),
          "\"activations\" must have {} names, not {}", count, names ? names->size() : 0);
  Parameters alphas(node, "activation_alpha");
  Parameters betas(node, "activation_beta");
  std::vector<GateActivation> activations;
  for (size_t i = 0; i < count; ++i) {
    const GateRow& row = row_named(names ? (*names)[i] : defaults[i % defaults.size()]);
    const double alpha = alphas.take(row.alpha);
    const double beta = betas.take(row.beta);
    activations.emplace_back([=, apply = row.apply](Term x) { return apply(x, alpha, beta); });
  }
  return activations;
}

}  // namespace tilewise::onnx
