// Resizing along one axis, and reading an image at arbitrary positions. A gradient is gathered by the thread that owns
// its element, so it needs no atomics.

#include <cmath>

#include "backends/cuda/kernels/fold.hpp"
#include "backends/cuda/kernels/fused_kernels.hpp"

namespace tarn::cuda {
namespace {

/// The rows of a table of taps, from `first` up to `end`.
struct RowRange {
  int64_t first;
  int64_t end;
};

struct TapTable {
  const int64_t* sources;  ///< Both are (rows, taps).
  const float* weights;
  int64_t taps;
};

/// For each source, the first and the last row that reads it. Those of a resizing lie close together.
struct FindReaders {
  using Total = RowRange;
  TapTable table;
  RowRange* readers;

  TARN_HOST_DEVICE static RowRange none() { return {INT64_MAX, 0}; }
  TARN_HOST_DEVICE static RowRange join(const RowRange& a, const RowRange& b) {
    return {a.first < b.first ? a.first : b.first, a.end > b.end ? a.end : b.end};
  }
  TARN_DEVICE auto terms(int64_t source) const {
    return [this, source](int64_t row) {
      for (int64_t tap = 0; tap < table.taps; ++tap) {
        if (table.sources[row * table.taps + tap] == source) return RowRange{row, row + 1};
      }
      return none();
    };
  }
  TARN_HOST_DEVICE void finish(int64_t source, const RowRange& range) const { readers[source] = range; }
};

/// From (outer, input_size, inner) to (outer, output_size, inner). With `readers` it is the transpose.
template <int Lanes>
struct ResampleAxis {
  TapTable table;
  const RowRange* readers;
  int64_t input_size;
  Divisor output_size;
  Divisor packs;
  const float* x;
  float* y;

  TARN_HOST_DEVICE void operator()(int64_t item) const {
    int64_t outer = item;
    const int64_t pack = packs.divmod(outer);
    const int64_t position = output_size.divmod(outer);
    const int64_t pitch = packs.value() * Lanes;
    const float* line = x + outer * input_size * pitch + pack * Lanes;
    const RowRange rows = readers != nullptr ? readers[position] : RowRange{position, position + 1};
    Floats<Lanes> sum = splat<Lanes>(0);
    for (int64_t row = rows.first; row < rows.end; ++row) {
      for (int64_t tap = row * table.taps; tap < (row + 1) * table.taps; ++tap) {
        const int64_t source = table.sources[tap];
        if (readers != nullptr && source != position) continue;
        sum = sum + load<Lanes>(line + (readers != nullptr ? row : source) * pitch) * table.weights[tap];
      }
    }
    store(sum, y + item * Lanes);
  }
};

struct WarpTap {
  int64_t element;
  float weight;
};

struct WarpedImages {
  ir::Fill fill;
  int taps;  ///< Along each axis.
  Divisor height, width, channels, pixels;
  const float *rows, *columns;

  WarpedImages(const ir::Warp& warp, const Shape& images, std::span<const In> in)
      : fill(warp.fill),
        taps(warp.is_bilinear ? 2 : 1),
        height(images[1]),
        width(images[2]),
        channels(images[3]),
        pixels(in[ir::Warp::rows].shape()[1]),
        rows(in[ir::Warp::rows].as<float>()),
        columns(in[ir::Warp::columns].as<float>()) {}

  TARN_HOST_DEVICE float moved_inside(float position, float size) const {
    switch (fill) {
      case ir::Fill::wrap: position -= std::floor(position / size) * size; break;
      case ir::Fill::reflect:
        position -= std::floor(position / (2 * size)) * 2 * size;
        if (position >= size) position = 2 * size - 1 - position;
        break;
      case ir::Fill::constant:
      case ir::Fill::nearest: break;
    }
    // NaN becomes 0, so that no read leaves the image.
    return position > 0 ? std::fmin(position, size - 1) : 0;
  }

