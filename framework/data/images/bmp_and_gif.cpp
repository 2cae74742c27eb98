#include <stb/stb_image.h>

#include <algorithm>
#include <map>
#include <memory>

#include "backends/support/fail.hpp"
#include "framework/data/images/decode.hpp"

namespace tarn {
namespace {

/// stb takes the bytes past a file's end for zeros, so the end is watched here.
struct StbSource {
  std::string_view rest;
  bool is_cut_off = false;

  static int read(void* self, char* data, int count) {
    StbSource& source = *static_cast<StbSource*>(self);
    if (source.rest.empty()) source.is_cut_off = true;
    const size_t copied = source.rest.copy(data, count);
    source.rest.remove_prefix(copied);
    return static_cast<int>(copied);
  }
  static void skip(void* self, int count) {
    std::string_view& rest = static_cast<StbSource*>(self)->rest;
    rest.remove_prefix(std::min<size_t>(count, rest.size()));
  }
  static int is_at_end(void* self) { return static_cast<StbSource*>(self)->rest.empty() ? 1 : 0; }
};

uint32_t packed_color(uint32_t red, uint32_t green, uint32_t blue) { return red << 16 | green << 8 | blue; }

/// The first index of each colour in a BMP file's palette, or in a GIF file's global one.
std::map<uint32_t, uint8_t> palette_indices(std::string_view bytes) {
  const auto number = [&](size_t place, size_t count = 1) {
    return static_cast<uint32_t>(little_endian_at(bytes, place, count));
  };
  std::map<uint32_t, uint8_t> indices;
  if (bytes.starts_with("GIF")) {
    constexpr size_t flags_place = 10;
    constexpr size_t palette_place = 13;
    const uint32_t flags = number(flags_place);
    const size_t count = (flags & 0x80) != 0 ? size_t{2} << (flags & 7) : 0;
    for (size_t i = 0, at = palette_place; i < count; ++i, at += 3) {
      indices.emplace(packed_color(number(at), number(at + 1), number(at + 2)), i);
    }
    return indices;
  }
  // The palette lies between the second header and the pixels, as blue, green, red and a spare byte.
  constexpr size_t pixels_offset_place = 10;
  constexpr size_t second_header_place = 14;
  constexpr size_t bits_place = 28;
  if (number(bits_place, 2) > 8) return {};
  const size_t end = number(pixels_offset_place, 4);
  size_t at = second_header_place + number(second_header_place, 4);
  for (size_t i = 0; i <= UINT8_MAX && at + 4 <= end; ++i, at += 4) indices.emplace(number(at, 3), i);
  return indices;
}

/// stb gives only colours. A palette of greys is how both formats store a grey image, which stays as it is.
void colors_to_indices(std::string_view bytes, StoredImage& image) {
  const std::map<uint32_t, uint8_t> indices = palette_indices(bytes);
  const auto is_grey = [](const auto& entry) { return entry.first == (entry.first & 0xFF) * packed_color(1, 1, 1); };
  if (std::ranges::all_of(indices, is_grey)) return;
  std::vector<uint8_t> found;
  for (size_t i = 0; i < image.pixels.size(); i += image.channels) {
    const auto entry = indices.find(packed_color(image.pixels[i], image.pixels[i + 1], image.pixels[i + 2]));
    if (entry == indices.end()) return;
    found.push_back(entry->second);
  }
  image.pixels = std::move(found);
  image.channels = 1;
}

}  // namespace

StoredImage decode_bmp_or_gif(std::string_view bytes, PaletteUse palette) {
  const bool is_gif = bytes.starts_with("GIF");
  const char* format = is_gif ? "GIF" : "BMP";
  int width = 0;
  int height = 0;
  int channels = 0;
  const auto* data = reinterpret_cast<const stbi_uc*>(bytes.data());
  if (stbi_info_from_memory(data, static_cast<int>(bytes.size()), &width, &height, &channels) == 0) {
    fail("the {} file's header is damaged{}", format,
         is_gif ? "" : ", or the file is compressed, which tarn does not read");
  }
  // A BMP file whose rows run from the top has a negative height.
  StoredImage image{std::abs(int64_t{height}), width, std::max(channels, 3)};
  image.check_fits(bytes.size());
  image.allocate();
  StbSource source{bytes};
  const stbi_io_callbacks callbacks{StbSource::read, StbSource::skip, StbSource::is_at_end};
  const std::unique_ptr<stbi_uc, void (*)(void*)> pixels(
      stbi_load_from_callbacks(&callbacks, &source, &width, &height, &channels, static_cast<int>(image.channels)),
      stbi_image_free);
  if (source.is_cut_off) fail("the {} file is cut off", format);
  if (!pixels || height != image.height || width != image.width) fail("the {} file is damaged", format);
  std::copy_n(pixels.get(), image.pixels.size(), image.pixels.begin());
  // This extension tells how often an animation repeats.
  image.has_more_frames = is_gif && bytes.find("NETSCAPE2.0") != std::string_view::npos;
  if (palette == PaletteUse::indices) colors_to_indices(bytes, image);
  return image;
}

}  // namespace tarn
