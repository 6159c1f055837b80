#include "formats/jpeg.h"

#include <array>
#include <csetjmp>
#include <cstdio>
#include <string>
#include <vector>

// jpeglib.h needs <cstdio> before it.
#include <jpeglib.h>

#include <jerror.h>

#include "formats/exif.h"
#include "formats/image.h"

namespace tilewise::cli {
namespace {

/// libjpeg reports an error by a long jump back into decode(). That runs no destructors, so all
/// that has one is a member.
class JpegDecoder {
 public:
  JpegDecoder() {
    codec_.err = jpeg_std_error(&errors_);
    codec_.client_data = this;
    errors_.error_exit = on_error;
    errors_.emit_message = on_warning;
  }
  JpegDecoder(const JpegDecoder&) = delete;
  JpegDecoder& operator=(const JpegDecoder&) = delete;
  ~JpegDecoder() { jpeg_destroy_decompress(&codec_); }

  Tensor decode(std::string_view contents) {
    if (setjmp(escape_) != 0) throw Error(std::string("cannot decode the JPEG: ") + reason_.data());
    jpeg_create_decompress(&codec_);
    jpeg_mem_src(&codec_, reinterpret_cast<const unsigned char*>(contents.data()), contents.size());
    read_header();
    read_pixels();
    return turn_upright(image_, exif_);
  }

 private:
  static void on_error(j_common_ptr codec) {
    auto* self = static_cast<JpegDecoder*>(codec->client_data);
    codec->err->format_message(codec, self->reason_.data());
    std::longjmp(self->escape_, 1);
  }

  /// After these warnings libjpeg would make up the missing pixels. The others are harmless.
  static void on_warning(j_common_ptr codec, int /*level*/) {
    const int code = codec->err->msg_code;
    if (code == JWRN_JPEG_EOF || code == JWRN_HIT_MARKER || code == JWRN_HUFF_BAD_CODE) {
      on_error(codec);
    }
  }

  void read_header() {
    jpeg_save_markers(&codec_, JPEG_APP0 + 1, 0xFFFF);
    jpeg_read_header(&codec_, TRUE);
    for (const auto* marker = codec_.marker_list; marker != nullptr; marker = marker->next) {
      const std::string_view data(reinterpret_cast<const char*>(marker->data), marker->data_length);
      if (exif_.empty() && data.starts_with(exif_signature)) exif_ = data;
    }
  }

  void read_pixels() {
    const int64_t width = codec_.image_width;
    const bool has_inks = codec_.num_components == 4;
    image_ = allocate_image(codec_.image_height, width);
    inks_.resize(has_inks ? 4 * width : 0);
    codec_.out_color_space = has_inks ? JCS_CMYK : JCS_RGB;
    jpeg_start_decompress(&codec_);
    while (codec_.output_scanline < codec_.output_height) {
      uint8_t* rgb = image_.data<uint8_t>() + codec_.output_scanline * width * 3;
      uint8_t* row = has_inks ? inks_.data() : rgb;
      jpeg_read_scanlines(&codec_, &row, 1);
      if (has_inks) convert_inks(rgb);
    }
  }

  void convert_inks(uint8_t* rgb) const {
    // Files with Adobe's marker store the light that an ink leaves, and not the ink.
    const auto light = [&](int ink) { return codec_.saw_Adobe_marker != 0 ? ink : 255 - ink; };
    for (size_t x = 0; x < codec_.output_width; ++x) {
      const int black = light(inks_[4 * x + 3]);
      for (size_t channel = 0; channel < 3; ++channel) {
        const int colour = light(inks_[4 * x + channel]);
        rgb[3 * x + channel] = static_cast<uint8_t>((colour * black + 127) / 255);
      }
    }
  }

  jpeg_decompress_struct codec_{};
  jpeg_error_mgr errors_{};
  std::jmp_buf escape_{};
  std::array<char, JMSG_LENGTH_MAX> reason_{};
  std::string exif_;
  std::vector<uint8_t> inks_;  // one row of cyan, magenta, yellow and black
  Tensor image_;
};

}  // namespace

bool is_jpeg(std::string_view contents) { return contents.starts_with("\xFF\xD8\xFF"); }

Tensor decode_jpeg(std::string_view contents) { return JpegDecoder().decode(contents); }

}  // namespace tilewise::cli
