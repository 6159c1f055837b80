#include "formats/exif.h"

#include <cstdint>

namespace tilewise::cli {
namespace {

constexpr int upright = 1;

/// After its signature, EXIF data is a TIFF file: a byte order, 42, and the offset of a directory.
/// That has a count, and then entries of 12 bytes: a tag, a type, a count and a value.
int read_orientation(std::string_view exif) {
  if (!exif.starts_with(exif_signature)) return upright;
  const std::string_view tiff = exif.substr(exif_signature.size());
  const bool is_big_endian = tiff.starts_with("MM");
  if (!is_big_endian && !tiff.starts_with("II")) return upright;
  /// It is 0 past the end.
  const auto number = [&](size_t offset, size_t bytes) {
    size_t value = 0;
    for (size_t i = 0; i < bytes && offset + bytes <= tiff.size(); ++i)
      value = value << 8 | static_cast<uint8_t>(tiff[offset + (is_big_endian ? i : bytes - 1 - i)]);
    return value;
  };
  if (number(2, 2) != 42) return upright;

  constexpr size_t orientation_tag = 0x0112;
  constexpr size_t short_type = 3;
  const size_t directory = number(4, 4);
  for (size_t index = 0; index < number(directory, 2); ++index) {
    const size_t entry = directory + 2 + 12 * index;
    if (number(entry, 2) == orientation_tag && number(entry + 2, 2) == short_type)
      return static_cast<int>(number(entry + 8, 2));
  }
  return upright;
}

Tensor flip(const Tensor& image, int axis) {
  return image.slice(axis, -1, -image.shape()[axis] - 1, -1);
}

}  // namespace

Tensor turn_upright(Tensor image, std::string_view exif) {
  const int orientation = read_orientation(exif);
  if (orientation < 1 || orientation > 8) return image;

  // 1 to 4 start at the top left corner and go clockwise. 5 to 8 do so with rows for columns.
  const int corner = (orientation - 1) % 4;
  if (orientation > 4) image = image.transpose({1, 0, 2});
  if (corner == 1 || corner == 2) image = flip(image, 1);
  if (corner == 2 || corner == 3) image = flip(image, 0);
  return image;
}

}  // namespace tilewise::cli
