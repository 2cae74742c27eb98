// libpng reports errors by longjmp, so what must be destroyed lives outside the jumping function.

#include <png.h>

#include <bit>
#include <cstring>

#include "backends/support/fail.hpp"
#include "framework/data/images/decode.hpp"
#include "framework/data/images/encode.hpp"

namespace tarn {
namespace {

class PngDecoder {
 public:
  explicit PngDecoder(std::string_view bytes) : rest_(bytes), file_bytes_(bytes.size()) {}
  PngDecoder(const PngDecoder&) = delete;
  PngDecoder& operator=(const PngDecoder&) = delete;
  ~PngDecoder() { png_destroy_read_struct(&png_, &info_, nullptr); }

  void decode(PaletteUse palette, StoredImage& image) {
    png_ = png_create_read_struct(PNG_LIBPNG_VER_STRING, this, stop, [](png_structp, png_const_charp) {});
    info_ = png_ != nullptr ? png_create_info_struct(png_) : nullptr;
    if (info_ == nullptr) fail("out of memory");
    if (setjmp(png_jmpbuf(png_)) != 0) fail("the PNG is damaged: {}", message_);
    png_set_read_fn(png_, this, read);
    png_read_info(png_, info_);
    if (palette == PaletteUse::indices) {
      png_set_packing(png_);
    } else {
      png_set_expand(png_);
    }
    if (std::endian::native == std::endian::little) png_set_swap(png_);
    const int passes = png_set_interlace_handling(png_);
    png_read_update_info(png_, info_);
    image = {png_get_image_height(png_, info_), png_get_image_width(png_, info_), png_get_channels(png_, info_),
             png_get_bit_depth(png_, info_)};
    image.check_fits(file_bytes_);
    image.allocate();
    for (int64_t row = 0; row < passes * image.height; ++row)
      png_read_row(png_, image.row_bytes(row % image.height), nullptr);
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

}  // namespace

StoredImage decode_png(std::string_view bytes, PaletteUse palette) {
  StoredImage image;
  PngDecoder(bytes).decode(palette, image);
  return image;
}

std::string encode_png(const StoredImage& image, const std::vector<uint8_t>& palette) {
  constexpr png_uint_32 formats[] = {PNG_FORMAT_GRAY, PNG_FORMAT_GA, PNG_FORMAT_RGB, PNG_FORMAT_RGBA};
  png_image header{};
  header.version = PNG_IMAGE_VERSION;
  header.height = static_cast<png_uint_32>(image.height);
  header.width = static_cast<png_uint_32>(image.width);
  header.format = palette.empty() ? formats[image.channels - 1] : PNG_FORMAT_RGB_COLORMAP;
  header.colormap_entries = static_cast<png_uint_32>(palette.size() / 3);
  png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(header);
  std::string bytes(size, '\0');
  if (png_image_write_to_memory(&header, bytes.data(), &size, 0, image.pixels.data(), 0, palette.data()) == 0) {
    fail("cannot draw an image of {} by {} pixels: {}", image.width, image.height, header.message);
  }
  return bytes.substr(0, size);
}

}  // namespace tarn
