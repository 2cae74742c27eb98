// Grey and RGB values of 8 or 16 bits are copied as they are stored. libtiff converts every other kind to 8-bit RGBA.

#include <tiffio.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstring>
#include <memory>

#include "backends/support/fail.hpp"
#include "framework/data/images/decode.hpp"

namespace tarn {
namespace {

class TiffDecoder {
 public:
  explicit TiffDecoder(std::string_view bytes) : bytes_(bytes) {
    const std::unique_ptr<TIFFOpenOptions, void (*)(TIFFOpenOptions*)> options(TIFFOpenOptionsAlloc(),
                                                                               TIFFOpenOptionsFree);
    TIFFOpenOptionsSetMaxSingleMemAlloc(options.get(), most_block_bytes);
    TIFFOpenOptionsSetErrorHandlerExtR(options.get(), keep_message, &message_);
    TIFFOpenOptionsSetWarningHandlerExtR(options.get(), keep_message, nullptr);
    const auto write = [](thandle_t, void*, tmsize_t) -> tmsize_t { return 0; };
    const auto close = [](thandle_t) { return 0; };
    const auto size = [](thandle_t self) -> toff_t { return static_cast<TiffDecoder*>(self)->bytes_.size(); };
    tiff_.reset(TIFFClientOpenExt("TIFF", "rm", this, read, write, seek, close, size, nullptr, nullptr, options.get()));
    check(tiff_ != nullptr);
  }

  StoredImage decode(PaletteUse palette) {
    const auto bits = field<uint16_t>(TIFFTAG_BITSPERSAMPLE);
    const auto channels = field<uint16_t>(TIFFTAG_SAMPLESPERPIXEL);
    const auto colors = field<uint16_t>(TIFFTAG_PHOTOMETRIC);
    const auto format = field<uint16_t>(TIFFTAG_SAMPLEFORMAT);
    if (bits > 16 || (format != SAMPLEFORMAT_UINT && format != SAMPLEFORMAT_VOID)) {
      fail("the TIFF file holds signed, floating-point or 32-bit values; save them as a .npy file");
    }
    const bool is_grey =
        colors == PHOTOMETRIC_MINISBLACK || (colors == PHOTOMETRIC_PALETTE && palette == PaletteUse::indices);
    if (channels < 1 || channels > (is_grey ? 2 : 4)) {
      fail("the TIFF file has {} channels, which are not grey or colour with alpha; save them as a .npy file",
           channels);
    }
    StoredImage image{field<uint32_t>(TIFFTAG_IMAGELENGTH), field<uint32_t>(TIFFTAG_IMAGEWIDTH), channels, bits};
    image.orientation = std::clamp<int>(field<uint16_t>(TIFFTAG_ORIENTATION), ORIENTATION_TOPLEFT, ORIENTATION_LEFTBOT);
    image.has_more_frames = TIFFLastDirectory(tiff_.get()) == 0;
    if ((is_grey || colors == PHOTOMETRIC_RGB) && (bits == 8 || bits == 16)) {
      read_stored_values(image);
    } else {
      read_as_rgba(image);
    }
    return image;
  }

 private:
  static constexpr tmsize_t most_block_bytes = tmsize_t{1} << 30;

  /// 0 if the file lacks it and it has no default.
  template <class Value>
  Value field(uint32_t tag) const {
    Value value = 0;
    TIFFGetFieldDefaulted(tiff_.get(), tag, &value);
    return value;
  }

  void check(bool succeeded) const {
    if (!succeeded) fail("the TIFF file is damaged or unsupported: {}", message_);
  }

