// A file is the magic string, two bytes of version, the length of the header, the header, and the
// elements. The header is a Python literal: {'descr': '<f4', 'fortran_order': False, 'shape': (2,)}
#include "formats/npy.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <optional>

namespace tilewise::cli {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::string_view magic = "\x93NUMPY";

struct TypeCode {
  DType type;
  std::string_view code;
};

constexpr std::array<TypeCode, 12> type_codes{{
    {DType::boolean, "b1"},
    {DType::i8, "i1"},
    {DType::u8, "u1"},
    {DType::i16, "i2"},
    {DType::u16, "u2"},
    {DType::i32, "i4"},
    {DType::u32, "u4"},
    {DType::i64, "i8"},
    {DType::u64, "u8"},
    {DType::f16, "f2"},
    {DType::f32, "f4"},
    {DType::f64, "f8"},
}};

struct Header {
  std::string_view descr;
  bool fortran_order = false;
  Dims shape;
};

class HeaderParser {
 public:
  explicit HeaderParser(std::string_view text) : rest_(text) {}

  Header parse() {
    std::optional<std::string_view> descr;
    std::optional<bool> fortran_order;
    std::optional<Dims> shape;
    expect("{");
    while (!accept("}")) {
      const std::string_view key = quoted();
      expect(":");
      if (key == "descr") {
        if (accept("[")) throw Error("the array holds records, not numbers");
        descr = quoted();
      } else if (key == "fortran_order") {
        fortran_order = boolean();
      } else if (key == "shape") {
        shape = sizes();
      } else {
        fail();
      }
      accept(",");
    }
    if (!descr || !fortran_order || !shape) fail();
    return {*descr, *fortran_order, *shape};
  }

 private:
  [[noreturn]] static void fail() { throw Error("the header of the .npy file is damaged"); }

  bool accept(std::string_view token) {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\n"), rest_.size()));
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void expect(std::string_view token) {
    if (!accept(token)) fail();
  }

  std::string_view quoted() {
    if (!accept("'")) expect("\"");
    const size_t length = rest_.find_first_of("'\"");
    if (length == std::string_view::npos) fail();
    const std::string_view text = rest_.substr(0, length);
    rest_.remove_prefix(length + 1);
    return text;
  }

  bool boolean() {
    if (accept("True")) return true;
    expect("False");
    return false;
  }

  Dims sizes() {
    Dims shape;
    expect("(");
    while (!accept(")")) {
      int64_t size = 0;
      const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), size);
      if (error != std::errc{} || size < 0) fail();
      shape.push_back(size);
      rest_.remove_prefix(end - rest_.data());
      accept(",");
    }
    return shape;
  }

  std::string_view rest_;
};

/// Removes the first `count` bytes of `rest`, and gives them.
std::string_view take(std::string_view& rest, size_t count) {
  if (rest.size() < count) throw Error("the .npy file is truncated in its header");
  const std::string_view taken = rest.substr(0, count);
  rest.remove_prefix(count);
  return taken;
}

Header take_header(std::string_view& rest) {
  take(rest, magic.size());
  const int version = static_cast<uint8_t>(take(rest, 2).front());
  if (version < 1 || version > 3) {
    throw Error(fmt::format("version {} of the .npy format is not supported", version));
  }
  uint32_t length = 0;
  const std::string_view field = take(rest, version == 1 ? 2 : 4);
  field.copy(reinterpret_cast<char*>(&length), field.size());
  return HeaderParser(take(rest, length)).parse();
}

DType element_type(std::string_view descr) {
  const std::string_view code = descr.substr(descr.find_first_of("<>|=") == 0 ? 1 : 0);
  for (const TypeCode& entry : type_codes) {
    if (entry.code == code) return entry.type;
  }
  throw Error(fmt::format("arrays of type '{}' are not supported", descr));
}

Dims column_major_strides(const Dims& shape) {
  Dims strides;
  int64_t stride = 1;
  for (const int64_t size : shape) {
    strides.push_back(stride);
    stride *= size;
  }
  return strides;
}

}  // namespace

bool is_npy(std::string_view contents) { return contents.starts_with(magic); }

Tensor decode_npy(std::string_view contents) {
  const Header header = take_header(contents);
  TensorInfo info{.type = element_type(header.descr), .shape = header.shape};
  const int64_t elements = info.elements();
  const int64_t element_size = size_of(info.type);
  // Checked before allocating, because a damaged header can claim any size.
  if (std::ssize(contents) / element_size < elements) {
    throw Error(fmt::format("the .npy file is truncated: {} bytes are too few for {}",
                            contents.size(), to_string(info)));
  }
  if (header.fortran_order && elements > 0) info.strides = column_major_strides(info.shape);

  Tensor tensor(info);
  char* data = static_cast<char*>(tensor.raw_data());
  contents.copy(data, elements * element_size);
  if (header.descr.starts_with('>')) {
    for (int64_t i = 0; i < elements; ++i) {
      std::reverse(data + i * element_size, data + (i + 1) * element_size);
    }
  }
  return tensor;
}

std::string npy_header(const TensorInfo& info) {
  const auto* entry = std::find_if(type_codes.begin(), type_codes.end(),
                                   [&](const TypeCode& other) { return other.type == info.type; });
  std::string sizes;
  for (const int64_t size : info.shape) sizes += fmt::format("{}, ", size);
  std::string text =
      fmt::format("{{'descr': '<{}', 'fortran_order': False, 'shape': ({})}}", entry->code, sizes);

  // The format has the elements start at a multiple of 64 bytes.
  const size_t preamble_size = magic.size() + 4;
  text.append(63 - (preamble_size + text.size()) % 64, ' ');
  text += '\n';

  std::string header(magic);
  header += {1, 0};
  header += {static_cast<char>(text.size() % 256), static_cast<char>(text.size() / 256)};
  return header + text;
}

}  // namespace tilewise::cli
