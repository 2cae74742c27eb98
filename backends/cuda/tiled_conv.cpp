#include "backends/cuda/tiled_conv.hpp"

#include <utility>

#include "backends/cuda/fold.hpp"

#ifdef __CUDA_ARCH__
#define TARN_UNROLL _Pragma("unroll")
#else
#define TARN_UNROLL
#endif

namespace tarn::cuda {
namespace {

/// An entry of a pixel's patch lies at the sum of their offsets, if the pixel has the entry's bit among its `taps`.
struct alignas(8) Reach {
  int32_t offset;
  uint32_t taps;
};

/// The patches of a source image, as a matrix of pixels by entries.
struct Patches {
  const float* source;
  const Reach* pixels;  ///< Those of one sample.
  const Reach* entries;
  Divisor sample_pixels;
  int32_t sample_size;
  int32_t pixel_count;
  int32_t entry_count;

  /// With `is_backward`, the source is the upstream and the pixels are the input's.
  Patches(Context& context, const ConvGeometry& g, bool is_backward, const float* values) : source(values) {
    int64_t step = is_backward ? g.filters : g.channels;
    const int64_t depth = step;
    std::vector<Reach> cells{{0, 1}};
    std::vector<int64_t> shifts{0};
    for (int number = 2; number >= 0; --number) {
      add_axis(g.axes[number], is_backward, step, cells, shifts);
      step *= is_backward ? g.axes[number].output : g.axes[number].input;
    }
    std::vector<int32_t> table;
    for (const Reach& cell : cells) table.insert(table.end(), {cell.offset, static_cast<int32_t>(cell.taps)});
    for (size_t tap = 0; tap < shifts.size(); ++tap) {
      for (int64_t c = 0; c < depth; ++c)
        table.insert(table.end(), {static_cast<int32_t>(shifts[tap] + c), static_cast<int32_t>(1U << tap)});
    }
    pixels = reinterpret_cast<const Reach*>(context.table(table));
    entries = pixels + cells.size();
    sample_pixels = std::ssize(cells);
    sample_size = static_cast<int32_t>(step);
    pixel_count = static_cast<int32_t>(g.batch * std::ssize(cells));
    entry_count = static_cast<int32_t>(g.taps() * depth);
  }

  /// Backward, a tap meets only the inputs of one remainder of the stride, so its shift is the same for all of them.
  static void add_axis(const ConvAxis& axis, bool is_backward, int64_t step, std::vector<Reach>& cells,
                       std::vector<int64_t>& shifts) {
    const std::vector<Reach> inner_cells = std::exchange(cells, {});
    const std::vector<int64_t> inner_shifts = std::exchange(shifts, {});
    for (int64_t tap = 0; tap < axis.kernel; ++tap) {
      const int64_t lead = tap * axis.dilation - axis.pad;
      const int64_t shift = !is_backward ? lead
                            : lead >= 0  ? -(lead / axis.stride)
                                         : (axis.stride - 1 - lead) / axis.stride;
      for (const int64_t inner : inner_shifts) shifts.push_back(shift * step + inner);
    }
    for (int64_t i = 0; i < (is_backward ? axis.input : axis.output); ++i) {
      for (const Reach& inner : inner_cells) {
        Reach cell{static_cast<int32_t>((is_backward ? i / axis.stride : i * axis.stride) * step + inner.offset), 0};
        for (int64_t tap = 0; tap < axis.kernel; ++tap) {
          const int64_t lead = tap * axis.dilation - axis.pad;
          const int64_t place = is_backward ? i - lead : i * axis.stride + lead;
          const bool meets = place >= 0 && (is_backward ? place % axis.stride == 0 && place / axis.stride < axis.output
                                                        : place < axis.input);
          if (meets) cell.taps |= inner.taps << tap * std::ssize(inner_shifts);
        }
        cells.push_back(cell);
      }
    }
  }

