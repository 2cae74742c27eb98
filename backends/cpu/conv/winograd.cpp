// 3x3 convolution as one matrix product for each point of a transformed tile. A thread takes a block of tiles through
// transform, products and inverse transform while they are in cache.
//
// A 4x4 tile of outputs reads 6x6 inputs, which become 36 points. The sum over channels can be taken before the inverse
// transform, so at each point it is a product of (tiles, channels) by (channels, filters). winograd-inl.hpp has the
// transforms.
//
// Weights and their gradients are stored as (panel of filters, point, channel, filter of the panel).

#include "backends/cpu/conv/conv_plan.hpp"
#include "backends/support/arithmetic.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/conv/winograd.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/conv/winograd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tarn::cpu::HWY_NAMESPACE {

/// The filters that one register tile spans.
constexpr int64_t panel = widest_tile * lanes;

/// The tiles of a block. Weights that outgrow L2 need more tiles to repay their loading.
constexpr int64_t small_block_tiles = 12;
constexpr int64_t large_block_tiles = 36;
constexpr int64_t most_weights_in_l2 = 40'000;
/// The rows of the register tile, of which a block is a multiple.
constexpr int64_t register_tile_rows = 6;
/// Up to this many tiles, threads divide the filters instead, so that each reads only its part of the weights.
constexpr int64_t few_tiles = 24;

/// The output pixel at a tile's top left corner.
struct Corner {
  int64_t image;
  int64_t y;
  int64_t x;
};

/// What the forward pass and the filter gradient share: the sizes, the walk over tiles, and the input transform.
template <int Tile>
class Tiling {
 protected:
  static constexpr int side = Tile + 2;
  static constexpr int points = side * side;
  using Transforms = Winograd<Tile>;

  explicit Tiling(const ConvGeometry& geometry)
      : g(geometry),
        height(g.axes[1]),
        width(g.axes[2]),
        tiles_across(ceil_divide(width.output, Tile)),
        tiles_per_image(tiles_across * ceil_divide(height.output, Tile)),
        even_channels(round_up(g.channels, 2)),
        padded_filters(round_up(g.filters, lanes)),
        // Rows a power of two apart would compete for the same few cache sets.
        channel_pitch(round_up(even_channels, lanes) + (g.channels % 64 == 0 ? cache_line_floats : 0)),
        zeros_(std::max(g.channels, g.filters) + lanes) {}

  int64_t weights_size() const { return points * weight_rows * padded_filters; }
  int64_t panel_width(int64_t filter) const { return std::min(panel, padded_filters - filter); }
  /// Between the points of a block of `tiles` rows: an odd number of cache lines.
  static int64_t point_pitch(int64_t tiles, int64_t row_pitch) {
    return round_up((tiles + 1) * row_pitch, 2 * cache_line_floats) + cache_line_floats;
  }

  /// Calls visit(number from 0, corner) for `count` tiles from `first`, which counts row by row over the whole batch.
  template <class Visit>
  HWY_INLINE void for_each_tile(int64_t first, int64_t count, const Visit& visit) const {
    Corner at{first / tiles_per_image, first % tiles_per_image / tiles_across * Tile, first % tiles_across * Tile};
    for (int64_t t = 0; t < count; ++t) {
      visit(t, at);
      at.x += Tile;
      if (at.x < width.output) continue;
      at.x = 0;
      at.y += Tile;
      if (at.y >= height.output) {
        at.y = 0;
        ++at.image;
      }
    }
  }

  /// Transforms the square at (y, x) of an image, with zeros outside it, for `count` channels from the first at
  /// `image`.
  template <size_t From, Line<side> (*Transform)(const Line<From>&)>
  HWY_INLINE void transform_tile(const float* image, int64_t rows, int64_t columns, int64_t pixel, int64_t y, int64_t x,
                                 int64_t count, float* to, int64_t pitch) const {
    constexpr int64_t size = From;
    const float* sources[From][From];
#pragma GCC unroll 6
    for (int64_t i = 0; i < size; ++i) {
      const bool has_row = y + i >= 0 && y + i < rows;
      const int64_t start = ((y + i) * columns + x) * pixel;
      if (has_row && x >= 0 && x + size <= columns) {
#pragma GCC unroll 6
        for (int64_t j = 0; j < size; ++j) sources[i][j] = image + start + j * pixel;
      } else {
#pragma GCC unroll 6
        for (int64_t j = 0; j < size; ++j) {
          sources[i][j] = has_row && x + j >= 0 && x + j < columns ? image + (start + j * pixel) : zeros_.data();
        }
      }
    }
    for (int64_t c = 0; c < count; c += lanes) {
      float* next = to + c;
      transform_square<From, side, Transform>([&](size_t i, size_t j) { return load(sources[i][j] + c); },
                                              [&](size_t /*i*/, size_t /*j*/, Vec value) {
                                                store(value, next);
                                                next += pitch;
                                              });
    }
  }

