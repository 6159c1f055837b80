// Constants are converted by plain loops, since the reference would take seconds for a model.
#include "onnx/operators/packed_codes.h"

#include <algorithm>
#include <functional>

#include "core/arithmetic.h"
#include "graph/trace/tracer.h"
#include "ops/quantized.h"
#include "os/mapped_file.h"

namespace tilewise::onnx {
namespace {

/// The elements of a constant of bytes, in row-major order.
class ConstantBytes {
 public:
  explicit ConstantBytes(Term x) : tensor_(x.tracer().program()[x.id()].constant.value()) {
    if (!tensor_.info().is_dense()) tensor_ = tensor_.clone();
  }
  ConstantBytes(const ConstantBytes&) = delete;
  ConstantBytes& operator=(const ConstantBytes&) = delete;
  ~ConstantBytes() { release_mapped_pages(tensor_); }

  std::span<const uint8_t> all() const {
    return {static_cast<const uint8_t*>(tensor_.raw_data()),
            static_cast<size_t>(tensor_.info().elements())};
  }

 private:
  Tensor tensor_;
};

Dims with_row_length(Dims shape, int64_t length) {
  shape[shape.size() - 1] = length;
  return shape;
}

Term unpacked_constant(Term bytes, int bits, int64_t count) {
  const ConstantBytes source(bytes);
  const Tensor result({bytes.type(), with_row_length(bytes.shape(), count)});
  const int sign = bytes.type() == DType::i8 ? 1 << (bits - 1) : 0;
  const int64_t rows = count == 0 ? 0 : result.info().elements() / count;
  auto* target = static_cast<uint8_t*>(result.raw_data());
  for (int64_t row = 0; row < rows; ++row) {
    const uint8_t* first = source.all().data() + row * bytes.size(-1);
    for (int64_t bit = 0; bit < count * bits; bit += bits) {
      const int code = (first[bit / 8] >> (bit % 8)) & ((1 << bits) - 1);
      *target++ = static_cast<uint8_t>(code - 2 * (code & sign));
    }
  }
  return bytes.tracer().constant(result);
}

Term packed_constant(Term codes) {
  const ConstantBytes source(codes);
  const int64_t count = codes.size(-1);
  const Tensor result({codes.type(), with_row_length(codes.shape(), ceil_div(count, 2))});
  auto* target = static_cast<uint8_t*>(result.raw_data());
  for (int64_t start = 0; start < codes.elements(); start += count) {
    const uint8_t* row = source.all().data() + start;
    for (int64_t i = 0; i < count; i += 2)
      *target++ = static_cast<uint8_t>((row[i] & 15) | (i + 1 < count ? row[i + 1] << 4 : 0));
  }
  return codes.tracer().constant(result);
}

}  // namespace

Term unpacked(Term bytes, int bits, int64_t count) {
  if (bytes.is_constant()) return unpacked_constant(bytes, bits, count);
  Terms fields;
  for (int shift = 0; shift < 8; shift += bits) {
    const Term field =
        combine(Binary::Function::bit_and, bytes / (1 << shift), bytes.number((1 << bits) - 1));
    fields.push_back(field.unsqueeze(-1));
  }
  const int64_t length = checked_multiply(bytes.size(-1), 8 / bits);
  return concat(fields, -1).reshape(with_row_length(bytes.shape(), length)).slice(-1, 0, count);
}

Term as_stored(Term zero_points, int bits) {
  const Term collapsed = collapsed_if_uniform(zero_points);
  if (bits == 8 || collapsed.rank() == 0) return collapsed;
  return collapsed.is_constant() ? packed_constant(collapsed) : collapsed.cast(DType::f32);
}

Term collapsed_if_uniform(Term bytes) {
  if (bytes.elements() == 1) return bytes.reshape({});
  if (!bytes.is_constant() || !is_byte(bytes.type()) || bytes.elements() == 0) return bytes;
  const ConstantBytes constant(bytes);
  const std::span<const uint8_t> all = constant.all();
  if (std::ranges::adjacent_find(all, std::not_equal_to{}) != all.end()) return bytes;
  return bytes.number(bytes.type() == DType::i8 ? static_cast<int8_t>(all[0]) : all[0]);
}

}  // namespace tilewise::onnx