  TARN_HOST_DEVICE Reach pixel(int64_t number) const {
    if (number >= pixel_count) return {0, 0};
    const Reach own = pixels[sample_pixels.take_from(number)];
    return {static_cast<int32_t>(number) * sample_size + own.offset, own.taps};
  }
  TARN_HOST_DEVICE Reach entry(int number) const { return number < entry_count ? entries[number] : Reach{0, 0}; }
  TARN_HOST_DEVICE float at(const Reach& a, const Reach& b) const {
    return (a.taps & b.taps) != 0 ? source[a.offset + b.offset] : 0;
  }
};

/// A block makes `Columns` by 4096 / `Columns` results, 4 by 4 in each thread, in steps of 16 terms. While it
/// multiplies one step from shared memory, the next is on its way into registers.
///
/// The rows are pixels and the terms entries, or for the filter gradient the other way round; there, each block takes
/// only a piece of the terms.
template <int Columns, bool IsFilter>
struct TiledProduct {
  static constexpr int rows = 4096 / Columns;
  static constexpr int depth = 16;
  struct Shared {
    alignas(16) float a[depth][rows + 4];
    alignas(16) float b[depth][Columns];
    Reach reaches[rows];
  };
  struct Local {
    float sums[4][4];
    float a[rows / depth];
    float b[Columns / depth];
    int first_row, first_column, piece;
  };

  Patches patches;
  const float* b;  ///< Term k = tap * `tap_terms` + i, and column j, lie at tap * `tap_size` + i * `term_step` + j *
                   ///< `column_step`.
  Divisor tap_terms;
  int tap_size, term_step, column_step;
  int row_count, column_count, term_count, steps;
  Divisor row_tiles, column_tiles;
  const float* bias;
  bool relu;
  float* result;

  TARN_HOST_DEVICE int phases() const { return 2 * steps + 2; }

  TARN_HOST_DEVICE void operator()(int64_t block, int thread, int phase, Shared& shared, Local& own) const {
    if (phase == 0) {
      own = {};
      own.first_column = static_cast<int>(column_tiles.take_from(block)) * Columns;
      own.first_row = static_cast<int>(row_tiles.take_from(block)) * rows;
      own.piece = static_cast<int>(block);
      if (thread < rows)
        shared.reaches[thread] =
            IsFilter ? patches.entry(own.first_row + thread) : patches.pixel(own.first_row + thread);
      return;
    }
    if (phase % 2 == 0) return stash(thread, shared, own);
    if (phase / 2 < steps) fetch(thread, (own.piece * steps + phase / 2) * depth, shared, own);
    if (phase > 1) multiply(thread, shared, own);
    if (phase / 2 == steps) write(thread, own);
  }

  /// Neighbouring threads read neighbouring entries.
  TARN_HOST_DEVICE static int row_of(int thread, int i) {
    return IsFilter ? thread % rows : thread / depth + i * depth;
  }
  TARN_HOST_DEVICE static int term_of(int thread, int i) {
    return IsFilter ? thread / rows + i * (block_threads / rows) : thread % depth;
  }

  TARN_HOST_DEVICE void fetch(int thread, int first_term, const Shared& shared, Local& own) const {
    TARN_UNROLL
    for (int i = 0; i < rows / depth; ++i) {
      const int term = first_term + term_of(thread, i);
      own.a[i] = patches.at(shared.reaches[row_of(thread, i)], IsFilter ? patches.pixel(term) : patches.entry(term));
    }
    TARN_UNROLL
    for (int i = 0; i < Columns / depth; ++i) {
      const int column = own.first_column + thread % Columns;
      int64_t term = first_term + (thread + i * block_threads) / Columns;
      const bool is_inside = term < term_count && column < column_count;
      const auto within = static_cast<int>(tap_terms.take_from(term));
      own.b[i] = is_inside ? b[term * tap_size + within * term_step + column * column_step] : 0;
    }
  }

  TARN_HOST_DEVICE static void stash(int thread, Shared& shared, const Local& own) {
    TARN_UNROLL
    for (int i = 0; i < rows / depth; ++i) shared.a[term_of(thread, i)][row_of(thread, i)] = own.a[i];
    TARN_UNROLL
    for (int i = 0; i < Columns / depth; ++i)
      shared.b[(thread + i * block_threads) / Columns][thread % Columns] = own.b[i];
  }

  TARN_HOST_DEVICE static void multiply(int thread, const Shared& shared, Local& own) {
    const int row = thread / (Columns / 4) * 4;
    const int column = thread % (Columns / 4) * 4;
    TARN_UNROLL
    for (int k = 0; k < depth; ++k) {
      TARN_UNROLL
      for (int i = 0; i < 16; ++i) own.sums[i / 4][i % 4] += shared.a[k][row + i / 4] * shared.b[k][column + i % 4];
    }
  }

