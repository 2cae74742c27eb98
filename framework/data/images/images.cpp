#include "framework/data/images/images.hpp"

#include <tarn/tasks.hpp>

#include <array>

#include "backends/support/fail.hpp"
#include "backends/support/files/files.hpp"
#include "framework/data/images/decode.hpp"
#include "framework/data/images/luma.hpp"
#include "framework/data/images/resize.hpp"

namespace tarn {
namespace {

StoredImage read_stored_image(const std::string& path, PaletteUse palette) {
  constexpr int64_t most_bytes = 1 << 30;
  return decode_image(read_start(path, most_bytes), palette);
}

/// Grey is the luma of ITU-R 601. Alpha is dropped, as Keras drops it, unless it is asked for.
template <class Value>
Raster<Value> with_channels(const Raster<Value>& from, int64_t channels) {
  const bool is_grey = from.channels < 3;
  const bool has_alpha = from.channels % 2 == 0;
  return Raster<Value>::drawn(from.height, from.width, channels, [&](int64_t y, int64_t x, int64_t c) -> Value {
    const Value* values = from.at(y, x);
    if (c == 3) return has_alpha ? values[from.channels - 1] : std::numeric_limits<Value>::max();
    if (is_grey) return values[0];
    return channels == 1 ? luma_of(values[0], values[1], values[2]) : values[c];
  });
}

/// EXIF's orientations 2 to 4 are flips, and 5 to 8 also swap the axes.
template <class Value>
Raster<Value> upright(Raster<Value> from, int code) {
  if (code == 1) return from;
  const bool swaps = code > 4;
  const bool flips_x = code == 2 || code == 3 || code == 7 || code == 8;
  const bool flips_y = code == 3 || code == 4 || code == 6 || code == 7;
  return Raster<Value>::drawn(swaps ? from.width : from.height, swaps ? from.height : from.width, from.channels,
                              [&](int64_t y, int64_t x, int64_t c) {
                                if (swaps) std::swap(y, x);
                                return from.at(flips_y ? from.height - 1 - y : y, flips_x ? from.width - 1 - x : x)[c];
                              });
}

template <class Value>
Raster<Value> in_wanted_size(Raster<Value> image, const ImageOptions& options, Value background) {
  const bool has_size = image.height == options.height && image.width == options.width && options.crop_share == 1;
  return options.height == 0 || has_size ? std::move(image) : fitted_raster(image, options, background);
}

template <class Value>
LoadedImage prepared_image(const StoredImage& stored, std::vector<Value> pixels, const ImageOptions& options) {
  Raster<Value> image{stored.height, stored.width, stored.channels, std::move(pixels)};
  if (image.channels != options.channels) image = with_channels(image, options.channels);
  image = upright(std::move(image), stored.orientation);
  LoadedImage loaded{{}, image.height, image.width, stored.depth, stored.has_more_frames};
  image = in_wanted_size(std::move(image), options, Value{});
  if (options.data_format.channels_first()) {
    image = Raster<Value>::drawn(image.channels, image.height, image.width,
                                 [&](int64_t c, int64_t y, int64_t x) { return image.at(y, x)[c]; });
  }
  const Shape shape{image.height, image.width, image.channels};
  if constexpr (std::is_same_v<Value, uint8_t>) {
    if (options.depth == 8) loaded.values = Tensor(shape, image.pixels, Device::host());
  }
  if (options.depth > 8)
    loaded.values = Tensor(shape, std::vector<float>(image.pixels.begin(), image.pixels.end()), Device::host());
  return loaded;
}

std::vector<uint8_t> reduced_to_8_bits(const std::vector<uint16_t>& deep) {
  constexpr int ratio = UINT16_MAX / UINT8_MAX;
  std::vector<uint8_t> values(deep.size());
  for (size_t i = 0; i < deep.size(); ++i) values[i] = (deep[i] + ratio / 2) / ratio;
  return values;
}

/// A grey mask may be stored with three equal channels. 16-bit white is white.
Raster<uint8_t> labels_in(const StoredImage& stored) {
  const auto value_at = [&](int64_t place) -> int {
    return stored.depth == 8 ? stored.pixels[place] : stored.deep_pixels[place];
  };
  return Raster<uint8_t>::drawn(stored.height, stored.width, 1, [&](int64_t y, int64_t x, int64_t /*channel*/) {
    const int64_t place = (y * stored.width + x) * stored.channels;
    const int label = value_at(place);
    if (stored.channels >= 3 && (value_at(place + 1) != label || value_at(place + 2) != label)) {
      fail("the mask has the colour ({}, {}, {}); expected class numbers, as a palette's indices or as grey levels",
           label, value_at(place + 1), value_at(place + 2));
    }
    if (label > UINT8_MAX && label != UINT16_MAX) fail("the mask holds {}; expected class numbers up to 255", label);
    return std::min(label, UINT8_MAX);
  });
}

}  // namespace

void check_image_options(const ImageOptions& options) {
  check_resizing(options);
  if (options.channels != 1 && options.channels != 3 && options.channels != 4) {
    fail("images have 1, 3 or 4 channels, but {} are asked for", options.channels);
  }
  if (options.height < 0 || options.width < 0 || (options.height == 0) != (options.width == 0)) {
    fail("an image's height and width must both be positive, or both 0, got {} and {}", options.height, options.width);
  }
  if (options.depth != 8 && options.depth != 16) fail("an image's depth must be 8 or 16, got {}", options.depth);
  checked_bytes({{options.height, options.width, options.channels}, DType::float32});
}

LoadedImage read_image(const std::string& path, const ImageOptions& options) {
  return in_context(path, [&] {
    StoredImage stored = read_stored_image(path, PaletteUse::colors);
    if (stored.depth == 8) return prepared_image(stored, std::exchange(stored.pixels, {}), options);
    if (options.depth == 8) return prepared_image(stored, reduced_to_8_bits(stored.deep_pixels), options);
    return prepared_image(stored, std::exchange(stored.deep_pixels, {}), options);
  });
}

LoadedMask read_mask(const std::string& path, const ImageOptions& options, uint8_t background) {
  return in_context(path, [&] {
    const StoredImage stored = read_stored_image(path, PaletteUse::indices);
    Raster<uint8_t> mask = upright(labels_in(stored), stored.orientation);
    LoadedMask loaded{{{}, mask.height, mask.width, stored.depth, stored.has_more_frames}};
    std::array<bool, UINT8_MAX + 1> is_present{};
    for (const uint8_t label : mask.pixels) is_present[label] = true;
    for (int label = 0; label <= UINT8_MAX; ++label) {
      if (is_present[label]) loaded.labels.push_back(label);
    }
    ImageOptions by_nearest = options;
    by_nearest.interpolation = "nearest";
    mask = in_wanted_size(std::move(mask), by_nearest, background);
    loaded.values = Tensor({mask.height, mask.width}, mask.pixels, Device::host());
    return loaded;
  });
}

Tensor load_image(const std::string& path, const ImageOptions& options) {
  check_image_options(options);
  return read_image(path, options).values.to(Device());
}

Tensor load_mask(const std::string& path) { return read_mask(path, {}, 0).values.to(Device()); }

}  // namespace tarn
