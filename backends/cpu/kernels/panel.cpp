#include "backends/cpu/kernels/panel.hpp"

#include <tarn/device.hpp>

#include "backends/cpu/runtime/lookahead.hpp"
#include "backends/support/arithmetic.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/kernels/panel.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/runtime/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tarn::cpu::HWY_NAMESPACE {

/// The rows from `first`. Rows past `count` repeat the last one and are not stored.
template <int Rows, int Vectors>
HWY_INLINE void tile(const PanelProduct& p, int64_t first, int64_t count, Lookahead& ahead) {
  const float* rows[Rows];
  Vec sums[Rows][Vectors];
#pragma GCC unroll 8
  for (int r = 0; r < Rows; ++r) {
    rows[r] = p.a + p.a_rows[first + (r + 1 < Rows ? r : count - 1)];
#pragma GCC unroll 8
    for (int v = 0; v < Vectors; ++v) sums[r][v] = p.bias != nullptr ? load(p.bias + v * lanes) : zero();
  }
  const float* b = p.b;
  const int64_t b_pitch = p.b_pitch;
  // With narrower vectors a turn is only 12 multiply-adds, and a prefetch in it costs a tenth of the speed on Zen 3.
  constexpr bool prefetches = lanes >= cache_line_floats;
  Prefetcher prefetcher = prefetches ? ahead.take(std::ssize(p.a_depth)) : Prefetcher(nullptr, 0);
#pragma GCC unroll 2
  for (const int64_t offset : p.a_depth) {
    if constexpr (prefetches) prefetcher.fetch_line();
    Vec weights[Vectors];
#pragma GCC unroll 8
    for (int v = 0; v < Vectors; ++v) weights[v] = load(b + v * lanes);
#pragma GCC unroll 8
    for (int r = 0; r < Rows; ++r) {
      const Vec value = splat(rows[r][offset]);
#pragma GCC unroll 8
      for (int v = 0; v < Vectors; ++v) sums[r][v] = hn::MulAdd(value, weights[v], sums[r][v]);
    }
    b += b_pitch;
  }
  const int64_t last_lanes = p.columns - (Vectors - 1) * lanes;
  float* const c = p.c;
  const int64_t* const c_rows = p.c_rows + first;
  const auto finish = [&](const auto& result) __attribute__((always_inline)) {
#pragma GCC unroll 8
    for (int r = 0; r < Rows; ++r) {
      if (r + 1 == Rows && count < Rows) break;
      float* row = c + c_rows[r];
#pragma GCC unroll 8
      for (int v = 0; v < Vectors; ++v) {
        store(result(sums[r][v], row + v * lanes), row + v * lanes, v + 1 < Vectors ? lanes : last_lanes);
      }
    }
  };
  const Vec floor = relu_floor(p.relu);
  const Vec cap = splat(p.relu ? p.cap : no_cap);
  if (p.accumulate) {
    finish([&](Vec sum, const float* old) { return at_most(cap, zero_below(floor, sum + load(old))); });
  } else {
    finish([&](Vec sum, const float* /*old*/) { return at_most(cap, zero_below(floor, sum)); });
  }
}

/// A tile is as tall as the registers allow. One of only one or two rows would wait on its own sums, so the last two
/// tiles share their rows: 14 rows of 6 go as 6, 4 and 4.
template <int Vectors>
HWY_NOINLINE void column_of_tiles(const PanelProduct& p) {
  constexpr int tallest = Vectors == widest_tile ? 6 : 8;
  Lookahead& ahead = lookahead();
  int64_t first = 0;
  int64_t left = std::ssize(p.a_rows);
  const auto take = [&]<int Rows>(std::integral_constant<int, Rows>) __attribute__((always_inline)) {
    tile<Rows, Vectors>(p, first, std::min<int64_t>(left, Rows), ahead);
    first += Rows;
    return Rows;
  };
  while (left > tallest + 2 || left == tallest || left == tallest - 1)
    left -= take(std::integral_constant<int, tallest>());
  if constexpr (tallest == 8) {
    if (left > 4) left -= take(std::integral_constant<int, 6>());
  }
  while (left > 2) left -= take(std::integral_constant<int, 4>());
  if (left == 2) take(std::integral_constant<int, 2>());
  if (left == 1) take(std::integral_constant<int, 1>());
}

