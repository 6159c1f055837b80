#include "backend/narrow_weights.h"

#include "core/arithmetic.h"
#include "core/strides.h"
#include "ops/traits.h"
#include "os/mapped_file.h"

namespace tilewise {

std::optional<NarrowWeights> NarrowWeights::of(const Request& request) {
  const auto* op = std::get_if<BlockMatMul>(&request.op);
  if (op == nullptr && !std::holds_alternative<MatMul>(request.op)) return std::nullopt;
  const TensorInfo& stored = request.input(1);
  const size_t required = bias_index(request.op);
  for (size_t i = 1; i < required; ++i) {
    if (!request.inputs[i].constant) return std::nullopt;
  }
  if (request.input(0).type != DType::f32 || request.output().type != DType::f32 ||
      request.input(0).elements() == 0 || stored.rank() != 2 ||
      (op == nullptr && !is_half(stored.type))) {
    return std::nullopt;
  }
  NarrowWeights weights;
  weights.depth = request.input(0).shape.back();
  weights.columns = request.output().shape.back();
  weights.block_size = round_up(weights.depth, 8);
  if (request.operand_count() > required) weights.bias = required;
  weights.codes_ = request.inputs[1].constant.value();
  weights.first_code_ = static_cast<const uint8_t*>(weights.codes_.raw_data());
  weights.channel_scale_ = request.fusion.channel_scale;
  if (op == nullptr) {
    weights.format = stored.type == DType::f16 ? WeightFormat::f16 : WeightFormat::bf16;
    return weights;
  }

  if (op->weights.block_size < weights.depth) weights.block_size = op->weights.block_size;
  if (weights.block_size % 8 != 0) return std::nullopt;
  const TensorInfo& zero_points = request.input(3);
  weights.format = op->weights.bits == 4 ? WeightFormat::u4 : WeightFormat::u8;
  weights.has_integer_zero_points = is_integer(zero_points.type);
  if (zero_points.rank() > 0)
    weights.zero_points = weights.has_integer_zero_points ? ZeroPoints::bytes : ZeroPoints::floats;
  weights.scales_ = request.inputs[2].constant;
  weights.zero_points_ = request.inputs[3].constant;
  weights.depth_axis_ = normalize_axis(op->weights.axis, 2);
  weights.flip_ = stored.type == DType::i8 ? 1U << (op->weights.bits - 1) : 0;
  return weights;
}

float NarrowWeights::parameter(const Tensor& tensor, int64_t block, int64_t column) const {
  const Dims& strides = tensor.strides();
  const int64_t offset =
      strides.empty() ? 0 : block * strides[depth_axis_] + column * strides[1 - depth_axis_];
  const std::byte* address = static_cast<std::byte*>(tensor.raw_data());
  return static_cast<float>(
      load_as<double>(tensor.type(), address + offset * size_of(tensor.type())));
}

float NarrowWeights::scale(int64_t block, int64_t column) const {
  const float own = scales_ ? parameter(*scales_, block, column) : 1;
  return channel_scale_.empty() ? own : own * channel_scale_[column];
}

float NarrowWeights::zero_point(int64_t block, int64_t column) const {
  if (!zero_points_) return 0;
  if (zero_points == ZeroPoints::bytes)
    return static_cast<float>(element(*zero_points_, block, column) ^ flip_);
  return parameter(*zero_points_, block, column) + static_cast<float>(flip_);
}

std::string NarrowWeights::cache_format(std::string_view packing) const {
  std::string key(packing);
  const auto append = [&](int64_t number) {
    key.append(reinterpret_cast<const char*>(&number), sizeof number);
  };
  for (const int64_t number : {int64_t{bits()}, int64_t{depth_axis_}, depth, block_size})
    append(number);
  for (const std::optional<Tensor>* tensor : {&scales_, &zero_points_}) {
    if (!*tensor) continue;
    const Tensor& each = **tensor;
    append(static_cast<int64_t>(each.type()));
    // A recipe makes its single numbers anew for each plan.
    if (each.shape().empty()) {
      key.append(static_cast<const char*>(each.raw_data()), size_of(each.type()));
      continue;
    }
    append(reinterpret_cast<intptr_t>(each.raw_data()));
    for (const int64_t stride : each.strides()) append(stride);
  }
  return key;
}

void NarrowWeights::release_parameters() const {
  if (scales_) release_mapped_pages(*scales_);
  if (zero_points_) release_mapped_pages(*zero_points_);
}

}  // namespace tilewise
