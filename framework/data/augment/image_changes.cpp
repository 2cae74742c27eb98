#include "framework/data/augment/image_changes.hpp"

#include <algorithm>
#include <numbers>
#include <numeric>

namespace tarn {
namespace {

/// For the places from -margin up to size + margin, the offset of the pixel that mirroring puts there: d c b a | a b c
/// d.
void mirrored_offsets(int64_t size, int64_t margin, int64_t step, std::vector<int64_t>& offsets) {
  offsets.resize(size + 2 * margin);
  for (int64_t i = 0; i < std::ssize(offsets); ++i) {
    int64_t place = i - margin;
    while (place < 0 || place >= size) place = place < 0 ? -1 - place : 2 * size - 1 - place;
    offsets[i] = place * step;
  }
}

/// One coordinate of the source of pixel (y, x), as start + x * across + y * down, in pixels and in fixed point. It
/// counts from the start of a margin, and so is never negative.
struct SourceAxis {
  static constexpr int fraction_bits = 24;
  static constexpr int64_t one = int64_t{1} << fraction_bits;

  int64_t margin;
  int64_t across;
  int64_t down;
  int64_t start;

  SourceAxis(double by_x, double by_y, double shift, int64_t size, const ImageLayout& layout) {
    const auto length = static_cast<double>(size);
    const auto width = static_cast<double>(layout.width);
    const auto height = static_cast<double>(layout.height);
    const double reach = (std::abs(by_x) + std::abs(by_y)) / 2 + std::abs(shift);
    margin = std::max<int64_t>(0, std::llround((reach - 0.5) * length)) + 3;
    across = std::llround(by_x * length / width * one);
    down = std::llround(by_y * length / height * one);
    const double first = by_x * (0.5 / width - 0.5) + by_y * (0.5 / height - 0.5) + shift;
    start = std::llround(((first + 0.5) * length - 0.5 + static_cast<double>(margin)) * one);
  }

