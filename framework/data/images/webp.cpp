#include <webp/decode.h>

#include "backends/support/fail.hpp"
#include "framework/data/images/decode.hpp"

namespace tarn {

StoredImage decode_webp(std::string_view bytes) {
  const auto* data = reinterpret_cast<const uint8_t*>(bytes.data());
  WebPBitstreamFeatures features{};
  if (WebPGetFeatures(data, bytes.size(), &features) != VP8_STATUS_OK) fail("the WebP file's header is damaged");
  if (features.has_animation != 0) fail("the WebP file is an animation; save one of its frames");
  const bool has_alpha = features.has_alpha != 0;
  StoredImage image{features.height, features.width, has_alpha ? 4 : 3};
  image.allocate();
  const auto decode = has_alpha ? WebPDecodeRGBAInto : WebPDecodeRGBInto;
  const auto pitch = static_cast<int>(image.width * image.channels);
  if (decode(data, bytes.size(), image.pixels.data(), image.pixels.size(), pitch) == nullptr) {
    fail("the WebP file is damaged or cut off");
  }
  // The file is a list of chunks, each with a name, a length and an even number of bytes.
  constexpr size_t first_chunk = 12;
  constexpr size_t chunk_header = 8;
  for (size_t place = first_chunk; place + chunk_header <= bytes.size();) {
    const size_t length = little_endian_at(bytes, place + 4, 4);
    if (bytes.substr(place, 4) == "EXIF") {
      const std::string_view exif = bytes.substr(place + chunk_header, length);
      image.orientation = exif_orientation(exif.starts_with(exif_marker) ? exif.substr(exif_marker.size()) : exif);
    }
    place += chunk_header + length + length % 2;
  }
  return image;
}

}  // namespace tarn
