#include "onnx/format/tensor_reader.h"

#include <charconv>

#include "core/arithmetic.h"
#include "core/element.h"
#include "core/fail.h"
#include "core/strides.h"

namespace tilewise::onnx {
namespace {

int64_t parse_count(std::string_view key, std::string_view text) {
  int64_t value = -1;
  const char* end = text.data() + text.size();
  const bool whole = std::from_chars(text.data(), end, value).ptr == end;
  require(whole && value >= 0, "the {} of its external data is \"{}\", not a number", key, text);
  return value;
}

template <typename T>
Tensor from_numbers(const TensorInfo& info, const std::vector<T>& numbers, DType stored_as) {
  require(std::ssize(numbers) == info.elements(), "it is {}, but has {} values", info,
          numbers.size());
  Tensor tensor(info);
  auto* element = static_cast<std::byte*>(tensor.raw_data());
  for (const T number : numbers) {
    store_as(stored_as, element, number);
    element += size_of(stored_as);
  }
  return tensor;
}

}  // namespace

std::optional<DType> find_dtype(int64_t data_type) {
  using enum DType;
  constexpr std::pair<int64_t, DType> types[] = {
      {1, f32},     {2, u8},   {3, i8},   {4, u16},  {5, i16},  {6, i32},  {7, i64},
      {9, boolean}, {10, f16}, {11, f64}, {12, u32}, {13, u64}, {16, bf16}};
  for (const auto& [code, type] : types) {
    if (code == data_type) return type;
  }
  return std::nullopt;
}

std::optional<DType> find_four_bit_dtype(int64_t data_type) {
  if (data_type == 21) return DType::u8;
  return data_type == 22 ? std::optional(DType::i8) : std::nullopt;
}

DType dtype_from(int64_t data_type) {
  if (const std::optional<DType> type = find_dtype(data_type)) return *type;
  const std::map<int64_t, const char*> names{
      {0, "undefined"},     {8, "string"},          {14, "complex64"},  {15, "complex128"},
      {17, "float8e4m3fn"}, {18, "float8e4m3fnuz"}, {19, "float8e5m2"}, {20, "float8e5m2fnuz"},
      {21, "uint4"},        {22, "int4"},           {23, "float4e2m1"}, {24, "float8e8m0"},
      {25, "uint2"},        {26, "int2"},           {27, "float6e2m3"}, {28, "float6e3m2"}};
  const auto name = names.find(data_type);
  require_supported(name != names.end(), "there is no known ONNX element type {}", data_type);
  fail(
      ErrorKind::unsupported, "the element type {} is not supported{}", name->second,
      find_four_bit_dtype(data_type) ? ", but for constants and the output of QuantizeLinear" : "");
}

Tensor TensorReader::read(const TensorProto& proto) {
  return read(proto, {dtype_from(proto.data_type), Dims(proto.dims)});
}

Tensor TensorReader::read_four_bit(const TensorProto& proto) {
  const int64_t elements = TensorInfo{.shape = Dims(proto.dims)}.elements();
  return read(proto, {find_four_bit_dtype(proto.data_type).value(), {ceil_div(elements, 2)}});
}

Tensor TensorReader::read(const TensorProto& proto, const TensorInfo& info) {
  if (proto.is_external && info.elements() == 0) return Tensor(info);
  if (proto.is_external || proto.raw_data) {
    const SharedBytes data = proto.is_external ? external_data(proto, bytes_of(info))
                                               : SharedBytes{*proto.raw_data, files_->onnx().owner};
    require(std::ssize(data.view) == bytes_of(info), "it is {}, which takes {} bytes, but has {}",
            info, bytes_of(info), data.view.size());
    return Tensor::borrow(info, data.view.data(), data.owner);
  }
  if (is_half(info.type)) return from_numbers(info, proto.integers, DType::u16);
  return is_float(info.type) ? from_numbers(info, proto.reals, info.type)
                             : from_numbers(info, proto.integers, info.type);
}

SharedBytes TensorReader::external_data(const TensorProto& proto, int64_t bytes) {
  std::string_view location;
  int64_t offset = 0;
  for (const auto& [key, value] : proto.external_data) {
    if (key == "location") location = value;
    if (key == "offset") offset = parse_count(key, value);
    // Some writers give a length of 0 for one that they do not state.
    if (key == "length" && parse_count(key, value) > 0) bytes = parse_count(key, value);
  }
  const SharedBytes& file = files_->external(std::string(location));
  const int64_t size = std::ssize(file.view);
  require(
      offset <= size && bytes <= size - offset,
      "\"{}\" is truncated or belongs to another model: it has {} bytes, but {} are needed from "
      "offset {}",
      location, size, bytes, offset);
  return {file.view.substr(offset, bytes), file.owner};
}

}  // namespace tilewise::onnx