  HWY_NOINLINE void transform_inputs(const float* x, int64_t first, int64_t count, float* inputs, int64_t pitch) const {
    for_each_tile(first, count, [&](int64_t t, const Corner& at) {
      transform_tile<side, Transforms::input>(x + at.image * height.input * width.input * g.channels, height.input,
                                              width.input, g.channels, at.y - height.pad, at.x - width.pad, g.channels,
                                              inputs + t * channel_pitch, pitch);
    });
  }

  /// Calls visit(offset in a tap of the kernel, lanes in use, offset in the first point, distance between points).
  template <class Visit>
  void for_each_weight_vector(const Visit& visit) const {
    parallel_for(ceil_divide(g.filters, panel), points * g.channels * panel, [&](Share panels) {
      for (int64_t filter = panels.begin * panel; filter < panels.end * panel; filter += panel) {
        const int64_t columns = panel_width(filter);
        for (int64_t c = 0; c < g.channels; ++c) {
          for (int64_t f = 0; f < columns; f += lanes) {
            visit(c * g.filters + filter + f, g.filters - filter - f, filter * points * weight_rows + c * columns + f,
                  weight_rows * columns);
          }
        }
      }
    });
  }

  const ConvGeometry g;
  const ConvAxis height;
  const ConvAxis width;
  const int64_t tiles_across;
  const int64_t tiles_per_image;
  const int64_t even_channels;
  const int64_t padded_filters;
  const int64_t channel_pitch;
  /// The rows that one point has in a panel, again kept off a power of two.
  const int64_t weight_rows = even_channels + (even_channels % 16 == 0 ? 1 : 0);

 private:
  const std::vector<float> zeros_;
};

template <int Tile>
class WinogradConv final : public ConvPlan, Tiling<Tile> {
  using Base = Tiling<Tile>;
  using Base::g, Base::height, Base::width, Base::side, Base::points;

 public:
  explicit WinogradConv(const ConvGeometry& geometry) : Base(geometry) {}

  std::string_view algorithm() const override { return Tile == 2 ? "Winograd 2x2" : "Winograd 4x4"; }
  int64_t packed_size() const override { return this->weights_size(); }

  void pack(const float* kernel, float* packed) const override {
    const int64_t tap_size = g.channels * g.filters;
    this->for_each_weight_vector([&](int64_t from, int64_t count, int64_t to, int64_t pitch) {
      transform_square<3, side, Winograd<Tile>::kernel>(
          [&](size_t i, size_t j) {
            return hn::IfThenElseZero(first_lanes(count), load(kernel + (3 * i + j) * tap_size + from));
          },
          [&](size_t i, size_t j, Vec value) { store(value, packed + to + (i * side + j) * pitch); });
    });
  }

  void run(const ConvCall& call) const override {
    const int64_t tiles = call.batch * g.axes[0].output * this->tiles_per_image;
    const int64_t panels = ceil_divide(g.filters, panel);
    if (tiles <= few_tiles && panels > 1) {
      parallel_for(panels, tiles * points * g.channels * panel / 8, [&](Share share) {
        run_part(call, {0, tiles}, share);
      });
      return;
    }
    parallel_for(tiles, packed_size() / 8, [&](Share share) { run_part(call, share, {0, panels}); });
  }

 private:
  void run_part(const ConvCall& call, Share tiles, Share panels) const {
    const int64_t most = packed_size() <= most_weights_in_l2 ? small_block_tiles : large_block_tiles;
    const int64_t count = tiles.end - tiles.begin;
    const int64_t block = std::min(count, round_up(ceil_divide(count, ceil_divide(count, most)), register_tile_rows));
    const int64_t input_pitch = this->point_pitch(block, this->channel_pitch);
    const int64_t product_pitch = this->point_pitch(block, panel);
    const Scratch<float> inputs(points * input_pitch);
    const Scratch<float> products(points * product_pitch);
    for (int64_t first = tiles.begin; first < tiles.end; first += block) {
      const int64_t rows = std::min(block, tiles.end - first);
      this->transform_inputs(call.x, first, rows, inputs.data(), input_pitch);
      for (int64_t filter = panels.begin * panel; filter < panels.end * panel; filter += panel) {
        const int64_t columns = this->panel_width(filter);
        strided_products<false>({inputs.data(), this->channel_pitch, 1, g.channels,
                                 call.packed + filter * points * this->weight_rows, products.data()},
                                round_up(rows, 2), columns, points, input_pitch, this->weight_rows * columns,
                                product_pitch);
        write_outputs(call, first, rows, filter, products.data(), product_pitch);
      }
    }
  }

