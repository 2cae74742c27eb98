#include "backends/cpu/conv/winograd_tiles.hpp"

#include "backends/cpu/runtime/lookahead.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/conv/winograd_tiles.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/conv/winograd_transforms-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tarn::cpu::HWY_NAMESPACE {

#if HWY_TARGET != HWY_SCALAR

/// An axis of an image as a tile sees it.
struct TileAxis {
  int64_t size;
  int64_t step;   ///< Between the tile's elements.
  int64_t pitch;  ///< In floats.
};

/// Points each element of a tile at its pixel, or at `outside` if it lies beyond the image.
template <int64_t Rows, int64_t Columns, class Float>
HWY_INLINE void locate(Float* image, TileAxis down, TileAxis across, int64_t y, int64_t x, Float* outside,
                       Float* (&pixels)[Rows][Columns]) {
  const bool has_all_columns = x >= 0 && x + (Columns - 1) * across.step < across.size;
  const int64_t column_pitch = across.step * across.pitch;
#pragma GCC unroll 10
  for (int64_t i = 0; i < Rows; ++i) {
    const int64_t row = y + i * down.step;
    const bool has_row = row >= 0 && row < down.size;
    const int64_t start = row * down.pitch + x * across.pitch;
    if (has_row && has_all_columns) {
#pragma GCC unroll 10
      for (int64_t j = 0; j < Columns; ++j) pixels[i][j] = image + start + j * column_pitch;
    } else {
#pragma GCC unroll 10
      for (int64_t j = 0; j < Columns; ++j) {
        const int64_t column = x + j * across.step;
        pixels[i][j] = has_row && column >= 0 && column < across.size ? image + (start + j * column_pitch) : outside;
      }
    }
  }
}

/// Calls visit(the tile's place in `tiles`, image, first row, first column).
template <class Visit>
HWY_INLINE void for_each_tile(const TileGrid& grid, Share tiles, const Visit& visit) {
  const int64_t down = std::ssize(grid.first_rows);
  const int64_t across = std::ssize(grid.first_columns);
  int64_t image = tiles.begin / (down * across);
  int64_t row = tiles.begin / across % down;
  int64_t column = tiles.begin % across;
  for (int64_t t = 0; t < tiles.end - tiles.begin; ++t) {
    visit(t, image, grid.first_rows[row], grid.first_columns[column]);
    if (++column < across) continue;
    column = 0;
    if (++row < down) continue;
    row = 0;
    ++image;
  }
}

template <class Down, class Across>
class Tiles {
 public:
  static constexpr TileKernels kernels() {
    return {{Down::tile, Across::tile, Down::taps, Across::taps},
            transform_inputs,
            transform_upstream,
            write_outputs,
            transform_weights,
            write_gradient};
  }

 private:
  static TileAxis output_axis(const ConvGeometry& g, int axis) {
    return {g.axes[axis].output, g.axes[axis].dilation, (axis == 1 ? g.axes[2].output : 1) * g.filters};
  }

  /// Writes the points of one vector, in their order.
  static HWY_INLINE auto point_writer(float*& next, int64_t pitch) {
    return [&next, pitch ](size_t /*i*/, size_t /*j*/, Vec value) __attribute__((always_inline)) {
      store(value, next);
      next += pitch;
    };
  }

  static HWY_INLINE auto point_reader(const float* first, int64_t pitch) {
    return [ first, pitch ](int64_t i, int64_t j) __attribute__((always_inline)) {
      return load(first + (i * int64_t{Across::side} + j) * pitch);
    };
  }

  static void transform_inputs(const TileGrid& grid, const float* x, Share tiles, Transformed to) {
    const ConvGeometry& g = grid.g;
    const int64_t channels = g.channels;
    const TileAxis across{g.axes[2].input, g.axes[2].dilation, channels};
    const TileAxis down{g.axes[1].input, g.axes[1].dilation, across.size * channels};
    for_each_tile(
        grid, tiles, [&](int64_t t, int64_t image, int64_t row, int64_t column) __attribute__((always_inline)) {
          const float* pixels[Down::side][Across::side];
          locate(x + image * down.size * down.pitch, down, across, row - g.axes[1].pad, column - g.axes[2].pad,
                 grid.zeros.data(), pixels);
          for (int64_t c = 0; c < channels; c += lanes) {
            float* next = to.from(t, c).data;
            transform_rectangle<Down::side, Across::side, Down::side, Across::side, Down::input, Across::input>(
                [&](size_t i, size_t j) { return load(pixels[i][j] + c); }, point_writer(next, to.point_pitch));
          }
        });
  }