  /// The image lies in blocks, which are tiles or strips of whole rows. A block has all channels, or one.
  void read_stored_values(StoredImage& image) {
    image.allocate();
    TIFF* const tiff = tiff_.get();
    const bool is_tiled = TIFFIsTiled(tiff) != 0;
    const int64_t block_width = is_tiled ? field<uint32_t>(TIFFTAG_TILEWIDTH) : image.width;
    const int64_t block_height = field<uint32_t>(is_tiled ? TIFFTAG_TILELENGTH : TIFFTAG_ROWSPERSTRIP);
    const tmsize_t block_bytes = is_tiled ? TIFFTileSize(tiff) : TIFFStripSize(tiff);
    check(block_width > 0 && block_height > 0 && block_bytes > 0 && block_bytes <= most_block_bytes);
    const int64_t planes = field<uint16_t>(TIFFTAG_PLANARCONFIG) == PLANARCONFIG_SEPARATE ? image.channels : 1;
    const int64_t pixel_bytes = image.channels * image.depth / 8;
    const int64_t stored_bytes = pixel_bytes / planes;
    std::vector<uint8_t> block(block_bytes);
    for (uint16_t plane = 0; plane < planes; ++plane) {
      for (int64_t top = 0; top < image.height; top += block_height) {
        for (int64_t left = 0; left < image.width; left += block_width) {
          const int64_t rows = std::min(block_height, image.height - top);
          const tmsize_t count =
              is_tiled ? TIFFReadTile(tiff, block.data(), left, top, 0, plane)
                       : TIFFReadEncodedStrip(tiff, TIFFComputeStrip(tiff, top, plane), block.data(), block_bytes);
          check(count >= rows * block_width * stored_bytes);
          for (int64_t y = 0; y < rows; ++y) {
            uint8_t* row = image.row_bytes(top + y) + left * pixel_bytes + plane * stored_bytes;
            for (int64_t x = 0; x < std::min(block_width, image.width - left); ++x) {
              std::memcpy(row + x * pixel_bytes, &block[(y * block_width + x) * stored_bytes], stored_bytes);
            }
          }
        }
      }
    }
  }

  void read_as_rgba(StoredImage& image) {
    image.channels = 4;
    image.depth = 8;
    image.allocate();
    std::vector<uint32_t> packed(image.height * image.width);
    // Asking for the file's own orientation leaves the rows as they are stored.
    check(TIFFReadRGBAImageOriented(tiff_.get(), image.width, image.height, packed.data(), image.orientation, 1) != 0);
    for (size_t i = 0; i < image.pixels.size(); ++i) image.pixels[i] = packed[i / 4] >> 8 * (i % 4) & UINT8_MAX;
  }

  static int keep_message(TIFF* /*tiff*/, void* message, const char* /*module*/, const char* format, va_list values) {
    std::array<char, 256> text{};
    std::vsnprintf(text.data(), text.size(), format, values);
    if (message != nullptr) *static_cast<std::string*>(message) = text.data();
    return 1;  // Handled, so that libtiff prints nothing.
  }

  static tmsize_t read(thandle_t handle, void* data, tmsize_t count) {
    TiffDecoder& self = *static_cast<TiffDecoder*>(handle);
    if (self.position_ >= self.bytes_.size()) return 0;
    const size_t copied = self.bytes_.copy(static_cast<char*>(data), count, self.position_);
    self.position_ += copied;
    return static_cast<tmsize_t>(copied);
  }

  static toff_t seek(thandle_t handle, toff_t offset, int origin) {
    TiffDecoder& self = *static_cast<TiffDecoder*>(handle);
    if (origin == SEEK_SET) self.position_ = 0;
    if (origin == SEEK_END) self.position_ = self.bytes_.size();
    self.position_ += offset;
    return self.position_;
  }

  std::string_view bytes_;
  toff_t position_ = 0;
  std::string message_ = "its blocks do not fit its size";
  std::unique_ptr<TIFF, void (*)(TIFF*)> tiff_{nullptr, TIFFClose};
};

}  // namespace

StoredImage decode_tiff(std::string_view bytes, PaletteUse palette) { return TiffDecoder(bytes).decode(palette); }

}  // namespace tarn
