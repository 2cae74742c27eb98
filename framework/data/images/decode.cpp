// PNG and JPEG. Both libraries report errors by longjmp, so what must be destroyed lives outside the jumping function.

#include <png.h>

#include <csetjmp>
#include <cstdio>
#include <cstring>

// jpeglib.h needs FILE first.
#include <jpeglib.h>
// And this needs jpeglib.h.
#include <jerror.h>

#include "backends/support/fail.hpp"
#include "backends/support/files/files.hpp"
#include "framework/data/images/images.hpp"

namespace tarn {
namespace {

/// From EXIF's TIFF structure; 1 if it has none.
int exif_orientation(std::string_view tiff) {
  constexpr size_t orientation_tag = 0x0112;
  const auto number = [&](size_t place, size_t bytes) {
    size_t value = 0;
    for (size_t i = 0; i < bytes && place + bytes <= tiff.size(); ++i) {
      value = value << 8 | static_cast<uint8_t>(tiff[place + (tiff[0] == 'M' ? i : bytes - 1 - i)]);
    }
    return value;
  };
  const size_t directory = number(4, 4);
  for (size_t entry = 0; entry < number(directory, 2); ++entry) {
    // After the directory's count, each entry has a tag, a type, a count and, 8 bytes in, its value.
    constexpr size_t entry_bytes = 12;
    const size_t start = directory + 2 + entry_bytes * entry;
    const size_t value = number(start + 8, 2);
    if (number(start, 2) == orientation_tag && value >= 1 && value <= 8) return static_cast<int>(value);
  }
  return 1;
}

class PngDecoder {
 public:
  explicit PngDecoder(std::string_view bytes) : rest_(bytes), file_bytes_(bytes.size()) {}
  PngDecoder(const PngDecoder&) = delete;
  PngDecoder& operator=(const PngDecoder&) = delete;
  ~PngDecoder() { png_destroy_read_struct(&png_, &info_, nullptr); }

  void decode(Image& image) {
    png_ = png_create_read_struct(PNG_LIBPNG_VER_STRING, this, stop, [](png_structp, png_const_charp) {});
    info_ = png_ != nullptr ? png_create_info_struct(png_) : nullptr;
    if (info_ == nullptr) fail("out of memory");
    if (setjmp(png_jmpbuf(png_)) != 0) fail("the PNG is damaged: {}", message_);
    png_set_read_fn(png_, this, read);
    png_read_info(png_, info_);
    png_set_expand(png_);
    png_set_scale_16(png_);
    if ((png_get_color_type(png_, info_) & PNG_COLOR_MASK_ALPHA) != 0 ||
        png_get_valid(png_, info_, PNG_INFO_tRNS) != 0) {
      png_set_gray_to_rgb(png_);
    }
    const int passes = png_set_interlace_handling(png_);
    png_read_update_info(png_, info_);
    image = {png_get_image_height(png_, info_), png_get_image_width(png_, info_), png_get_channels(png_, info_)};
    image.allocate(file_bytes_);
    for (int64_t row = 0; row < passes * image.height; ++row) {
      png_read_row(png_, &image.pixels[row % image.height * image.width * image.channels], nullptr);
    }
    png_read_end(png_, info_);
    png_bytep exif = nullptr;
    png_uint_32 length = 0;
    if (png_get_eXIf_1(png_, info_, &length, &exif) != 0) {
      image.orientation = exif_orientation({reinterpret_cast<char*>(exif), length});
    }
  }

 private:
  static void stop(png_structp png, png_const_charp message) {
    static_cast<PngDecoder*>(png_get_error_ptr(png))->message_ = message;
    png_longjmp(png, 1);
  }

  static void read(png_structp png, png_bytep data, size_t count) {
    std::string_view& rest = static_cast<PngDecoder*>(png_get_io_ptr(png))->rest_;
    if (count > rest.size()) png_error(png, "the file is cut off");
    std::memcpy(data, rest.data(), count);
    rest.remove_prefix(count);
  }

  std::string_view rest_;
  size_t file_bytes_;
  std::string message_;
  png_structp png_ = nullptr;
  png_infop info_ = nullptr;
};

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

  void decode(std::string_view bytes, Image& image) {
    if (setjmp(jump_) != 0) fail("the JPEG is damaged: {}", message_);
    jpeg_create_decompress(&jpeg_);
    jpeg_mem_src(&jpeg_, reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size());
    jpeg_save_markers(&jpeg_, JPEG_APP0 + 1, 0xFFFF);
    jpeg_read_header(&jpeg_, TRUE);
    image = {jpeg_.image_height, jpeg_.image_width, jpeg_.num_components};
    if (image.channels == 2 || image.channels > 4) {
      fail("the JPEG has {} components; expected 1, 3 or 4", image.channels);
    }
    image.allocate(bytes.size());
    for (jpeg_saved_marker_ptr marker = jpeg_.marker_list; marker != nullptr; marker = marker->next) {
      const std::string_view data(reinterpret_cast<char*>(marker->data), marker->data_length);
      if (data.starts_with(std::string_view("Exif\0\0", 6))) image.orientation = exif_orientation(data.substr(6));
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
  void cmyk_to_rgb(Image& image) const {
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

void Image::allocate(size_t file_bytes) {
  constexpr int64_t most_pixels_per_byte = 8 * best_deflate_ratio;  // A pixel may be one bit.
  constexpr int64_t most_pixels = int64_t{1} << 27;
  if (height * width / most_pixels_per_byte > static_cast<int64_t>(file_bytes)) {
    fail("the file claims {} by {} pixels, which {} bytes cannot hold", width, height, file_bytes);
  }
  if (height * width > most_pixels) {
    fail("the image has {} by {} pixels; the limit is {} in all", width, height, most_pixels);
  }
  pixels.resize(height * width * channels);
}

Image decode_png(std::string_view bytes) {
  Image image;
  PngDecoder(bytes).decode(image);
  return image;
}

Image decode_jpeg(std::string_view bytes) {
  Image image;
  JpegDecoder().decode(bytes, image);
  return image;
}

}  // namespace tarn