template <int Vectors = widest_tile>
HWY_INLINE void narrowest_column_of_tiles(const PanelProduct& p) {
  if constexpr (Vectors > 1) {
    if (p.columns <= (Vectors - 1) * lanes) {
      narrowest_column_of_tiles<Vectors - 1>(p);
      return;
    }
  }
  column_of_tiles<Vectors>(p);
}

HWY_NOINLINE void tile_of_lone_row(const PanelProduct& p) { tile<1, lone_row_vectors>(p, 0, 1, lookahead()); }

void multiply_panel(const PanelProduct& product) {
  PanelProduct p = product;
  for (int64_t done = 0; done < product.columns; done += p.columns) {
    const bool is_lone_row = product.a_rows.size() == 1 && product.columns - done >= lone_row_vectors * lanes;
    p.columns = is_lone_row ? lone_row_vectors * lanes : std::min(product.columns - done, widest_tile * lanes);
    p.b = product.b + done;
    p.c = product.c + done;
    p.bias = product.bias != nullptr ? product.bias + done : nullptr;
    if (is_lone_row) {
      tile_of_lone_row(p);
    } else {
      narrowest_column_of_tiles(p);
    }
  }
}

/// to[i * pitch + j] = from[j * step + i] for a square of 4.
HWY_INLINE void transpose_four(const float* from, int64_t step, float* to, int64_t pitch) {
#if HWY_TARGET == HWY_SCALAR
  for (int64_t i = 0; i < 16; ++i) to[i / 4 * pitch + i % 4] = from[i % 4 * step + i / 4];
#else
  const hn::Full128<float> four;
  const auto a = hn::LoadU(four, from);
  const auto b = hn::LoadU(four, from + step);
  const auto c = hn::LoadU(four, from + 2 * step);
  const auto d = hn::LoadU(four, from + 3 * step);
  const auto ac_low = hn::InterleaveLower(four, a, c);
  const auto bd_low = hn::InterleaveLower(four, b, d);
  const auto ac_high = hn::InterleaveUpper(four, a, c);
  const auto bd_high = hn::InterleaveUpper(four, b, d);
  hn::StoreU(hn::InterleaveLower(four, ac_low, bd_low), four, to);
  hn::StoreU(hn::InterleaveUpper(four, ac_low, bd_low), four, to + pitch);
  hn::StoreU(hn::InterleaveLower(four, ac_high, bd_high), four, to + 2 * pitch);
  hn::StoreU(hn::InterleaveUpper(four, ac_high, bd_high), four, to + 3 * pitch);
#endif
}

/// The same for a square of a cache line each way.
HWY_NOINLINE void transpose_lines(const float* from, int64_t step, float* to, int64_t pitch) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
  // Dealing the elements into even and odd ones rotates the 8 bits of their numbers by one, and four turns swap the row
  // with the column.
  constexpr int turns = 4;
  // The processor's own prefetcher does not keep up with 32 rows at once.
  constexpr int64_t distance = 2 * cache_line_floats;
  Vec rows[lanes];
#pragma GCC unroll 16
  for (int i = 0; i < lanes; ++i, from += step) {
    rows[i] = load(from);
    __builtin_prefetch(from + distance);
  }
#pragma GCC unroll 4
  for (int turn = 0; turn < turns; ++turn) {
    Vec old[lanes];
#pragma GCC unroll 16
    for (int i = 0; i < lanes; ++i) old[i] = rows[i];
#pragma GCC unroll 8
    for (size_t i = 0; i < lanes / 2; ++i) {
      rows[i] = hn::ConcatEven(Floats(), old[2 * i + 1], old[2 * i]);
      rows[i + lanes / 2] = hn::ConcatOdd(Floats(), old[2 * i + 1], old[2 * i]);
    }
  }
