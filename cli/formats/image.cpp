#include "formats/image.h"

#include <fmt/format.h>

#include "formats/jpeg.h"
#include "formats/png.h"

namespace tilewise::cli {

bool is_image(std::string_view contents) { return is_jpeg(contents) || is_png(contents); }

Tensor decode_image(std::string_view contents) {
  if (is_jpeg(contents)) return decode_jpeg(contents);
  if (is_png(contents)) return decode_png(contents);
  throw Error("not a JPEG or PNG image");
}

Tensor allocate_image(int64_t height, int64_t width, DType type) {
  constexpr int64_t max_pixels = int64_t{1} << 28;
  if (height * width > max_pixels) {
    throw Error(fmt::format("the image is {}x{}, which is over the limit of {} pixels", width,
                            height, max_pixels));
  }
  return Tensor({.type = type, .shape = {height, width, 3}});
}

}  // namespace tilewise::cli