  static void transform_upstream(const TileGrid& grid, const float* dy, Share tiles, Share filters, Transformed to) {
    const TileAxis down = output_axis(grid.g, 1);
    const TileAxis across = output_axis(grid.g, 2);
    for_each_tile(
        grid, tiles, [&](int64_t t, int64_t image, int64_t row, int64_t column) __attribute__((always_inline)) {
          const float* pixels[Down::tile][Across::tile];
          locate(dy + image * down.size * down.pitch, down, across, row, column, grid.zeros.data(), pixels);
          for (int64_t f = filters.begin; f < filters.end; f += lanes) {
            float* next = to.from(t, f - filters.begin).data;
            transform_rectangle<Down::tile, Across::tile, Down::side, Across::side, Down::upstream, Across::upstream>(
                [&](size_t i, size_t j) { return load(pixels[i][j] + f); }, point_writer(next, to.point_pitch));
          }
        });
  }

  static void write_outputs(const TileGrid& grid, Transformed from, Share tiles, Share filters, const ConvCall& call) {
    const TileAxis down = output_axis(grid.g, 1);
    const TileAxis across = output_axis(grid.g, 2);
    const Vec floor = relu_floor(call.relu);
    const float* const bias = call.bias != nullptr ? call.bias : grid.zeros.data();
    float* const y = call.y + filters.begin;
    const int64_t count = filters.end - filters.begin;
    float discarded[widest_tile * lanes];
    for_each_tile(
        grid, tiles, [&](int64_t t, int64_t image, int64_t row, int64_t column) __attribute__((always_inline)) {
          float* pixels[Down::tile][Across::tile];
          locate(y + image * down.size * down.pitch, down, across, row, column, +discarded, pixels);
          for (int64_t f = 0; f < count; f += lanes) {
            const Vec shift = load(bias + filters.begin + f);
            transform_rectangle<Down::side, Across::side, Down::tile, Across::tile, Down::output, Across::output>(
                point_reader(from.from(t, f).data, from.point_pitch), [&](size_t i, size_t j, Vec sum) {
                  store(zero_below(floor, sum + shift), pixels[i][j] + f, count - f);
                });
          }
        });
  }

  static void transform_weights(WeightBlock<const float> from, Transformed to) {
    for (int64_t row = 0; row < from.rows; ++row) {
      for (int64_t f = 0; f < from.columns; f += lanes) {
        const float* first = from.data + row * from.row_pitch + f;
        const Mask is_used = first_lanes(from.columns - f);
        float* next = to.from(row, f).data;
        transform_rectangle<Down::taps, Across::taps, Down::side, Across::side, Down::kernel, Across::kernel>(
            [&](int64_t i, int64_t j) {
              return hn::IfThenElseZero(is_used, load(first + (i * int64_t{Across::taps} + j) * from.tap_pitch));
            },
            point_writer(next, to.point_pitch));
      }
    }
  }

  static void write_gradient(Transformed from, WeightBlock<float> to, bool adds) {
    for (int64_t row = 0; row < to.rows; ++row) {
      for (int64_t f = 0; f < to.columns; f += lanes) {
        float* next = to.data + row * to.row_pitch + f;
        transform_rectangle<Down::side, Across::side, Down::taps, Across::taps, Down::gradient, Across::gradient>(
            point_reader(from.from(row, f).data, from.point_pitch), [&](size_t /*i*/, size_t /*j*/, Vec value) {
              store(adds ? value + load(next) : value, next, to.columns - f);
              next += to.tap_pitch;
            });
      }
    }
  }
};

template <size_t Tile, size_t Taps>
using SquareTiles = Tiles<Winograd<Tile, Taps>, Winograd<Tile, Taps>>;
template <size_t Tile, size_t Taps>
using RowTiles = Tiles<Winograd<1, 1>, Winograd<Tile, Taps>>;

