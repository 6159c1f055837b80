// DequantizeBlocks of computed codes, such as the rows that a Gather has taken from an embedding.
#include "core/element.h"
#include "cpu/offers.h"
#include "ops/block_quantized.h"

namespace tilewise::cpu {
namespace {

/// The scales or the zero points of a DequantizeBlocks, which are dense.
class BlockParameters {
 public:
  BlockParameters(const TensorInfo& info, int bits)
      : type_(info.type), bits_(bits), row_length_(info.rank() > 0 ? info.shape.back() : 0) {}

  float at(const std::byte* data, int64_t row, int64_t index) const {
    if (row_length_ == 0) return static_cast<float>(load_as<double>(type_, data));
    if (type_ == DType::f32) return load<float>(data + 4 * (row * row_length_ + index));
    if (is_float(type_))
      return static_cast<float>(load_as<double>(type_, data + 2 * (row * row_length_ + index)));
    const auto byte = load<uint8_t>(data + row * row_length_ + (bits_ == 4 ? index / 2 : index));
    return static_cast<float>(code_in(byte, bits_, index, type_ == DType::i8));
  }

 private:
  DType type_;
  int bits_;
  int64_t row_length_;
};

Routine configure_dequantize_blocks(const Machine& machine, const Request& request) {
  const auto op = std::get<DequantizeBlocks>(request.op);
  const Dims& shape = request.output().shape;
  const int last = shape.size() - 1;
  const int axis = normalize_axis(op.axis, shape.size());
  const int64_t length = shape[last];
  const int64_t run = axis == last ? std::min(op.block_size, length) : 1;
  // The rows of the parameters follow from those of the output: [outer, along, inner].
  const int64_t inner = axis == last ? 1 : product(shape, axis + 1, last);
  const int64_t along = axis == last ? 1 : shape[axis];
  const int64_t blocks = (along - 1) / op.block_size + 1;
  const BlockParameters scales(request.input(1), op.bits);
  const BlockParameters zero_points(request.input(2), op.bits);
  const bool is_signed = request.input(0).type == DType::i8;

  const auto dequantize_row = [=](const Call& call, int64_t row) {
    const int64_t block = row / inner / along * blocks + row / inner % along / op.block_size;
    const int64_t parameter_row = block * inner + row % inner;
    const auto* codes = call.input<uint8_t>(0) + row * (length * op.bits / 8);
    float* output = call.output() + row * length;
    for (int64_t first = 0, index = 0; first < length; first += run, ++index) {
      const float scale = scales.at(call.inputs[1], parameter_row, index);
      const float zero_point = zero_points.at(call.inputs[2], parameter_row, index);
      for (int64_t i = first; i < std::min(first + run, length); ++i) {
        const int code = code_in(codes[op.bits == 4 ? i / 2 : i], op.bits, i, is_signed);
        output[i] = (static_cast<float>(code) - zero_point) * scale;
      }
    }
  };
  return {[=, &machine, rows = product(shape, 0, last)](const Call& call) {
    const int64_t per_task = ceil_div(4096, length);
    machine.pool.parallel_for(ceil_div(rows, per_task), [&](int64_t task, int /*worker*/) {
      for (int64_t row = task * per_task; row < std::min((task + 1) * per_task, rows); ++row)
        dequantize_row(call, row);
    });
  }};
}

}  // namespace

Offers typed_offers(const Machine& machine, const DequantizeBlocks& /*op*/,
                    const Request& /*request*/) {
  const Layout dense = Layout::dense();
  return sole_offer(machine, "rows", {dense, dense, dense}, dense, configure_dequantize_blocks);
}

}  // namespace tilewise::cpu
