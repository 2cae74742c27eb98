#include "framework/data/images/decode.hpp"

#include "backends/support/fail.hpp"
#include "backends/support/files/files.hpp"

namespace tarn {

void StoredImage::check_fits(size_t file_bytes) const {
  constexpr int64_t most_pixels_per_byte = 8 * best_deflate_ratio;  // A pixel may be one bit.
  if (height * width / most_pixels_per_byte > static_cast<int64_t>(file_bytes)) {
    fail("the file claims {} by {} pixels, which {} bytes cannot hold", width, height, file_bytes);
  }
}

void StoredImage::allocate() {
  constexpr int64_t most_pixels = int64_t{1} << 27;
  if (height < 1 || width < 1) fail("the image has {} by {} pixels", width, height);
  if (height > most_pixels / width) {
    fail("the image has {} by {} pixels; the limit is {} in all", width, height, most_pixels);
  }
  if (depth == 8) {
    pixels.resize(height * width * channels);
  } else {
    deep_pixels.resize(height * width * channels);
  }
}

uint8_t* StoredImage::row_bytes(int64_t row) {
  const int64_t first = row * width * channels;
  return depth == 8 ? &pixels[first] : reinterpret_cast<uint8_t*>(&deep_pixels[first]);
}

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

StoredImage decode_image(std::string_view bytes, PaletteUse palette) {
  using namespace std::string_view_literals;
  if (bytes.empty()) fail("the file is empty");
  if (bytes.starts_with("\x89PNG")) return decode_png(bytes, palette);
  if (bytes.starts_with("\xFF\xD8")) return decode_jpeg(bytes);
  if (bytes.starts_with("BM") || bytes.starts_with("GIF8")) return decode_bmp_or_gif(bytes, palette);
  if (bytes.starts_with("RIFF") && bytes.find("WEBP") == 8) return decode_webp(bytes);
  for (const std::string_view signature : {"II*\0"sv, "MM\0*"sv, "II+\0"sv, "MM\0+"sv}) {
    if (bytes.starts_with(signature)) return decode_tiff(bytes, palette);
  }
  if (bytes.size() > 2 && bytes[0] == 'P' && bytes[1] >= '1' && bytes[1] <= '6') return decode_pnm(bytes);
  fail("the file is no PNG, JPEG, BMP, GIF, TIFF, WebP or PNM image");
}

}  // namespace tarn
