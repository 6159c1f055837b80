#include "harness/differential.h"

#include "core/fail.h"
#include "core/strides.h"
#include "harness/expect.h"
#include "harness/guarded.h"
#include "ops/describe.h"
#include "reference/reference.h"
#include "runtime/choose.h"

namespace tilewise::test {
namespace {

/// A guard against gross faults. winograd_test.cpp holds each tile to its own bound.
constexpr double winograd_tolerance = 5e-5;

struct Variant {
  std::shared_ptr<const Backend> serial;
  std::shared_ptr<const Backend> threaded;
};

const std::vector<Variant>& variants() {
  static const std::vector<Variant> all = [] {
    std::vector<Variant> opened;
    for (const std::string& name : cpu_variants()) {
      opened.push_back({open_backend({name, 1}), open_backend({name, 3})});
    }
    return opened;
  }();
  return all;
}

TensorInfo output_of(const Operator& op, const std::vector<Tensor>& inputs) {
  std::vector<TensorInfo> infos;
  for (const Tensor& input : inputs) infos.push_back(input.info());
  const Validation checked = validate(op, infos);
  if (!checked) throw Error(checked.error);
  return checked.outputs[0];
}

Tensor evaluate(const Operator& op, const std::vector<Tensor>& inputs,
                std::optional<Quantization> quantization = std::nullopt) {
  TensorInfo info = output_of(op, inputs);
  if (quantization) info.quantization = quantization;
  Tensor output(info);
  reference::evaluate(op, inputs, output);
  return output;
}

/// A fused operator, spelled out as separate ones.
Tensor expected_output(Case test) {
  const std::vector<float>& scale = test.fusion.channel_scale;
  if (!test.fusion.residual && scale.empty())
    return evaluate(test.op, test.inputs, test.output_quantization);
  Unary activation;
  const auto take_activation = [&](auto& op) {
    if constexpr (requires { op.activation; }) std::swap(activation, op.activation);
  };
  std::visit(take_activation, test.op);
  Tensor y = evaluate(test.op, {test.inputs[0], test.inputs[1]});
  const Dims per_channel = std::holds_alternative<MatMul>(test.op) ? Dims{-1} : Dims{-1, 1, 1};
  if (!scale.empty()) {
    const Tensor factors = Tensor::from({std::ssize(scale)}, scale).reshape(per_channel);
    y = evaluate(Binary{Binary::Function::multiply}, {y, factors});
  }
  for (size_t i = 2; i < test.inputs.size(); ++i) {
    const bool is_residual = test.fusion.residual && i + 1 == test.inputs.size();
    y = evaluate(Binary{}, {y, is_residual ? test.inputs[i] : test.inputs[i].reshape(per_channel)});
  }
  return evaluate(activation, {y});
}

Tensor run(const Offer& offer, const Request& request, const std::vector<Guarded>& inputs) {
  WeightCache cache;
  const Routine routine = offer.configure(request, cache);
  const Guarded output(request.output());
  const Guarded workspace({DType::u8, {routine.workspace_bytes}});
  std::vector<const std::byte*> addresses;
  for (const Guarded& input : inputs) addresses.push_back(input.address());
  std::byte* target = output.address();
  routine.run({addresses, {&target, 1}, workspace.address()});
  Tensor result = output.tensor().clone();
  EXPECT_TRUE(output.is_intact()) << "it wrote beside its output";
  EXPECT_TRUE(workspace.is_intact()) << "it wrote beside its workspace";
  return result;
}

std::string describe(const Request& request) {
  std::string text(name_of(request.op));
  for (const Operand& input : request.inputs)
    text += fmt::format(" {}/{}", input.info, input.info.strides);
  return text + fmt::format(" -> {}/{}", request.output(), request.output().strides);
}

}  // namespace

Algorithms check(Random& random, const Case& test) {
  const Tensor expected = expected_output(test);
  Request request{test.op, {}, {expected.info()}, test.fusion};
  for (size_t i = 0; i < test.inputs.size(); ++i) {
    const bool is_residual = test.fusion.residual && i + 1 == test.inputs.size();
    const bool constant = i >= test.first_constant && !is_residual;
    request.inputs.push_back(constant ? Operand(test.inputs[i]) : Operand(test.inputs[i].info()));
  }

  const auto strides_for = [&](const TensorInfo& info, const Layout& layout) {
    return test.order ? in_order(info, *test.order) : random.strides(info, layout);
  };
  Algorithms ran;
  for (const auto& [serial, threaded] : variants()) {
    const Offers offers = ranked_offers(*serial, request);
    const Offers threaded_offers = ranked_offers(*threaded, request);
    for (size_t index = 0; index < offers.size(); ++index) {
      const Offer& offer = offers[index];
      // The reference runs once, to show that strides make no difference to it.
      if (offer.algorithm == reference::algorithm && serial != variants().back().serial) continue;
      Request placed = request;
      std::vector<Guarded> inputs;
      for (size_t i = 0; i < test.inputs.size(); ++i) {
        inputs.emplace_back(strides_for(request.input(i), offer.input(i)), test.inputs[i]);
        const Tensor& input = inputs.back().tensor();
        placed.inputs[i] = request.inputs[i].constant ? Operand(input) : Operand(input.info());
      }
      placed.outputs[0] = strides_for(request.output(), offer.output);

      SCOPED_TRACE(
          fmt::format("{} on {}: {}", offer.algorithm, serial->info().name, describe(placed)));
      const bool winograd = offer.algorithm.find("winograd") != std::string::npos;
      const Tensor actual = run(offer, placed, inputs);
      EXPECT_TRUE(agrees(actual, expected, winograd ? winograd_tolerance : test.tolerance));
      EXPECT_TRUE(agrees(run(threaded_offers.at(index), placed, inputs), actual, 0));
      ran.insert(offer.algorithm);
    }
  }
  return ran;
}

void add_random_fusion(Random& random, Case& test, int channel_axis) {
  const Dims shape = output_of(test.op, test.inputs).shape;
  if (!random.one_in(5)) test.first_constant = 1;
  if (random.one_in(3)) {
    const int64_t channels = shape[normalize_axis(channel_axis, shape.size())];
    test.fusion.channel_scale = random.floats({channels}).to_vector<float>();
  }
  test.fusion.residual = random.one_in(3);
  if (test.fusion.residual) test.inputs.push_back(random.floats(shape));
}

}  // namespace tilewise::test
