#pragma once

#include "onnx/format/files.h"
#include "onnx/format/proto.h"

namespace tilewise::onnx {

/// For a TensorProto.DataType. Nothing, if the library lacks that type.
std::optional<DType> find_dtype(int64_t data_type);
/// The same, but it throws with the type's name.
DType dtype_from(int64_t data_type);
/// The type whose elements hold those of int4 or uint4. Nothing, for any other.
std::optional<DType> find_four_bit_dtype(int64_t data_type);

/// Makes tensors of TensorProtos. Raw and external data are borrowed, not copied.
class TensorReader {
 public:
  explicit TensorReader(Files& files) : files_(&files) {}

  Tensor read(const TensorProto& proto);
  /// The bytes of an int4 or uint4 tensor, as a vector.
  Tensor read_four_bit(const TensorProto& proto);

 private:
  Tensor read(const TensorProto& proto, const TensorInfo& info);
  SharedBytes external_data(const TensorProto& proto, int64_t bytes);

  Files* files_;
};

}  // namespace tilewise::onnx
