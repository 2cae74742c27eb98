// From a decoded image to a model's input.

#include "framework/data/images/images.hpp"

#include <algorithm>
#include <cmath>

#include "autograd/ops/resample.hpp"
#include "backends/core/buffer.hpp"
#include "backends/support/files/files.hpp"
#include "layers/config/names.hpp"

namespace tarn {
namespace {

enum Fit { stretch, crop, pad };

int fit_of(const ImageOptions& options) { return choice_of("fit", options.fit, {"stretch", "crop", "pad"}); }

bool is_cubic(const ImageOptions& options) {
  return choice_of("interpolation", options.interpolation, {"antialias", "bicubic"}) == 1;
}

/// value(y, x, channel) for each element of a new image.
template <class Value>
Image drawn(int64_t height, int64_t width, int64_t channels, const Value& value) {
  Image result{height, width, channels, std::vector<uint8_t>(checked_bytes({{height, width, channels}, DType::uint8}))};
  uint8_t* next = result.pixels.data();
  for (int64_t y = 0; y < height; ++y) {
    for (int64_t x = 0; x < width; ++x) {
      for (int64_t c = 0; c < channels; ++c) *next++ = value(y, x, c);
    }
  }
  return result;
}

const uint8_t* pixel(const Image& image, int64_t y, int64_t x) {
  return &image.pixels[(y * image.width + x) * image.channels];
}

/// Grey is the luma of ITU-R 601. Alpha is dropped, as Keras drops it, unless it is asked for.
Image with_channels(const Image& from, int64_t channels) {
  Image result = drawn(from.height, from.width, channels, [&](int64_t y, int64_t x, int64_t c) -> uint8_t {
    const uint8_t* values = pixel(from, y, x);
    if (channels == 1) return (299 * values[0] + 587 * values[1] + 114 * values[2] + 500) / 1000;
    return c == 3 ? 255 : values[from.channels == 1 ? 0 : c];
  });
  result.orientation = from.orientation;
  return result;
}

/// EXIF's orientations 2 to 4 are flips, and 5 to 8 also swap the axes.
Image upright(const Image& from) {
  const int code = from.orientation;
  const bool swaps = code > 4;
  const bool flips_x = code == 2 || code == 3 || code == 7 || code == 8;
  const bool flips_y = code == 3 || code == 4 || code == 6 || code == 7;
  return drawn(swaps ? from.width : from.height, swaps ? from.height : from.width, from.channels,
               [&](int64_t y, int64_t x, int64_t c) {
                 if (swaps) std::swap(y, x);
                 return pixel(from, flips_y ? from.height - 1 - y : y, flips_x ? from.width - 1 - x : x)[c];
               });
}

/// The pixels that one output reads, and their weights.
struct Taps {
  int64_t first;
  std::vector<float> weights;
};

/// A triangle or a cubic that widens as the image shrinks, over the central `span` of `size` pixels. From 8 pixels to
/// 4, output 1 is centred at 3 and reaches 2 each way, so pixels 1 to 4 get the weights 1/8, 3/8, 3/8 and 1/8.
std::vector<Taps> taps_along(int64_t size, double span, int64_t outputs, bool is_bicubic) {
  const double scale = span / static_cast<double>(outputs);
  const double reach = std::max(scale, 1.0) * (is_bicubic ? 2 : 1);
  std::vector<Taps> all;
  for (int64_t i = 0; i < outputs; ++i) {
    const double centre = (static_cast<double>(size) - span) / 2 + (static_cast<double>(i) + 0.5) * scale;
    Taps& taps = all.emplace_back(Taps{std::max<int64_t>(0, std::llround(centre - reach)), {}});
    float total = 0;
    for (int64_t source = taps.first; source < std::min<int64_t>(size, std::llround(centre + reach)); ++source) {
      const double distance = std::abs(static_cast<double>(source) + 0.5 - centre);
      taps.weights.push_back(
          static_cast<float>(is_bicubic ? keys_cubic(2 * distance / reach) : std::max(0.0, 1 - distance / reach)));
      total += taps.weights.back();
    }
    for (float& weight : taps.weights) weight /= total;
  }
  return all;
}

Image resized(const Image& from, double height_span, double width_span, int64_t height, int64_t width,
              bool is_bicubic) {
  const std::vector<Taps> down = taps_along(from.height, height_span, height, is_bicubic);
  const std::vector<Taps> across = taps_along(from.width, width_span, width, is_bicubic);
  std::vector<float> row(from.width * from.channels);
  return drawn(height, width, from.channels, [&](int64_t y, int64_t x, int64_t c) {
    if (x == 0 && c == 0) {
      std::fill(row.begin(), row.end(), 0.0F);
      for (int64_t tap = 0; tap < std::ssize(down[y].weights); ++tap) {
        const uint8_t* source = pixel(from, down[y].first + tap, 0);
        const float weight = down[y].weights[tap];
        for (size_t i = 0; i < row.size(); ++i) row[i] += weight * static_cast<float>(source[i]);
      }
    }
    float total = 0;
    for (int64_t tap = 0; tap < std::ssize(across[x].weights); ++tap) {
      total += across[x].weights[tap] * row[(across[x].first + tap) * from.channels + c];
    }
    return static_cast<uint8_t>(std::clamp(std::lround(total), 0L, 255L));
  });
}

/// With torchvision's rounding of each size and offset.
Image resized_and_cropped(const Image& from, const ImageOptions& to) {
  const auto larger = [&](int64_t size) { return static_cast<int64_t>(static_cast<double>(size) / to.crop_share); };
  int64_t height = larger(to.height);
  int64_t width = larger(to.width);
  if (fit_of(to) == crop && from.height * width > from.width * height) {
    height = from.height * width / from.width;
  } else if (fit_of(to) == crop) {
    width = from.width * height / from.height;
  }
  const Image whole =
      resized(from, static_cast<double>(from.height), static_cast<double>(from.width), height, width, is_cubic(to));
  const auto offset = [](int64_t excess) { return std::lrint(static_cast<double>(excess) / 2); };
  const int64_t top = offset(height - to.height);
  const int64_t left = offset(width - to.width);
  return drawn(to.height, to.width, from.channels,
               [&](int64_t y, int64_t x, int64_t c) { return pixel(whole, top + y, left + x)[c]; });
}

Image fitted(const Image& from, const ImageOptions& to) {
  if (to.crop_share < 1 && fit_of(to) != pad) return resized_and_cropped(from, to);
  const auto height = static_cast<double>(from.height);
  const auto width = static_cast<double>(from.width);
  const double down = height / static_cast<double>(to.height);
  const double across = width / static_cast<double>(to.width);
  if (fit_of(to) == stretch) return resized(from, height, width, to.height, to.width, is_cubic(to));
  const double scale = fit_of(to) == crop ? std::min(down, across) : std::max(down, across);
  if (fit_of(to) == crop)
    return resized(from, height * scale / down, width * scale / across, to.height, to.width, is_cubic(to));
  const Image small = resized(from, height, width, std::max<int64_t>(1, std::llround(height / scale)),
                              std::max<int64_t>(1, std::llround(width / scale)), is_cubic(to));
  return drawn(to.height, to.width, from.channels, [&](int64_t y, int64_t x, int64_t c) {
    y -= (to.height - small.height) / 2;
    x -= (to.width - small.width) / 2;
    return y >= 0 && y < small.height && x >= 0 && x < small.width ? pixel(small, y, x)[c] : 0;
  });
}

}  // namespace

void check_image_options(const ImageOptions& options) {
  constexpr double least_crop_share = 0.1;
  fit_of(options);
  is_cubic(options);
  if (!(options.crop_share >= least_crop_share && options.crop_share <= 1)) {
    fail("crop_share must be from {} to 1, got {}", least_crop_share, options.crop_share);
  }
  if (options.channels != 1 && options.channels != 3 && options.channels != 4) {
    fail("images have 1, 3 or 4 channels, but {} are asked for", options.channels);
  }
  if (options.height < 0 || options.width < 0 || (options.height == 0) != (options.width == 0)) {
    fail("an image's height and width must both be positive, or both 0, got {} and {}", options.height, options.width);
  }
  checked_bytes({{options.height, options.width, options.channels}, DType::float32});
}

Image read_image(const std::string& path, const ImageOptions& options) {
  return at_place(path, [&] {
    constexpr int64_t most_bytes = 1 << 30;
    const std::string bytes = read_start(path, most_bytes);
    const bool is_png = bytes.starts_with("\x89PNG");
    if (!is_png && !bytes.starts_with("\xFF\xD8")) {
      fail("{}", bytes.empty() ? "the file is empty" : "the file is neither a PNG nor a JPEG image");
    }
    Image image = is_png ? decode_png(bytes) : decode_jpeg(bytes);
    if (image.channels != options.channels) image = with_channels(image, options.channels);
    if (image.orientation != 1) image = upright(image);
    if (options.height > 0 &&
        (image.height != options.height || image.width != options.width || options.crop_share < 1)) {
      image = fitted(image, options);
    }
    if (options.data_format.channels_first()) {
      image.pixels = drawn(image.channels, image.height, image.width, [&](int64_t c, int64_t y, int64_t x) {
                       return pixel(image, y, x)[c];
                     }).pixels;
    }
    return image;
  });
}

void report_unreadable(const std::vector<std::string>& faults) {
  if (faults.empty()) return;
  if (faults.size() == 1) fail("{}", faults[0]);
  std::string lines;
  for (const std::string& fault : faults) lines += "\n  " + fault;
  fail("{} images cannot be read:{}", faults.size(), lines);
}

Shape shape_of(const Image& image, const DataFormat& format) {
  return format.channels_first() ? Shape{image.channels, image.height, image.width}
                                 : Shape{image.height, image.width, image.channels};
}

Tensor load_image(const std::string& path, const ImageOptions& options) {
  check_image_options(options);
  const Image image = read_image(path, options);
  return {shape_of(image, options.data_format), image.pixels};
}

}  // namespace tarn