  TARN_HOST_DEVICE void write(int thread, const Local& own) const {
    TARN_UNROLL
    for (int i = 0; i < 16; ++i) {
      const int row = own.first_row + thread / (Columns / 4) * 4 + i / 4;
      const int column = own.first_column + thread % (Columns / 4) * 4 + i % 4;
      if (row >= row_count || column >= column_count) continue;
      const float value = own.sums[i / 4][i % 4] + (bias != nullptr ? bias[column] : 0);
      result[(int64_t{own.piece} * row_count + row) * column_count + column] = relu && value < 0 ? 0 : value;
    }
  }
};

struct AddPieces : FloatSum {
  const float* pieces;
  int64_t size;
  float* total;

  struct Terms {
    const float* first;
    int64_t step;
    TARN_HOST_DEVICE float operator()(int64_t piece) const { return first[piece * step]; }
  };
  TARN_HOST_DEVICE Terms terms(int64_t i) const { return {pieces + i, size}; }
  TARN_HOST_DEVICE void finish(int64_t i, float sum) const { total[i] = sum; }
};

/// Where the right operand's elements are, as in TiledProduct.
struct RightOperand {
  const float* values;
  int64_t tap_terms, tap_size, term_step, column_step, columns;
};

int64_t tiles_of(int64_t size, int64_t tile) { return (size + tile - 1) / tile; }

template <bool IsFilter, int Columns = 64>
void run_product(Context& context, const Patches& patches, const RightOperand& b, const float* bias, bool relu,
                 float* result) {
  using Product = TiledProduct<Columns, IsFilter>;
  const int rows = IsFilter ? patches.entry_count : patches.pixel_count;
  if constexpr (Columns > 16) {
    if (b.columns <= Columns / 2 && rows > Product::rows)
      return run_product<IsFilter, Columns / 2>(context, patches, b, bias, relu, result);
  }
  constexpr int64_t busy_blocks = 512;
  const int terms = IsFilter ? patches.pixel_count : patches.entry_count;
  const int64_t row_tiles = tiles_of(rows, Product::rows);
  const int64_t column_tiles = tiles_of(b.columns, Columns);
  const int64_t all_steps = tiles_of(terms, Product::depth);
  const int64_t steps =
      IsFilter ? std::min(all_steps, std::max<int64_t>(4, all_steps * row_tiles * column_tiles / busy_blocks))
               : all_steps;
  const int64_t pieces = tiles_of(all_steps, steps);
  const int64_t size = rows * b.columns;
  float* target = pieces == 1 ? result : static_cast<float*>(context.workspace({4 * pieces * size})[0]);
  const auto small = [](int64_t value) { return static_cast<int>(value); };
  launch_blocks(context, pieces * row_tiles * column_tiles,
                Product{patches, b.values, b.tap_terms, small(b.tap_size), small(b.term_step), small(b.column_step),
                        rows, small(b.columns), terms, small(steps), row_tiles, column_tiles, bias, relu, target});
  if (pieces > 1)
    launch_fold<AddPieces, true>(context, {size, pieces, std::min<int64_t>(size, 8)}, {{}, target, size, result});
}

}  // namespace

bool can_tile(const ConvGeometry& g) {
  constexpr int64_t most_cells = 1 << 18;  // The tables hold a sample's pixels.
  int64_t reach = g.batch * std::max(g.channels, g.filters);
  for (const ConvAxis& axis : g.axes) {
    reach *= std::min<int64_t>(
        std::max(axis.input + axis.pad, (axis.output - 1) * axis.stride + (axis.kernel - 1) * axis.dilation + 1),
        INT32_MAX);
    if (reach > INT32_MAX / 2) return false;
  }
  return g.sets == 1 && g.groups == 1 && g.taps() <= 32 && std::max(g.input_cells(), g.output_cells()) <= most_cells &&
         g.kernel_size() <= INT32_MAX / 2;
}

void tiled_conv(Context& context, const ConvGeometry& g, bool relu, const float* x, const float* kernel,
                const float* bias, float* y) {
  run_product<false>(context, Patches(context, g, false, x), {kernel, 1, g.filters, 0, 1, g.filters}, bias, relu, y);
}

void tiled_input_gradient(Context& context, const ConvGeometry& g, const float* dy, const float* kernel, float* dx) {
  run_product<false>(context, Patches(context, g, true, dy),
                     {kernel, g.filters, g.channels * g.filters, 1, g.filters, g.channels}, nullptr, false, dx);
}

void tiled_filter_gradient(Context& context, const ConvGeometry& g, const float* x, const float* dy, float* dkernel) {
  run_product<true>(context, Patches(context, g, false, x), {dy, 1, g.filters, 0, 1, g.filters}, nullptr, false,
                    dkernel);
}

}  // namespace tarn::cuda
