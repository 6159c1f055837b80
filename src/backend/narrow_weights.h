// The constant matrix of a BlockMatMul, or of a MatMul of float32 by 16-bit floats, as a back end
// reads it for packing. Whatever the model's layout and signedness, it is [depth, columns] of
// unsigned codes.
#pragma once

#include "backend/backend.h"
#include "backend/weight_format.h"
#include "core/element.h"

namespace tilewise {

class NarrowWeights {
 public:
  /// Nothing for any other request, or if the blocks are neither whole nor multiples of 8. The
  /// answer follows from the descriptions of the inputs, and from which are constant.
  static std::optional<NarrowWeights> of(const Request& request);

  WeightFormat format = WeightFormat::u8;
  ZeroPoints zero_points = ZeroPoints::uniform;
  bool has_integer_zero_points = false;
  int64_t depth = 0;
  int64_t columns = 0;
  /// A multiple of 8, which may be more than the depth. Floats are one block.
  int64_t block_size = 0;
  std::optional<size_t> bias;  ///< among the request's inputs

  int64_t blocks() const { return (depth + block_size - 1) / block_size; }
  int bits() const { return format == WeightFormat::u4 ? 4 : format == WeightFormat::u8 ? 8 : 16; }

  // A weight is  scale * (code - zero_point),  or  scale * the float whose bits the code is.

  uint32_t code(int64_t row, int64_t column) const { return element(codes_, row, column) ^ flip_; }
  /// It includes the request's channel scale.
  float scale(int64_t block, int64_t column) const;
  float zero_point(int64_t block, int64_t column) const;

  // For WeightCache. Whatever holds the packed form must hold this object too, since the key has
  // the addresses of its tensors.
  const Tensor& source() const { return codes_; }
  std::span<const float> channel_scale() const { return channel_scale_; }
  std::string cache_format(std::string_view packing) const;
  /// Gives back the pages of the scales and zero points, once they are packed.
  void release_parameters() const;

 private:
  /// The bits of an element of the codes, or of a tensor that is stored as they are.
  uint32_t element(const Tensor& tensor, int64_t row, int64_t column) const {
    const int64_t outer = depth_axis_ == 0 ? row : column;
    const int64_t inner = depth_axis_ == 0 ? column : row;
    const int64_t offset = outer * tensor.strides()[0] +
                           (format == WeightFormat::u4 ? inner >> 1 : inner) * tensor.strides()[1];
    const auto* bytes = &tensor == &codes_ ? first_code_ : static_cast<uint8_t*>(tensor.raw_data());
    if (format == WeightFormat::u4) return (bytes[offset] >> ((inner & 1) * 4)) & 15;
    return format == WeightFormat::u8 ? bytes[offset] : load<uint16_t>(bytes + 2 * offset);
  }
  float parameter(const Tensor& tensor, int64_t block, int64_t column) const;

  Tensor codes_;
  const uint8_t* first_code_ = nullptr;
  std::optional<Tensor> scales_;
  std::optional<Tensor> zero_points_;
  std::vector<float> channel_scale_;
  int depth_axis_ = 0;
  uint32_t flip_ = 0;  // the sign bit of a signed code
};

}  // namespace tilewise