  TARN_HOST_DEVICE WarpTap tap_at(float position, int tap, const Divisor& size) const {
    const float first = std::floor(taps == 2 ? position : position + 0.5F);
    const float element = first + static_cast<float>(tap);
    const float inside = moved_inside(element, static_cast<float>(size.value()));
    float weight = 1;
    if (taps == 2) weight = tap == 0 ? first + 1 - position : position - first;
    if (fill == ir::Fill::constant && inside != element) weight = 0;
    return {static_cast<int64_t>(inside), weight};
  }
};

struct WarpPixels {
  WarpedImages images;
  float fill_value;
  const float* x;
  float* y;

  TARN_HOST_DEVICE void operator()(int64_t element) const {
    int64_t pixel = element;
    const int64_t channel = images.channels.divmod(pixel);
    const int64_t first_row = images.pixels.quotient(pixel) * images.height.value();
    // Elements outside the image weigh nothing, so the sum is taken relative to the fill value.
    float sum = fill_value;
    for (int i = 0; i < images.taps; ++i) {
      const WarpTap down = images.tap_at(images.rows[pixel], i, images.height);
      for (int j = 0; j < images.taps; ++j) {
        const WarpTap across = images.tap_at(images.columns[pixel], j, images.width);
        const int64_t source = (first_row + down.element) * images.width.value() + across.element;
        sum += (x[source * images.channels.value() + channel] - fill_value) * (down.weight * across.weight);
      }
    }
    y[element] = sum;
  }
};

/// A warp can send any pixel anywhere. So a thread owns one channel of one row, and looks through all the pixels.
struct WarpRowGradient {
  WarpedImages images;
  const float* dy;
  float* dx;

  TARN_HOST_DEVICE void operator()(int64_t item) const {
    const int64_t channels = images.channels.value();
    const int64_t channel = images.channels.divmod(item);
    float* line = dx + item * images.width.value() * channels + channel;
    const int64_t row = images.height.divmod(item);
    for (int64_t column = 0; column < images.width.value(); ++column) line[column * channels] = 0;
    for (int64_t pixel = item * images.pixels.value(); pixel < (item + 1) * images.pixels.value(); ++pixel) {
      for (int i = 0; i < images.taps; ++i) {
        const WarpTap down = images.tap_at(images.rows[pixel], i, images.height);
        for (int j = 0; down.element == row && j < images.taps; ++j) {
          const WarpTap across = images.tap_at(images.columns[pixel], j, images.width);
          line[across.element * channels] += dy[pixel * channels + channel] * (down.weight * across.weight);
        }
      }
    }
  }
};

}  // namespace

void run_fused(Context& context, const ir::Resample& kind, std::span<const In> in, std::span<const Out> out) {
  const In x = in[ir::Resample::x];
  const In sources = in[ir::Resample::sources];
  const Shape& shape = out[0].shape();
  const TapTable table{sources.as<int64_t>(), in[ir::Resample::weights].as<float>(), sources.shape()[1]};
  RowRange* readers = nullptr;
  if (kind.is_transposed) {
    readers = static_cast<RowRange*>(context.workspace({shape[1] * int64_t{sizeof(RowRange)}})[0]);
    launch_fold(context, {shape[1], sources.shape()[0], 1, table.taps}, FindReaders{table, readers}, false);
  }
  with_lanes(shape[2], [&]<int Lanes>() {
    launch(context, shape.size() / Lanes,
           ResampleAxis<Lanes>{table, readers, x.shape()[1], shape[1], shape[2] / Lanes, x.as<float>(),
                               out[0].as<float>()});
  });
}

void run_fused(Context& context, const ir::Warp& kind, std::span<const In> in, std::span<const Out> out) {
  const In images = in[ir::Warp::images];
  launch(context, out[0].size(),
         WarpPixels{
             {kind, images.shape(), in}, static_cast<float>(kind.fill_value), images.as<float>(), out[0].as<float>()});
}

void run_fused(Context& context, const ir::WarpGradient& kind, std::span<const In> in, std::span<const Out> out) {
  const Shape& shape = out[0].shape();
  launch(context, shape.size() / shape[2],
         WarpRowGradient{{kind.warp, shape, in}, in[ir::WarpGradient::upstream].as<float>(), out[0].as<float>()});
}

}  // namespace tarn::cuda