#pragma GCC unroll 16
  for (int i = 0; i < lanes; ++i, to += pitch) {
    store(rows[i], to);
    __builtin_prefetch(to + distance);
  }
#else
  for (int64_t j = 0; j < cache_line_floats; j += 4) {
    for (int64_t i = 0; i < cache_line_floats; i += 4)
      transpose_four(from + j * step + i, step, to + i * pitch + j, pitch);
  }
#endif
}

/// In squares of a cache line each way, so that every line on both sides is used whole while it is in the cache.
void copy_transposed(const float* from, int64_t step, int64_t rows, int64_t columns, float* to, int64_t pitch) {
  constexpr int64_t line = cache_line_floats;
  const int64_t even_rows = rows / 4 * 4;
  const int64_t even_columns = columns / 4 * 4;
  for (int64_t left = 0; left < even_columns; left += line) {
    const int64_t right = std::min(even_columns, left + line);
    for (int64_t top = 0; top < even_rows; top += line) {
      const int64_t bottom = std::min(even_rows, top + line);
      if (right - left == line && bottom - top == line) {
        transpose_lines(from + left * step + top, step, to + top * pitch + left, pitch);
        continue;
      }
      for (int64_t j = left; j < right; j += 4) {
        for (int64_t i = top; i < bottom; i += 4) transpose_four(from + j * step + i, step, to + i * pitch + j, pitch);
      }
    }
  }
  for (int64_t j = even_columns; j < columns; ++j) {
    for (int64_t i = 0; i < even_rows; ++i) to[i * pitch + j] = from[j * step + i];
  }
  for (int64_t i = even_rows; i < rows; ++i) {
    for (int64_t j = 0; j < columns; ++j) to[i * pitch + j] = from[j * step + i];
  }
}

void copy_matrix(MatrixView matrix, int64_t rows, int64_t columns, float* to, int64_t pitch) {
  if (matrix.column_step != 1) {
    copy_transposed(matrix.data, matrix.column_step, rows, columns, to, pitch);
    return;
  }
  for (int64_t i = 0; i < rows; ++i) {
    const float* row = matrix.data + i * matrix.row_step;
    fill_vectors(to + i * pitch, 0, columns, [&](int64_t j) { return load(row + j); });
  }
}

int64_t vector_lanes() { return lanes; }
int64_t panel_width() { return widest_tile * lanes; }
const char* instruction_set() { return HWY_TARGET == HWY_AVX3 ? "AVX-512" : hwy::TargetName(HWY_TARGET); }

}  // namespace tarn::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tarn::cpu {

HWY_EXPORT(multiply_panel);
HWY_EXPORT(copy_matrix);
HWY_EXPORT(vector_lanes);
HWY_EXPORT(panel_width);
HWY_EXPORT(instruction_set);

void multiply_panel(const PanelProduct& product) { HWY_DYNAMIC_DISPATCH(multiply_panel)(product); }
void copy_matrix(MatrixView matrix, int64_t rows, int64_t columns, float* to, int64_t pitch) {
  HWY_DYNAMIC_DISPATCH(copy_matrix)(matrix, rows, columns, to, pitch);
}
int64_t vector_lanes() { return HWY_DYNAMIC_DISPATCH(vector_lanes)(); }
int64_t panel_width() { return HWY_DYNAMIC_DISPATCH(panel_width)(); }

std::string CpuBackend::description() const {
  return fmt::format("{}, {} thread{}", HWY_DYNAMIC_DISPATCH(instruction_set)(), thread_count(),
                     thread_count() == 1 ? "" : "s");
}

ScratchVector<int64_t> scratch_offsets(int64_t count, int64_t step) {
  ScratchVector<int64_t> offsets(count);
  for (int64_t i = 0; i < count; ++i) offsets[i] = i * step;
  return offsets;
}

std::vector<int64_t> even_offsets(int64_t count, int64_t step) {
  std::vector<int64_t> offsets(count);
  for (int64_t i = 0; i < count; ++i) offsets[i] = i * step;
  return offsets;
}

}  // namespace tarn::cpu
#endif
