// Image files as they are stored. Each format's library is used in one file.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace tarn {

/// 1 to 4 channels, row after row: grey or RGB, and perhaps alpha.
struct StoredImage {
  int64_t height = 0;
  int64_t width = 0;
  int64_t channels = 0;
  int64_t depth = 8;  ///< The bits of a value, which says which of these two holds them.
  std::vector<uint8_t> pixels{};
  std::vector<uint16_t> deep_pixels{};
  int orientation = 1;  ///< EXIF's code for the turn that makes it upright.
  bool has_more_frames = false;

  /// Refuses a size past the limit before it allocates.
  void allocate();
  /// Refuses a size that so many bytes cannot hold, in a format that packs no better than deflate.
  void check_fits(size_t file_bytes) const;
  uint8_t* row_bytes(int64_t row);
};

/// What a pixel of an image with a palette is read as. With `indices`, values of fewer than 8 bits are not scaled.
enum class PaletteUse { colors, indices };

/// In any format, which the content tells.
StoredImage decode_image(std::string_view bytes, PaletteUse palette);

StoredImage decode_png(std::string_view bytes, PaletteUse palette);
StoredImage decode_jpeg(std::string_view bytes);
StoredImage decode_tiff(std::string_view bytes, PaletteUse palette);
StoredImage decode_webp(std::string_view bytes);
StoredImage decode_bmp_or_gif(std::string_view bytes, PaletteUse palette);
StoredImage decode_pnm(std::string_view bytes);

/// Some formats put this in front of EXIF's TIFF structure.
inline constexpr std::string_view exif_marker{"Exif\0\0", 6};

/// Bytes past the end count as 0.
inline size_t little_endian_at(std::string_view bytes, size_t place, size_t count) {
  size_t value = 0;
  for (size_t i = 0; i < count && place + i < bytes.size(); ++i)
    value |= size_t{static_cast<uint8_t>(bytes[place + i])} << 8 * i;
  return value;
}

/// From EXIF's TIFF structure; 1 if it has none.
int exif_orientation(std::string_view tiff);

}  // namespace tarn
