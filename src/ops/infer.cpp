#include "ops/infer.h"

#include "core/element.h"
#include "core/fail.h"
#include "core/strides.h"
#include "ops/describe.h"

namespace tilewise {
namespace {

TensorInfo check_own_output(const Operator& op, const TensorInfo& inferred, TensorInfo own) {
  own = with_strides(own);
  require(own.type == inferred.type && own.shape == inferred.shape,
          "the output is {}, but must be {}", own, inferred);
  const bool requantizes = std::holds_alternative<Copy>(op) || std::holds_alternative<Concat>(op);
  require(requantizes ? own.quantization.has_value() == inferred.quantization.has_value()
                      : own.quantization == inferred.quantization,
          "the output's quantisation does not match the input's");
  expect_writable(own);
  return own;
}

}  // namespace

TensorInfo inferred_output(const Operator& op, Infos inputs) {
  TensorInfo output = std::visit([&](const auto& each) { return output_of(each, inputs); }, op);
  make_dense(output);
  return output;
}

std::vector<TensorInfo> infer(const Operator& op, Infos inputs, Infos own) {
  const TensorInfo output = inferred_output(op, inputs);
  if (own.empty()) return {output};
  require(own.size() == 1, "it has 1 output, not {}", own.size());
  return {check_own_output(op, output, own[0])};
}

Validation validate(const Operator& op, const std::vector<TensorInfo>& inputs,
                    const std::vector<TensorInfo>& outputs) {
  try {
    std::vector<TensorInfo> checked(inputs.size());
    std::transform(inputs.begin(), inputs.end(), checked.begin(), with_strides);
    return {.outputs = infer(op, checked, outputs)};
  } catch (const Error& error) {
    return {.error = formatted("{}: {}", name_of(op), error.what())};
  }
}

void expect_writable(const TensorInfo& output) {
  require(has_distinct_elements(output), "the output's strides {} make its elements overlap",
          output.strides);
}

void expect_count(Infos inputs, size_t fewest, size_t most) {
  if (inputs.size() >= fewest && inputs.size() <= most) return;
  require(fewest != most, "it takes {} input{}, not {}", most, most == 1 ? "" : "s", inputs.size());
  fail("it takes {} to {} inputs, not {}", fewest, most, inputs.size());
}

void expect_one_plain_type(Infos inputs) {
  for (const TensorInfo& input : inputs) {
    require(input.type == inputs[0].type, "the inputs must have one type, but are {} and {}",
            inputs[0].type, input.type);
    require(!input.quantization, "it does not take quantised inputs");
  }
}

void expect_floats(Infos inputs) {
  expect_one_plain_type(inputs);
  require(is_float(inputs[0].type), "it takes floating-point inputs, not {}", inputs[0].type);
}

void expect_rank(const TensorInfo& info, int rank, const char* role, const char* form) {
  require(info.rank() == rank, "the {} must be {}, not {}", role, form, info.shape);
}

void expect_indices(const TensorInfo& info, const char* role) {
  require(info.type == DType::i32 || info.type == DType::i64,
          "the {} must be int32 or int64, not {}", role, info.type);
}

void expect_shape(Infos inputs, size_t index, const Dims& shape, const char* role) {
  if (index >= inputs.size()) return;
  require(inputs[index].shape == shape, "the {} must have the shape {}, not {}", role, shape,
          inputs[index].shape);
}

}  // namespace tilewise