  /// The inverse transform of one panel of filters, with bias and ReLU. Tiles may reach past the edges of the image.
  HWY_NOINLINE void write_outputs(const ConvCall& call, int64_t first, int64_t count, int64_t filter,
                                  const float* products, int64_t pitch) const {
    const int64_t columns = this->panel_width(filter);
    const int64_t pixel = g.filters;
    const int64_t row = width.output * pixel;
    const bool with_relu = call.relu;
    this->for_each_tile(first, count, [&](int64_t t, const Corner& at) {
      float* const corner = call.y + (at.image * height.output + at.y) * row + at.x * pixel + filter;
      const int64_t rows_left = height.output - at.y;
      const int64_t columns_left = width.output - at.x;
      for (int64_t f = 0; f < columns; f += lanes) {
        const float* const sums = products + t * columns + f;
        const Vec bias = call.bias != nullptr ? load(call.bias + filter + f) : zero();
        const int64_t filters_left = pixel - filter - f;
        const auto finish = [&](const auto& write) {
          transform_square<side, Tile, Winograd<Tile>::output>(
              [&](size_t i, size_t j) { return load(sums + (i * side + j) * pitch); }, write);
        };
        if (rows_left >= Tile && columns_left >= Tile && filters_left >= lanes && !with_relu) {
          finish([&](int64_t i, int64_t j, Vec y) { store(y + bias, corner + i * row + j * pixel + f); });
          continue;
        }
        finish([&](int64_t i, int64_t j, Vec y) {
          if (i < rows_left && j < columns_left) {
            store(with_relu ? relu(y + bias) : y + bias, corner + i * row + j * pixel + f, filters_left);
          }
        });
      }
    });
  }
};

/// The transpose of the forward pass with respect to the transformed weights: inputs^T x upstream at each point.
template <int Tile>
class WinogradFilterGradient final : public FilterPlan, Tiling<Tile> {
  using Base = Tiling<Tile>;
  using Base::g, Base::height, Base::width, Base::side, Base::points;

 public:
  explicit WinogradFilterGradient(const ConvGeometry& geometry) : Base(geometry) {}

  std::string_view algorithm() const override { return Tile == 2 ? "Winograd 2x2" : "Winograd 4x4"; }
  int64_t sums_size() const override { return this->weights_size(); }
  int64_t items() const override { return g.axes[0].output * this->tiles_per_image; }
  bool sums_are_final() const override { return false; }

  void add(Share tiles, const float* x, const float* dy, float* sums) const override {
    const int64_t count = tiles.end - tiles.begin;
    const int64_t block = ceil_divide(count, ceil_divide(count, large_block_tiles));
    const int64_t input_pitch = this->point_pitch(block, this->channel_pitch);
    const int64_t upstream_pitch = this->point_pitch(block, panel);
    const Scratch<float> inputs(points * input_pitch);
    const Scratch<float> upstream(points * upstream_pitch);
    for (int64_t first = tiles.begin; first < tiles.end; first += block) {
      const int64_t depth = std::min(block, tiles.end - first);
      this->transform_inputs(x, first, depth, inputs.data(), input_pitch);
      for (int64_t filter = 0; filter < g.filters; filter += panel) {
        const int64_t columns = this->panel_width(filter);
        transform_upstream(dy + filter, first, depth, columns, upstream.data(), upstream_pitch);
        strided_products<true>(
            {inputs.data(), 1, this->channel_pitch, depth, upstream.data(), sums + filter * points * this->weight_rows},
            this->even_channels, columns, points, input_pitch, upstream_pitch, this->weight_rows * columns);
      }
    }
  }

  void finish(const float* sums, float* dkernel) const override {
    const int64_t tap_size = g.channels * g.filters;
    this->for_each_weight_vector([&](int64_t to, int64_t count, int64_t from, int64_t pitch) {
      transform_square<side, 3, Winograd<Tile>::gradient>(
          [&](size_t i, size_t j) { return load(sums + from + (i * side + j) * pitch); },
          [&](size_t i, size_t j, Vec value) { store(value, dkernel + (3 * i + j) * tap_size + to, count); });
    });
  }

 private:
  HWY_NOINLINE void transform_upstream(const float* dy, int64_t first, int64_t count, int64_t columns, float* to,
                                       int64_t pitch) const {
    this->for_each_tile(first, count, [&](int64_t t, const Corner& at) {
      this->template transform_tile<Tile, Winograd<Tile>::upstream>(
          dy + at.image * height.output * width.output * g.filters, height.output, width.output, g.filters, at.y, at.x,
          columns, to + t * columns, pitch);
    });
  }
};

std::unique_ptr<ConvPlan> winograd_conv(const ConvGeometry& g, int tile) {
  if (tile == 2) return std::make_unique<WinogradConv<2>>(g);
  return std::make_unique<WinogradConv<4>>(g);
}

std::unique_ptr<FilterPlan> winograd_filter_gradient(const ConvGeometry& g, int tile) {
  if (tile == 2) return std::make_unique<WinogradFilterGradient<2>>(g);
  return std::make_unique<WinogradFilterGradient<4>>(g);
}

}  // namespace tarn::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tarn::cpu {

HWY_EXPORT(winograd_conv);
HWY_EXPORT(winograd_filter_gradient);

std::unique_ptr<ConvPlan> winograd_conv(const ConvGeometry& g, int tile) {
  return HWY_DYNAMIC_DISPATCH(winograd_conv)(g, tile);
}

std::unique_ptr<FilterPlan> winograd_filter_gradient(const ConvGeometry& g, int tile) {
  return HWY_DYNAMIC_DISPATCH(winograd_filter_gradient)(g, tile);
}

}  // namespace tarn::cpu
#endif
