#include "formats/exif.h"

#include <libexif/exif-data.h>

#include <memory>

namespace tilewise::cli {
namespace {

constexpr int upright = 1;

int read_orientation(std::string_view exif) {
  const std::unique_ptr<ExifData, decltype(&exif_data_unref)> data(
      exif_data_new_from_data(reinterpret_cast<const unsigned char*>(exif.data()), exif.size()),
      exif_data_unref);
  if (!data) return upright;
  const ExifEntry* entry = exif_content_get_entry(data->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION);
  if (entry == nullptr || entry->format != EXIF_FORMAT_SHORT || entry->size < 2) return upright;
  return exif_get_short(entry->data, exif_data_get_byte_order(data.get()));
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
