// The filter gradient is a matrix product: dkernel[d, f] = the sum over pixels p of patch[p, d] * dy[p, f], where d
// counts taps and channels, and patch[p] is the input under output pixel p. A narrow layer has few results and a very
// long sum, such as 144 x 16 over 65,536 pixels. So the sum is what the blocks share out.
//
// A block owns a tile of 64 rows d and 16, 32 or 64 filters, over one range of pixels. It stages 32 pixels at a time
// in shared memory, gathering their patches from the input, and each thread adds to a 4 x 4 square in registers. A tile
// of fewer filters has fewer squares than threads, so 2 or 4 slices of threads take turns at the pixels.

#include "backends/cuda/kernels/conv_geometry.hpp"
#include "backends/cuda/kernels/direct_conv.hpp"
#include "backends/cuda/kernels/reduce.hpp"

namespace tarn::cuda {
namespace {

constexpr int tile_rows = 64;
constexpr int staged_pixels = 32;

template <int TileFilters>
struct FilterGradientTile {
  using Four = Floats<wide_lanes>;
  using Square = std::array<Four, wide_lanes>;
  static constexpr int row_packs = tile_rows / wide_lanes;
  static constexpr int filter_packs = TileFilters / wide_lanes;
  static constexpr int squares = row_packs * filter_packs;
  static constexpr int slices = block_threads / squares;
  struct Staged {
    std::array<std::array<Four, row_packs>, staged_pixels> patches;
    std::array<std::array<Four, filter_packs>, staged_pixels> upstream;
  };
  /// Where a row of the result reads the input. The tap's `sample` is above 0 for a row beyond the result.
  struct RowSource {
    Position tap;
    int64_t channel;
  };
  using RowSources = std::array<RowSource, wide_lanes>;

  Geometry g;
  int64_t rows;
  int64_t pixels;
  int64_t pixels_per_split;
  Divisor row_tiles, filter_tiles;
  const float *x, *dy;
  float* sums;  ///< (splits, rows, filters).

  TARN_HOST_DEVICE static Square join(const Square& a, const Square& b) {
    return {a[0] + b[0], a[1] + b[1], a[2] + b[2], a[3] + b[3]};
  }

  TARN_HOST_DEVICE RowSource source_of(int64_t row) const {
    const int64_t channel = g.channels.divmod(row);
    return {Geometry::position(g.taps, row), channel};
  }

  /// Null in the padding.
  TARN_HOST_DEVICE const float* input_at(const Position& output, const RowSource& source) const {
    const Position from{output.sample, g.input_read_by(0, output.z, source.tap.z),
                        g.input_read_by(1, output.y, source.tap.y), g.input_read_by(2, output.x, source.tap.x)};
    if (source.tap.sample > 0 || from.z < 0 || from.y < 0 || from.x < 0) return nullptr;
    return x + Geometry::flat(g.inputs, from) * g.channels.value() + source.channel;
  }

  TARN_HOST_DEVICE Four patch_at(int64_t pixel, const RowSources& sources) const {
    const Position output = Geometry::position(g.outputs, pixel);
    if (g.channels.value() % wide_lanes == 0) {
      const float* input = input_at(output, sources[0]);
      return input != nullptr ? load<wide_lanes>(input) : Four{};
    }
    return each_lane<wide_lanes>([&](int lane) {
      const float* input = input_at(output, sources[lane]);
      return input != nullptr ? *input : 0;
    });
  }

