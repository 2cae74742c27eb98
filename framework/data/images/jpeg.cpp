// libjpeg reports errors by longjmp, so what must be destroyed lives outside the jumping function.

#include <csetjmp>
#include <cstdio>

// jpeglib.h needs FILE first.
#include <jpeglib.h>
// And this needs jpeglib.h.
#include <jerror.h>

#include "backends/support/fail.hpp"
#include "framework/data/images/decode.hpp"

namespace tarn {
namespace {

class JpegDecoder {
 public:
  JpegDecoder() {
    jpeg_.err = jpeg_std_error(&errors_);
    jpeg_.client_data = this;
    errors_.error_exit = stop;
    // The library only warns of missing or damaged data, and paints it grey.
    errors_.emit_message = [](j_common_ptr jpeg, int level) {
      const int code = jpeg->err->msg_code;
      if (level < 0 && code != JWRN_EXTRANEOUS_DATA && code != JWRN_JFIF_MAJOR && code != JWRN_NOT_SEQUENTIAL) {
        stop(jpeg);
      }
    };
  }
  JpegDecoder(const JpegDecoder&) = delete;
  JpegDecoder& operator=(const JpegDecoder&) = delete;
  ~JpegDecoder() { jpeg_destroy_decompress(&jpeg_); }

  void decode(std::string_view bytes, StoredImage& image) {
    if (setjmp(jump_) != 0) fail("the JPEG is damaged: {}", message_);
    jpeg_create_decompress(&jpeg_);
    jpeg_mem_src(&jpeg_, reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size());
    jpeg_save_markers(&jpeg_, JPEG_APP0 + 1, 0xFFFF);
    jpeg_read_header(&jpeg_, TRUE);
    image = {jpeg_.image_height, jpeg_.image_width, jpeg_.num_components};
    if (image.channels == 2 || image.channels > 4) {
      fail("the JPEG has {} components; expected 1, 3 or 4", image.channels);
    }
    image.check_fits(bytes.size());
    image.allocate();
    for (jpeg_saved_marker_ptr marker = jpeg_.marker_list; marker != nullptr; marker = marker->next) {
      const std::string_view data(reinterpret_cast<char*>(marker->data), marker->data_length);
      if (data.starts_with(exif_marker)) image.orientation = exif_orientation(data.substr(exif_marker.size()));
    }
    jpeg_start_decompress(&jpeg_);
    while (jpeg_.output_scanline < jpeg_.output_height) {
      JSAMPROW row = &image.pixels[jpeg_.output_scanline * image.width * image.channels];
      jpeg_read_scanlines(&jpeg_, &row, 1);
    }
    if (image.channels == 4) cmyk_to_rgb(image);
  }

 private:
  static void stop(j_common_ptr jpeg) {
    auto* self = static_cast<JpegDecoder*>(jpeg->client_data);
    jpeg->err->format_message(jpeg, self->message_);
    std::longjmp(self->jump_, 1);
  }

  /// CMYK, which Adobe's programs store inverted.
  void cmyk_to_rgb(StoredImage& image) const {
    const int flip = jpeg_.saw_Adobe_marker != 0 ? 0 : 255;
    std::vector<uint8_t>& pixels = image.pixels;
    for (size_t i = 0; i < pixels.size() / 4 * 3; ++i) {
      pixels[i] = ((pixels[i / 3 * 4 + i % 3] ^ flip) * (pixels[i / 3 * 4 + 3] ^ flip) + 127) / 255;
    }
    pixels.resize(pixels.size() / 4 * 3);
    image.channels = 3;
  }

  jpeg_decompress_struct jpeg_{};
  jpeg_error_mgr errors_{};
  std::jmp_buf jump_{};
  char message_[JMSG_LENGTH_MAX]{};
};

}  // namespace

StoredImage decode_jpeg(std::string_view bytes) {
  StoredImage image;
  JpegDecoder().decode(bytes, image);
  return image;
}

}  // namespace tarn