  bool hits_whole_pixels() const { return across % one == 0 && down % one == 0 && start % one == 0; }
  static float fraction(int64_t place) { return static_cast<float>(place & (one - 1)) * (1.0F / one); }
};

float mean_of(const ImageLayout& layout, const float* image) {
  return static_cast<float>(std::accumulate(image, image + layout.size(), 0.0) / static_cast<double>(layout.size()));
}

}  // namespace

ImageLayout::ImageLayout(const Shape& sample, bool has_channels_first) {
  const bool is_planar = has_channels_first && sample.rank() == 3;
  height = sample[is_planar ? 1 : 0];
  width = sample[is_planar ? 2 : 1];
  channels = sample.size() / (height * width);
  pixel_step = is_planar ? 1 : channels;
  row_step = width * pixel_step;
  channel_step = is_planar ? height * width : 1;
}

Warp Warp::drawn(const AugmentOptions& options, const ImageLayout& image, SampleRandom& random) {
  const auto width = static_cast<double>(image.width);
  const auto height = static_cast<double>(image.height);
  const double mirror = options.flip && random.uniform() < 0.5 ? -1 : 1;
  const double angle = random.within(options.rotate) * std::numbers::pi / 180;
  const double zoom = 1 + random.within(options.zoom);
  const double kept_width = 1 - options.crop * random.uniform();
  const double kept_height = 1 - options.crop * random.uniform();
  const auto shift = [&](double kept, double size) {
    const double of_crop = random.within((1 - kept) / 2);
    return of_crop + std::round(random.within(options.translate) * size) / size;
  };
  const double across = mirror * zoom * kept_width;
  const double down = zoom * kept_height;
  // The turn is one of pixels, which are square, whereas shares of the two sides need not be.
  return {.x_by_x = across * std::cos(angle),
          .x_by_y = -down * std::sin(angle) * height / width,
          .x_shift = shift(kept_width, width),
          .y_by_x = across * std::sin(angle) * width / height,
          .y_by_y = down * std::cos(angle),
          .y_shift = shift(kept_height, height)};
}

void Warp::apply(const ImageLayout& layout, bool interpolates, const float* from, float* to) const {
  constexpr int bits = SourceAxis::fraction_bits;
  const SourceAxis x_axis(x_by_x, x_by_y, x_shift, layout.width, layout);
  const SourceAxis y_axis(y_by_x, y_by_y, y_shift, layout.height, layout);
  thread_local std::vector<int64_t> column_table;
  thread_local std::vector<int64_t> row_table;
  mirrored_offsets(layout.width, x_axis.margin, layout.pixel_step, column_table);
  mirrored_offsets(layout.height, y_axis.margin, layout.row_step, row_table);
  const int64_t* const columns = column_table.data();
  const int64_t* const rows = row_table.data();
  const bool takes_nearest = !interpolates || (x_axis.hits_whole_pixels() && y_axis.hits_whole_pixels());
  const int64_t rounding = takes_nearest ? SourceAxis::one / 2 : 0;
  for (int64_t y = 0; y < layout.height; ++y) {
    for (int64_t c = 0; c < layout.channels; ++c) {
      const float* plane = from + c * layout.channel_step;
      float* next = to + y * layout.row_step + c * layout.channel_step;
      int64_t source_x = x_axis.start + y * x_axis.down + rounding;
      int64_t source_y = y_axis.start + y * y_axis.down + rounding;
      for (int64_t x = 0; x < layout.width; ++x) {
        const int64_t left = columns[source_x >> bits];
        const float* above = plane + rows[source_y >> bits];
        float value = above[left];
        if (!takes_nearest) {
          const int64_t right = columns[(source_x >> bits) + 1];
          const float* below = plane + rows[(source_y >> bits) + 1];
          const float share = SourceAxis::fraction(source_x);
          const float upper = value + share * (above[right] - value);
          const float lower = below[left] + share * (below[right] - below[left]);
          value = upper + SourceAxis::fraction(source_y) * (lower - upper);
        }
        *next = value;
        next += layout.pixel_step;
        source_x += x_axis.across;
        source_y += y_axis.across;
      }
    }
  }
}

Patch Patch::drawn(double area, double stretch, SampleRandom& random) {
  const double width = std::min(1.0, std::sqrt(area * stretch));
  const double height = std::min(1.0, std::sqrt(area / stretch));
  const double left = (1 - width) * random.uniform();
  const double top = (1 - height) * random.uniform();
  return {left, top, left + width, top + height};
}

double Patch::paint(const ImageLayout& layout, float* to, const std::function<float(int64_t)>& value) const {
  const auto place = [](double share, int64_t size) {
    return std::min<int64_t>(size, std::llround(share * static_cast<double>(size)));
  };
  const int64_t end_x = place(right, layout.width);
  const int64_t end_y = place(bottom, layout.height);
  int64_t count = 0;
  for (int64_t y = place(top, layout.height); y < end_y; ++y) {
    for (int64_t x = place(left, layout.width); x < end_x; ++x) {
      ++count;
      for (int64_t c = 0; c < layout.channels; ++c) {
        const int64_t i = y * layout.row_step + x * layout.pixel_step + c * layout.channel_step;
        to[i] = value(i);
      }
    }
  }
  return static_cast<double>(count) / static_cast<double>(layout.height * layout.width);
}

void change_color(const ImageLayout& layout, double strength, bool has_bytes, SampleRandom& random, float* image) {
  const auto brightness = static_cast<float>(1 + random.within(strength));
  const auto contrast = static_cast<float>(1 + random.within(strength));
  const auto saturation = static_cast<float>(1 + random.within(strength));
  const float mean = mean_of(layout, image);
  const bool has_color = layout.channels == 3 || layout.channels == 4;
  const int64_t channels = has_color ? 3 : layout.channels;  // Alpha stays.
  const int64_t step = layout.channel_step;
  for (int64_t i = 0; i < layout.height * layout.width; ++i) {
    float* pixel = image + i * layout.pixel_step;
    const float luma = has_color ? 0.299F * pixel[0] + 0.587F * pixel[step] + 0.114F * pixel[2 * step] : 0;
    for (int64_t c = 0; c < channels; ++c) {
      const float saturated = has_color ? luma + saturation * (pixel[c * step] - luma) : pixel[c * step];
      const float value = brightness * (mean + contrast * (saturated - mean));
      pixel[c * step] = has_bytes ? std::clamp<float>(value, 0, UINT8_MAX) : value;
    }
  }
}

void erase_patch(const ImageLayout& layout, SampleRandom& random, float* image) {
  constexpr double least_area = 0.02;
  constexpr double most_area = 0.25;
  constexpr double most_stretch = 3;
  const double area = std::lerp(least_area, most_area, random.uniform());
  const double stretch = std::pow(most_stretch, random.within(1));
  const float mean = mean_of(layout, image);
  Patch::drawn(area, stretch, random).paint(layout, image, [mean](int64_t /*place*/) { return mean; });
}

}  // namespace tarn
