#include "onnx/operators/gate_activations.h"

#include <algorithm>
#include <cctype>

#include "core/fail.h"

namespace tilewise::onnx {
namespace {

using Function = Unary::Function;

struct GateRow {
  std::string_view name;
  Function function;
  // The defaults of the parameters that it has.
  std::optional<double> alpha{};
  std::optional<double> beta{};
};

constexpr GateRow gate_rows[] = {
    {"Affine", Function::affine, 1, 0},
    {"Elu", Function::elu, 1},
    {"HardSigmoid", Function::hard_sigmoid, 0.2, 0.5},
    {"LeakyRelu", Function::leaky_relu, 0.01},
    {"Relu", Function::relu},
    {"ScaledTanh", Function::scaled_tanh, 1, 1},
    {"Sigmoid", Function::sigmoid},
    {"Softplus", Function::softplus},
    {"Softsign", Function::softsign},
    {"Tanh", Function::tanh},
    {"ThresholdedRelu", Function::threshold,
     1},  // unlike the operator, it keeps an x that equals alpha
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

std::vector<Unary> read_gate_activations(NodeReader& node, int64_t directions,
                                         const std::vector<std::string_view>& defaults) {
  const auto names = node.find<std::vector<std::string_view>>("activations");
  const size_t count = directions * defaults.size();
  // RNN's own default lists two, whatever the direction.
  require(!names || names->size() == count || (count == 1 && names->size() == 2),
          "\"activations\" must have {} names, not {}", count, names ? names->size() : 0);
  Parameters alphas(node, "activation_alpha");
  Parameters betas(node, "activation_beta");
  std::vector<Unary> activations;
  for (size_t i = 0; i < count; ++i) {
    const GateRow& row = row_named(names ? (*names)[i] : defaults[i % defaults.size()]);
    const double alpha = alphas.take(row.alpha);
    const double beta = betas.take(row.beta);
    activations.push_back({row.function, alpha, beta});
  }
  return activations;
}

}  // namespace tilewise::onnx
