#include "formats/png.h"

#include <png.h>

#include <csetjmp>
#include <new>
#include <string>

#include "formats/exif.h"
#include "formats/image.h"

namespace tilewise::cli {
namespace {

/// libpng reports an error by a long jump back into decode(). That runs no destructors, so all
/// that has one is a member. Its simplified interface hides EXIF data and applies gamma, which the
/// loaders that models are trained with do not.
class PngDecoder {
 public:
  explicit PngDecoder(std::string_view contents)
      : rest_(contents),
        codec_(png_create_read_struct(PNG_LIBPNG_VER_STRING, this, on_error, on_warning)),
        info_(png_create_info_struct(codec_)) {}
  PngDecoder(const PngDecoder&) = delete;
  PngDecoder& operator=(const PngDecoder&) = delete;
  ~PngDecoder() { png_destroy_read_struct(&codec_, &info_, nullptr); }

  Tensor decode() {
    if (info_ == nullptr) throw std::bad_alloc();
    if (setjmp(png_jmpbuf(codec_)) != 0) throw Error("cannot decode the PNG: " + reason_);
    png_set_read_fn(codec_, this, on_read);
    png_read_info(codec_, info_);
    read_pixels();
    png_read_end(codec_, info_);
    return turn_upright(image_, exif());
  }

 private:
  static void on_error(png_structp codec, png_const_charp reason) {
    static_cast<PngDecoder*>(png_get_error_ptr(codec))->reason_ = reason;
    png_longjmp(codec, 1);
  }

  /// Warnings are about colour profiles and other chunks that the pixels do not depend on.
  static void on_warning(png_structp /*codec*/, png_const_charp /*reason*/) {}

  static void on_read(png_structp codec, png_bytep destination, size_t count) {
    std::string_view& rest = static_cast<PngDecoder*>(png_get_io_ptr(codec))->rest_;
    if (rest.size() < count) png_error(codec, "the file is truncated");
    rest.remove_prefix(rest.copy(reinterpret_cast<char*>(destination), count));
  }

  void read_pixels() {
    const int64_t height = png_get_image_height(codec_, info_);
    const int64_t width = png_get_image_width(codec_, info_);
    const bool is_wide = png_get_bit_depth(codec_, info_) == 16;
    image_ = allocate_image(height, width, is_wide ? DType::u16 : DType::u8);
    png_set_expand(codec_);
    png_set_swap(codec_);  // PNG is big-endian
    png_set_strip_alpha(codec_);
    png_set_gray_to_rgb(codec_);
    const int passes = png_set_interlace_handling(codec_);
    png_read_update_info(codec_, info_);
    auto* const bytes = static_cast<png_bytep>(image_.raw_data());
    const int64_t row_bytes = width * 3 * size_of(image_.type());
    for (int pass = 0; pass < passes; ++pass) {
      for (int64_t y = 0; y < height; ++y) png_read_row(codec_, bytes + y * row_bytes, nullptr);
    }
  }

  std::string exif() const {
    png_uint_32 size = 0;
    png_bytep data = nullptr;
    if (png_get_eXIf_1(codec_, info_, &size, &data) == 0) return {};
    // PNG stores the block without its signature.
    return std::string(exif_signature).append(reinterpret_cast<const char*>(data), size);
  }

  std::string_view rest_;
  std::string reason_;
  png_structp codec_;
  png_infop info_;
  Tensor image_;
};

}  // namespace

bool is_png(std::string_view contents) { return contents.starts_with("\x89PNG\r\n\x1A\n"); }

Tensor decode_png(std::string_view contents) { return PngDecoder(contents).decode(); }

}  // namespace tilewise::cli
