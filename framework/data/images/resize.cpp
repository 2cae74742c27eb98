#include "framework/data/images/resize.hpp"

#include <algorithm>
#include <cmath>

#include "autograd/ops/resample.hpp"
#include "layers/config/names.hpp"

namespace tarn {
namespace {

enum class ImageFit { stretch, crop, pad };
enum class Filter { antialias, bicubic, bilinear, nearest };

ImageFit fit_of(const ImageOptions& options) {
  return static_cast<ImageFit>(choice_of("fit", options.fit, {"stretch", "crop", "pad"}));
}

Filter filter_of(const ImageOptions& options) {
  return static_cast<Filter>(
      choice_of("interpolation", options.interpolation, {"antialias", "bicubic", "bilinear", "nearest"}));
}

/// One axis of a resizing: the central `span` of `size` pixels becomes `outputs` pixels.
struct Span {
  int64_t size;
  double span;
  int64_t outputs;

  static Span whole(int64_t size, int64_t outputs) { return {size, static_cast<double>(size), outputs}; }
  double scale() const { return span / static_cast<double>(outputs); }
  double start() const { return (static_cast<double>(size) - span) / 2; }
};

/// The pixels that one output reads, and their weights.
struct PixelTaps {
  int64_t first;
  std::vector<double> weights;
};

/// Pillow adds the scale up pixel by pixel, and its rounding errors decide ties.
std::vector<PixelTaps> nearest_taps(const Span& axis) {
  std::vector<PixelTaps> all;
  double centre = axis.start() + axis.scale() / 2;
  for (int64_t i = 0; i < axis.outputs; ++i) {
    all.push_back({std::clamp<int64_t>(static_cast<int64_t>(centre), 0, axis.size - 1), {1}});
    centre += axis.scale();
  }
  return all;
}

/// A triangle or a cubic, which but for `bilinear` widens as the image shrinks. From 8 pixels to 4, output 1 is centred
/// at 3 and the triangle reaches 2 each way, so pixels 1 to 4 get the weights 1/8, 3/8, 3/8 and 1/8.
std::vector<PixelTaps> taps_along(const Span& axis, Filter filter) {
  if (filter == Filter::nearest) return nearest_taps(axis);
  const double widening = filter == Filter::bilinear ? 1 : std::max(axis.scale(), 1.0);
  const double reach = widening * (filter == Filter::bicubic ? 2 : 1);
  std::vector<PixelTaps> all;
  for (int64_t i = 0; i < axis.outputs; ++i) {
    const double centre = axis.start() + (static_cast<double>(i) + 0.5) * axis.scale();
    PixelTaps& taps = all.emplace_back(PixelTaps{std::max<int64_t>(0, std::llround(centre - reach)), {}});
    double total = 0;
    for (int64_t source = taps.first; source < std::min<int64_t>(axis.size, std::llround(centre + reach)); ++source) {
      const double distance = std::abs(static_cast<double>(source) + 0.5 - centre) / widening;
      taps.weights.push_back(filter == Filter::bicubic ? keys_cubic(distance) : std::max(0.0, 1 - distance));
      total += taps.weights.back();
    }
    for (double& weight : taps.weights) weight /= total;
  }
  return all;
}

template <class Value>
Value rounded_pixel(double value) {
  return static_cast<Value>(std::clamp<double>(value + 0.5, 0, std::numeric_limits<Value>::max()));
}

/// Down first, since that pass reads whole rows, and with one rounding at the end.
template <class Value>
Raster<Value> filtered(const Raster<Value>& from, const std::vector<PixelTaps>& down,
                       const std::vector<PixelTaps>& across) {
  std::vector<float> row(from.width * from.channels);
  return Raster<Value>::drawn(std::ssize(down), std::ssize(across), from.channels,
                              [&](int64_t y, int64_t x, int64_t c) {
                                if (x == 0 && c == 0) {
                                  std::fill(row.begin(), row.end(), 0.0F);
                                  for (int64_t tap = 0; tap < std::ssize(down[y].weights); ++tap) {
                                    const Value* source = from.at(down[y].first + tap, 0);
                                    const auto weight = static_cast<float>(down[y].weights[tap]);
                                    for (size_t i = 0; i < row.size(); ++i)
                                      row[i] += weight * static_cast<float>(source[i]);
                                  }
                                }
                                double total = 0;
                                for (int64_t tap = 0; tap < std::ssize(across[x].weights); ++tap) {
                                  total += across[x].weights[tap] * row[(across[x].first + tap) * from.channels + c];
                                }
                                return rounded_pixel<Value>(total);
                              });
}

template <class Value>
Raster<Value> resized(const Raster<Value>& from, const Span& down, const Span& across, Filter filter) {
  if (filter != Filter::bicubic) return filtered(from, taps_along(down, filter), taps_along(across, filter));
  // Pillow goes across first, and rounds and clips in between. A cubic overshoots, so that shows.
  const Raster<Value> narrow =
      filtered(from, nearest_taps(Span::whole(from.height, from.height)), taps_along(across, filter));
  return filtered(narrow, taps_along(down, filter), nearest_taps(Span::whole(narrow.width, narrow.width)));
}

template <class Value>
Raster<Value> stretched(const Raster<Value>& from, int64_t height, int64_t width, Filter filter) {
  return resized(from, Span::whole(from.height, height), Span::whole(from.width, width), filter);
}

/// The window of that size from (top, left), which may reach outside the image.
template <class Value>
Raster<Value> window_of(const Raster<Value>& from, int64_t top, int64_t left, int64_t height, int64_t width,
                        Value background) {
  return Raster<Value>::drawn(height, width, from.channels, [&](int64_t y, int64_t x, int64_t c) {
    y += top;
    x += left;
    return y >= 0 && y < from.height && x >= 0 && x < from.width ? from.at(y, x)[c] : background;
  });
}

template <class Value>
Raster<Value> centered(const Raster<Value>& from, int64_t height, int64_t width, Value background) {
  return window_of(from, (from.height - height) / 2, (from.width - width) / 2, height, width, background);
}

/// With torchvision's rounding of each size and offset.
template <class Value>
Raster<Value> resized_and_cropped(const Raster<Value>& from, const ImageOptions& to) {
  const auto larger = [&](int64_t size) { return static_cast<int64_t>(static_cast<double>(size) / to.crop_share); };
  int64_t height = larger(to.height);
  int64_t width = larger(to.width);
  if (fit_of(to) == ImageFit::crop && from.height * width > from.width * height) {
    height = from.height * width / from.width;
  } else if (fit_of(to) == ImageFit::crop) {
    width = from.width * height / from.height;
  }
  const auto offset = [](int64_t excess) { return std::lrint(static_cast<double>(excess) / 2); };
  return window_of(stretched(from, height, width, filter_of(to)), offset(height - to.height), offset(width - to.width),
                   to.height, to.width, Value{});
}

/// How many of an image's pixels go to one of the model's, if both axes are scaled alike.
double common_scale(int64_t height, int64_t width, const ImageOptions& to) {
  const double down = static_cast<double>(height) / static_cast<double>(to.height);
  const double across = static_cast<double>(width) / static_cast<double>(to.width);
  return fit_of(to) == ImageFit::crop ? std::min(down, across) : std::max(down, across);
}

int64_t scaled_size(int64_t size, double factor) {
  return std::max<int64_t>(1, std::llround(static_cast<double>(size) * factor));
}

}  // namespace

void check_resizing(const ImageOptions& options) {
  constexpr double least_crop_share = 0.1;
  fit_of(options);
  filter_of(options);
  if (!(options.crop_share >= least_crop_share && options.crop_share <= 1)) {
    fail("crop_share must be from {} to 1, got {}", least_crop_share, options.crop_share);
  }
}

template <class Value>
Raster<Value> fitted_raster(const Raster<Value>& from, const ImageOptions& options, Value background) {
  const ImageFit fit = fit_of(options);
  const Filter filter = filter_of(options);
  if (options.crop_share < 1 && fit != ImageFit::pad) return resized_and_cropped(from, options);
  if (fit == ImageFit::stretch) return stretched(from, options.height, options.width, filter);
  const double scale = common_scale(from.height, from.width, options);
  if (fit == ImageFit::crop) {
    return resized(from, {from.height, scale * static_cast<double>(options.height), options.height},
                   {from.width, scale * static_cast<double>(options.width), options.width}, filter);
  }
  const Raster<Value> small =
      stretched(from, scaled_size(from.height, 1 / scale), scaled_size(from.width, 1 / scale), filter);
  return centered(small, options.height, options.width, background);
}

template Raster<uint8_t> fitted_raster(const Raster<uint8_t>&, const ImageOptions&, uint8_t);
template Raster<uint16_t> fitted_raster(const Raster<uint16_t>&, const ImageOptions&, uint16_t);

Raster<uint8_t> unfitted_raster(const Raster<uint8_t>& from, const ImageOptions& options, int64_t height,
                                int64_t width) {
  ImageOptions of_output = options;
  of_output.height = from.height;
  of_output.width = from.width;
  const Filter filter = filter_of(options);
  const double scale = common_scale(height, width, of_output);
  if (fit_of(options) == ImageFit::pad) {
    return stretched(centered<uint8_t>(from, scaled_size(height, 1 / scale), scaled_size(width, 1 / scale), 0), height,
                     width, filter);
  }
  const bool is_cropped = fit_of(options) == ImageFit::crop;
  const int64_t seen_height = scaled_size(is_cropped ? scaled_size(from.height, scale) : height, options.crop_share);
  const int64_t seen_width = scaled_size(is_cropped ? scaled_size(from.width, scale) : width, options.crop_share);
  return centered<uint8_t>(stretched(from, seen_height, seen_width, filter), height, width, 0);
}

}  // namespace tarn
