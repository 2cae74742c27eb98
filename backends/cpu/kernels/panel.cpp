#include "backends/cpu/kernels/panel.hpp"

#include <tarn/device.hpp>

#include "backends/support/arithmetic.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/kernels/panel.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/runtime/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tarn::cpu::HWY_NAMESPACE {

/// The microkernel: `Rows` by `Vectors` sums stay in registers over the whole depth. Each step loads one row of b and
/// broadcasts one element of a for each row, so 6 by 2 makes 12 multiply-adds from 8 loads.
/// It takes the rows from `first`. `count` is `Rows` or one less; a missing row repeats the last one and is not stored.
template <int Rows, int Vectors>
HWY_INLINE void tile(const PanelProduct& p, int64_t first, int64_t count) {
  const float* rows[Rows];
  Vec sums[Rows][Vectors];
#pragma GCC unroll 8
  for (int r = 0; r < Rows; ++r) {
    rows[r] = p.a + p.a_rows[first + (r + 1 < Rows ? r : count - 1)];
#pragma GCC unroll 4
    for (int v = 0; v < Vectors; ++v) sums[r][v] = p.bias != nullptr ? load(p.bias + v * lanes) : zero();
  }
  const float* b = p.b;
  const int64_t b_pitch = p.b_pitch;
  for (const int64_t offset : p.a_depth) {
    Vec weights[Vectors];
#pragma GCC unroll 4
    for (int v = 0; v < Vectors; ++v) weights[v] = load(b + v * lanes);
#pragma GCC unroll 8
    for (int r = 0; r < Rows; ++r) {
      const Vec value = splat(rows[r][offset]);
#pragma GCC unroll 4
      for (int v = 0; v < Vectors; ++v) sums[r][v] = hn::MulAdd(value, weights[v], sums[r][v]);
    }
    b += b_pitch;
  }
  const int64_t last_lanes = p.columns - (Vectors - 1) * lanes;
  const auto finish = [&, c = p.c, c_rows = p.c_rows + first ](const auto& result) __attribute__((always_inline)) {
#pragma GCC unroll 8
    for (int r = 0; r < Rows; ++r) {
      if (r + 1 == Rows && count < Rows) break;
      float* row = c + c_rows[r];
#pragma GCC unroll 4
      for (int v = 0; v < Vectors; ++v) {
        store(result(sums[r][v], row + v * lanes), row + v * lanes, v + 1 < Vectors ? lanes : last_lanes);
      }
    }
  };
  if (p.accumulate) {
    finish([](Vec sum, const float* old) { return sum + load(old); });
    return;
  }
  if (p.relu) {
    finish([](Vec sum, const float* /*old*/) { return relu(sum); });
    return;
  }
  finish([](Vec sum, const float* /*old*/) { return sum; });
}

/// All rows of a product that is at most `Vectors` vectors wide.
template <int Vectors>
HWY_NOINLINE void column_of_tiles(const PanelProduct& p) {
  constexpr int tallest = Vectors == widest_tile ? 6 : 8;
  int64_t first = 0;
  int64_t left = std::ssize(p.a_rows);

  // A last tile of one or two rows would wait on its own sums, so the two last tiles share their rows.
  for (; left > tallest + 2 || left == tallest || left == tallest - 1; first += tallest, left -= tallest) {
    tile<tallest, Vectors>(p, first, std::min<int64_t>(left, tallest));
  }
  if constexpr (tallest == 8) {
    if (left > 4) {
      tile<6, Vectors>(p, first, std::min<int64_t>(left, 6));
      first += 6;
      left -= 6;
    }
  }
  for (; left > 2; first += 4, left -= 4) tile<4, Vectors>(p, first, std::min<int64_t>(left, 4));
  if (left > 0) tile<2, Vectors>(p, first, left);
}

void multiply_panel(const PanelProduct& product) {
  PanelProduct p = product;
  for (int64_t done = 0; done < product.columns; done += widest_tile * lanes) {
    p.columns = std::min(product.columns - done, widest_tile * lanes);
    p.b = product.b + done;
    p.c = product.c + done;
    p.bias = product.bias != nullptr ? product.bias + done : nullptr;
    switch (ceil_divide(p.columns, lanes)) {
      case 1: column_of_tiles<1>(p); break;
      case 2: column_of_tiles<2>(p); break;
      case 3: column_of_tiles<std::min(3, widest_tile)>(p); break;
      default: column_of_tiles<widest_tile>(p);
    }
  }
}

int64_t panel_width() { return widest_tile * lanes; }
const char* instruction_set() { return HWY_TARGET == HWY_AVX3 ? "AVX-512" : hwy::TargetName(HWY_TARGET); }

}  // namespace tarn::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tarn::cpu {

HWY_EXPORT(multiply_panel);
HWY_EXPORT(panel_width);
HWY_EXPORT(instruction_set);

void multiply_panel(const PanelProduct& product) { HWY_DYNAMIC_DISPATCH(multiply_panel)(product); }
int64_t panel_width() { return HWY_DYNAMIC_DISPATCH(panel_width)(); }

std::string CpuBackend::description() const {
  return fmt::format("{}, {} thread{}", HWY_DYNAMIC_DISPATCH(instruction_set)(), thread_count(),
                     thread_count() == 1 ? "" : "s");
}

std::vector<int64_t> even_offsets(int64_t count, int64_t step) {
  std::vector<int64_t> offsets(count);
  for (int64_t i = 0; i < count; ++i) offsets[i] = i * step;
  return offsets;
}

namespace {

/// A multiple of every instruction set's lanes, unless the panel itself is narrower.
int64_t padded_width(int64_t columns, int64_t width) { return std::min(width, round_up(columns, cache_line_floats)); }

}  // namespace

void Panels::pack(const float* source, int64_t depth_step, std::span<const int64_t> column_offsets,
                  float* packed) const {
  parallel_for(depth_, columns_, [&](Share rows) {
    for (int64_t first = 0; first < columns_; first += width_) {
      const int64_t count = std::min(width_, columns_ - first);
      const int64_t pitch = padded_width(count, width_);
      const int64_t* offsets = &column_offsets[first];
      const bool is_dense = offsets[count - 1] - offsets[0] == count - 1;
      for (int64_t k = rows.begin; k < rows.end; ++k) {
        float* row = packed + first * depth_ + k * pitch;
        if (is_dense) {
          std::copy_n(source + k * depth_step + offsets[0], count, row);
        } else {
          for (int64_t j = 0; j < count; ++j) row[j] = source[k * depth_step + offsets[j]];
        }
        std::fill(row + count, row + pitch, 0.0F);
      }
    }
  });
}

void Panels::multiply(const float* packed, PanelProduct product) const {
  for (int64_t first = 0; first < columns_; first += width_) {
    product.columns = std::min(width_, columns_ - first);
    product.b = packed + first * depth_;
    product.b_pitch = padded_width(product.columns, width_);
    multiply_panel(product);
    product.c += product.columns;
    if (product.bias != nullptr) product.bias += product.columns;
  }
}

}  // namespace tarn::cpu
#endif
