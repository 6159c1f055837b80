#include "onnx/reader/four_bit_values.h"

#include <algorithm>

#include "core/fail.h"
#include "onnx/operators/packed_codes.h"

namespace tilewise::onnx {
namespace {

constexpr std::string_view moving_operators[] = {"Expand",   "Flatten",   "Gather",
                                                 "Identity", "Reshape",   "Slice",
                                                 "Squeeze",  "Transpose", "Unsqueeze"};

struct FourBitInput {
  std::string_view kind;
  size_t index;
  bool operator==(const FourBitInput&) const = default;
};

constexpr FourBitInput reading_inputs[] = {
    {"Cast", 0},
    {"CastLike", 0},
    {"DequantizeLinear", 0},
    {"DequantizeLinear", 2},
    {"GatherBlockQuantized", 0},
    {"GatherBlockQuantized", 3},
    {"QuantizeLinear", 2},
    {"Shape", 0},
    {"Size", 0},
};

}  // namespace

std::optional<FourBitValues::Packed> FourBitValues::packed_rows_of(Value value) const {
  const auto found = constants_.find(value.id);
  if (found == constants_.end()) return std::nullopt;
  const Dims& shape = found->second.shape;
  if (shape.empty() || shape.back() % 2 != 0) return std::nullopt;
  return found->second;
}

Node FourBitValues::add_constant(const TensorProto& tensor, Value value, TensorReader& reader,
                                 Network& network) {
  const Packed packed{network.add_constant(reader.read_four_bit(tensor)), Dims(tensor.dims)};
  insert(value);
  constants_[value.id] = packed;
  const auto unpack = [shape = packed.shape](Tracer& t) {
    return unpacked(t.input(0), 4, TensorInfo{.shape = shape}.elements()).reshape(shape);
  };
  return {"initialiser", std::string(tensor.name), unpack, {packed.bytes}, {value}};
}

bool FourBitValues::admit(const Node& node) {
  bool reads_any = false;
  for (size_t index = 0; index < node.inputs.size(); ++index) {
    if (!contains(node.inputs[index])) continue;
    reads_any = true;
    if (index == 0 && std::ranges::count(moving_operators, node.kind) > 0) {
      insert(node.outputs[0]);
      continue;
    }
    require_supported(std::ranges::count(reading_inputs, FourBitInput{node.kind, index}) > 0,
                      "int4 and uint4 are not supported at its input {}", index);
  }
  return reads_any;
}

void FourBitValues::expect_wider(Value value) const {
  require_supported(!contains(value), "int4 and uint4 are not supported at the outputs of a graph");
}

}  // namespace tilewise::onnx