  TARN_DEVICE void operator()(int64_t block) const {
    const int64_t first_filter = filter_tiles.divmod(block) * TileFilters;
    const int64_t first_row = row_tiles.divmod(block) * tile_rows;
    const int64_t split = block;
    const int64_t filters = g.filters.value();
    const int64_t end = (split + 1) * pixels_per_split < pixels ? (split + 1) * pixels_per_split : pixels;

    PerThread<RowSources> sources;
    PerThread<Square> totals;
    each_thread_alone([&](int thread) {
      totals[thread] = Square{};
      TARN_UNROLL
      for (int lane = 0; lane < wide_lanes; ++lane) {
        sources[thread][lane] = source_of(first_row + thread % row_packs * wide_lanes + lane);
      }
    });

    Staged& staged = shared_memory<Staged>();
    for (int64_t first = split * pixels_per_split; first < end; first += staged_pixels) {
      each_thread([&](int thread) {
        TARN_UNROLL
        for (int p = thread / row_packs; p < staged_pixels; p += block_threads / row_packs) {
          staged.patches[p][thread % row_packs] = first + p < end ? patch_at(first + p, sources[thread]) : Four{};
        }
        const int pack = thread % filter_packs;
        for (int p = thread / filter_packs; p < staged_pixels; p += block_threads / filter_packs) {
          const int64_t filter = first_filter + pack * wide_lanes;
          staged.upstream[p][pack] =
              first + p < end ? load_within(dy + (first + p) * filters, filter, filters) : Four{};
        }
      });
      each_thread([&](int thread) {
        const int square = thread % squares;
        TARN_UNROLL
        for (int turn = 0; turn < staged_pixels / slices; ++turn) {
          const int p = turn * slices + thread / squares;
          const Four patch = staged.patches[p][square / filter_packs];
          const Four upstream = staged.upstream[p][square % filter_packs];
          TARN_UNROLL
          for (int i = 0; i < wide_lanes; ++i) totals[thread][i] = totals[thread][i] + upstream * patch[i];
        }
      });
    }

    join_threads(*this, totals, squares, slices);
    each_thread_alone([&](int thread) {
      if (thread >= squares) return;
      const int64_t filter = first_filter + thread % filter_packs * wide_lanes;
      TARN_UNROLL
      for (int i = 0; i < wide_lanes; ++i) {
        const int64_t row = first_row + thread / filter_packs * wide_lanes + i;
        if (row < rows) store_within(totals[thread][i], sums + (split * rows + row) * filters, filter, filters);
      }
    });
  }
};

int64_t pixels_per_split(int64_t pixels, int64_t tiles, int64_t kernel_size) {
  constexpr int64_t fewest_pixels = 4 * staged_pixels;  // Fewer would cost more to store and add than to compute.
  constexpr int64_t most_pixels = 4096;                 // A longer chain of additions loses digits.
  constexpr int64_t most_partial_sums = int64_t{1} << 25;
  const int64_t to_fill_gpu = std::clamp(pieces(pixels * tiles, busy_blocks / 2), fewest_pixels, most_pixels);
  const int64_t to_fit_memory = pieces(pixels, pieces(most_partial_sums, kernel_size));
  return pieces(std::max(to_fill_gpu, to_fit_memory), staged_pixels) * staged_pixels;
}

template <int TileFilters>
void launch_tiles(Context& context, const ConvGeometry& g, const float* x, const float* dy, float* dkernel) {
  const Context::Session session(context);
  const int64_t rows = g.taps() * g.channels;
  const int64_t pixels = g.batch * g.output_cells();
  const int64_t row_tiles = pieces(rows, tile_rows);
  const int64_t filter_tiles = pieces(g.filters, TileFilters);
  const int64_t share = pixels_per_split(pixels, row_tiles * filter_tiles, g.kernel_size());
  const int64_t splits = pieces(pixels, share);
  float* sums = dkernel;
  if (splits > 1) sums = static_cast<float*>(context.workspace({splits * g.kernel_size() * int64_t{sizeof(float)}})[0]);
  launch_blocks(
      context, splits * row_tiles * filter_tiles,
      FilterGradientTile<TileFilters>{Geometry(g), rows, pixels, share, row_tiles, filter_tiles, x, dy, sums});
  if (splits > 1) sum_rows(context, splits, g.kernel_size(), sums, dkernel);
}

}  // namespace

void split_filter_gradient(Context& context, const ConvGeometry& g, const float* x, const float* dy, float* dkernel) {
  if (g.filters <= 16) {
    launch_tiles<16>(context, g, x, dy, dkernel);
  } else if (g.filters <= 32) {
    launch_tiles<32>(context, g, x, dy, dkernel);
  } else {
    launch_tiles<64>(context, g, x, dy, dkernel);
  }
}

}  // namespace tarn::cuda