/// Rounding errors grow with the points, and are squared in two dimensions. At 8 points in a row and 6 by 6 they are
/// about 1e-6 of the largest output.
std::span<const TileKernels> tile_kernels() {
  static const std::array all{SquareTiles<2, 3>::kernels(), SquareTiles<4, 3>::kernels(), SquareTiles<4, 2>::kernels(),
                              SquareTiles<3, 4>::kernels(), SquareTiles<2, 5>::kernels(), RowTiles<6, 3>::kernels(),
                              RowTiles<5, 4>::kernels(),    RowTiles<4, 5>::kernels(),    RowTiles<2, 7>::kernels()};
  return all;
}

#else
std::span<const TileKernels> tile_kernels() { return {}; }
#endif

template <int Rows, int Vectors>
HWY_INLINE void point_tile(const PointProducts& p, const float* a, const float* b, float* c, Prefetcher prefetcher) {
  constexpr int64_t width = Vectors * lanes;
  const int64_t row_step = p.a.row_pitch;
  const int64_t depth_step = p.depth_step;
  Vec sums[Rows * Vectors];
#pragma GCC unroll 24
  for (Vec& sum : sums) sum = zero();
#pragma GCC unroll 2
  for (const float* const end = b + p.depth * width; b != end; a += depth_step, b += width) {
    prefetcher.fetch_line();
    Vec weights[Vectors];
#pragma GCC unroll 4
    for (int v = 0; v < Vectors; ++v) weights[v] = load(b + v * lanes);
#pragma GCC unroll 8
    for (int r = 0; r < Rows; ++r) {
      const Vec value = splat(a[r * row_step]);
#pragma GCC unroll 4
      for (int v = 0; v < Vectors; ++v) sums[r * Vectors + v] = hn::MulAdd(value, weights[v], sums[r * Vectors + v]);
    }
  }
  if (p.adds) {
#pragma GCC unroll 24
    for (int i = 0; i < Rows * Vectors; ++i) store(sums[i] + load(c + i * lanes), c + i * lanes);
  } else {
#pragma GCC unroll 24
    for (int i = 0; i < Rows * Vectors; ++i) store(sums[i], c + i * lanes);
  }
}

/// By value, so that no store can seem to change it.
template <int Vectors>
HWY_NOINLINE void multiply_points_of_width(const PointProducts p) {  // NOLINT(performance-unnecessary-value-param)
  if constexpr (Vectors > 1) {
    if (p.columns < Vectors * lanes) {
      multiply_points_of_width<Vectors - 1>(p);
      return;
    }
  }
  constexpr int tallest = Vectors == widest_tile ? 6 : 8;
  Lookahead& ahead = lookahead();
  for (int64_t point = 0; point < p.points; ++point) {
    const float* a = p.a.data + point * p.a.point_pitch;
    const float* b = p.b.data + point * p.b.point_pitch;
    float* c = p.c.data + point * p.c.point_pitch;
    if (p.prefetches_b) {
      ahead.weights.clear();
      ahead.weights.add(b + p.b.point_pitch, p.depth * p.columns * int64_t{sizeof(float)});
    }
    int64_t left = p.rows;
    const auto take = [&]<int Rows>(std::integral_constant<int, Rows>) __attribute__((always_inline)) {
      point_tile<Rows, Vectors>(p, a, b, c, ahead.take(p.depth));
      a += Rows * p.a.row_pitch;
      c += Rows * p.columns;
      return Rows;
    };
    // A tile of one or two rows would wait on its own sums, so they join a tile of four.
    while (left == tallest || left > tallest + 2) left -= take(std::integral_constant<int, tallest>());
    while (left >= 4 && left != 5 && left != 6) left -= take(std::integral_constant<int, 4>());
    while (left >= 3) left -= take(std::integral_constant<int, 3>());
    if (left == 2) take(std::integral_constant<int, 2>());
    if (left == 1) take(std::integral_constant<int, 1>());
  }
}

void multiply_points(const PointProducts& products) { multiply_points_of_width<widest_tile>(products); }

}  // namespace tarn::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tarn::cpu {

HWY_EXPORT(tile_kernels);
HWY_EXPORT(multiply_points);

std::span<const TileKernels> tile_kernels() { return HWY_DYNAMIC_DISPATCH(tile_kernels)(); }
void multiply_points(const PointProducts& products) { HWY_DYNAMIC_DISPATCH(multiply_points)(products); }

}  // namespace tarn::cpu
#endif
