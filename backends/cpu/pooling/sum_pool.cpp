// Average pooling and its gradient, which is a window sum over the transposed tables.

#include "backends/cpu/pooling/planes.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/pooling/sum_pool.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/pooling/row_pool-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tarn::cpu::HWY_NAMESPACE {

struct SumRow {
  using Value = Vec;
  const float* values;

  HWY_INLINE Vec at(int64_t offset) const { return load(values + offset); }
  HWY_INLINE Vec gather(IntVec offsets) const { return hn::GatherIndex(Floats(), values, offsets); }
  static HWY_INLINE Vec none() { return zero(); }
  static HWY_INLINE Vec merge(Vec a, Vec b) { return a + b; }
  static HWY_INLINE Vec merge_first(Mask inside, Vec b) { return hn::IfThenElseZero(inside, b); }
  static HWY_INLINE Vec merge_if(Mask inside, Vec a, Vec b) { return a + hn::IfThenElseZero(inside, b); }

  struct Spill {
    float values[2 * lanes] = {};
    explicit HWY_INLINE Spill(Vec value) { store(value, values); }
    HWY_INLINE SumRow row() const { return {values}; }
  };
};

/// total = the sum of the rows of `sample`, each times weight(row).
template <class Weight>
void sum_rows(const float* sample, std::span<const int64_t> rows, int64_t length, const Weight& weight, float* total) {
  if (std::ssize(rows) > 4 * longest_chain) {
    const Scratch<float> second(length + lanes);
    sum_rows(sample, rows.first(rows.size() / 2), length, weight, total);
    sum_rows(sample, rows.subspan(rows.size() / 2), length, weight, second.data());
    fill_vectors(total, 0, length, [&](int64_t i) { return load(total + i) + load(&second[i]); });
    return;
  }
  in_row_groups(std::ssize(rows), [&](int64_t first, auto size, auto is_first) {
    const float* sources[size];
    Vec weights[size];
    for (int r = 0; r < size; ++r) {
      sources[r] = sample + rows[first + r] * length;
      weights[r] = weight(rows[first + r]);
    }
    float* const sums = total;
    for (int64_t i = 0, end = length; i < end; i += lanes) {
      Vec sum = load(sources[0] + i) * weights[0];
      for (int r = 1; r < size; ++r) sum = hn::MulAdd(load(sources[r] + i), weights[r], sum);
      store(is_first ? sum : sum + load(sums + i), sums + i);
    }
  });
}

void fill_divisors(const PoolAxis& axis, int64_t channels, float* divisors) {
  for (const Window& window : axis.windows) {
    divisors = std::fill_n(divisors, channels, static_cast<float>(window.divisor));
  }
}

/// If one window holds all of a one-channel plane, its divisor, and otherwise 0. Such a plane is one run of memory,
/// which costs far less than its short rows.
float whole_plane_divisor(const PoolGeometry& g) {
  double divisor = g.channels == 1 ? 1 : 0;
  for (const PoolAxis& axis : g.axes) {
    if (axis.output_size() != 1 || axis.windows[0].count != axis.input_size) return 0;
    divisor *= static_cast<double>(axis.windows[0].divisor);
  }
  return static_cast<float>(divisor);
}

void average_planes(int64_t count, int64_t plane_size, float divisor, const float* x, float* y) {
  parallel_for(count, plane_size, [&](Share share) {
    for (int64_t i = share.begin; i < share.end; ++i) {
      const SumRow plane{x + i * plane_size};
      const Vec whole = merge_dense(plane, 0, lanes, plane_size / lanes);
      y[i] = lane_sum(SumRow::merge_if(first_lanes(plane_size % lanes), whole, plane.at(plane_size / lanes * lanes))) /
             divisor;
    }
  });
}

void spread_over_planes(int64_t count, int64_t plane_size, float divisor, const float* dy, float* dx) {
  parallel_for(count, plane_size, [&](Share share) {
    for (int64_t i = share.begin; i < share.end; ++i) {
      fill_vectors(dx + i * plane_size, 0, plane_size,
                   [value = splat(dy[i] / divisor)](int64_t /*offset*/) { return value; });
    }
  });
}

void average_pool(const PoolGeometry& g, const float* x, float* y) {
  if (const float divisor = whole_plane_divisor(g); divisor != 0) {
    average_planes(g.batch, g.input_cells(), divisor, x, y);
    return;
  }
  const RowTable table(g.axes[2], g.channels, lanes);
  const Scratch<float> divisors(table.output_length, 1.0F);
  fill_divisors(g.axes[2], g.channels, divisors.data());
  parallel_for(g.batch * output_rows(g), sample_cost(g) / output_rows(g), [&](Share share) {
    const Scratch<float> folded(table.input_length + lanes, 0.0F);
    for_each_row_window(g, share.begin, share.end, [&](const RowWindow& window) {
      const float* sample = x + window.sample * g.input_cells() * g.channels;
      const float* row = sample + window.rows[0] * table.input_length;
      if (window.rows.size() > 1) {
        sum_rows(
            sample, window.rows, table.input_length, [](int64_t /*row*/) { return splat(1); }, folded.data());
        row = folded.data();
      }
      const Vec vertical = splat(static_cast<float>(window.divisor));
      pool_row(
          SumRow{row}, table,
          [&, result = y + window.output_row * table.output_length, across = divisors.data()](const Run& run, Vec sum) {
            store(sum / (load(across + run.target) * vertical), result + run.target, run.count);
          });
    });
  });
}

void average_pool_gradient(const PoolGeometry& g, const float* dy, float* dx) {
  if (const float divisor = whole_plane_divisor(g); divisor != 0) {
    spread_over_planes(g.batch, g.input_cells(), divisor, dy, dx);
    return;
  }
  const PoolGeometry transposed_geometry{
      g.batch, g.channels, {transposed(g.axes[0]), transposed(g.axes[1]), transposed(g.axes[2])}};
  const RowTable table(transposed_geometry.axes[2], g.channels, lanes);
  const Scratch<float> inverse_divisors(table.input_length, 1.0F);
  fill_divisors(g.axes[2], g.channels, inverse_divisors.data());
  fill_vectors(inverse_divisors.data(), 0, table.input_length,
               [&](int64_t i) { return splat(1) / load(&inverse_divisors[i]); });
  std::vector<float> inverse_row_divisors;
  for_each_row_window(g, 0, output_rows(g), [&](const RowWindow& window) {
    inverse_row_divisors.push_back(static_cast<float>(1 / window.divisor));
  });

  parallel_for(g.batch * input_rows(g), sample_cost(g) / input_rows(g), [&](Share share) {
    const Scratch<float> folded(table.input_length + lanes, 0.0F);
    RowWindow previous{.sample = -1, .rows = {}};
    for_each_row_window(transposed_geometry, share.begin, share.end, [&](const RowWindow& window) {
      float* result = dx + window.output_row * table.output_length;
      if (window.rows.empty()) {
        std::fill_n(result, table.output_length, 0.0F);
      } else if (window.sample == previous.sample && window.rows == previous.rows) {
        // Rows under the same windows have the same gradient.
        std::copy_n(dx + previous.output_row * table.output_length, table.output_length, result);
      } else {
        float* sums = folded.data();
        sum_rows(
            dy + window.sample * g.output_cells() * g.channels, window.rows, table.input_length,
            [&](int64_t row) { return splat(inverse_row_divisors[row]); }, sums);
        fill_vectors(sums, 0, table.input_length,
                     [sums, across = inverse_divisors.data()](int64_t i) { return load(sums + i) * load(across + i); });
        pool_row(SumRow{sums}, table,
                 [result](const Run& run, Vec sum) { store(sum, result + run.target, run.count); });
        previous = window;
      }
    });
  });
}

}  // namespace tarn::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tarn::cpu {

HWY_EXPORT(average_pool);
HWY_EXPORT(average_pool_gradient);

void CpuBackend::average_pool(const PoolGeometry& geometry, In x, Out y) {
  if (x.dtype != DType::float32) {
    Backend::average_pool(geometry, x, y);
    return;
  }
  pool_in_best_layout(geometry, std::array{x}, std::array{y},
                      [&](const PoolGeometry& g, std::span<const In> in, std::span<const Out> out) {
                        HWY_DYNAMIC_DISPATCH(average_pool)(g, in[0].as<float>(), out[0].as<float>());
                      });
}

void CpuBackend::average_pool_gradient(const PoolGeometry& geometry, In dy, Out dx) {
  if (dy.dtype != DType::float32) {
    Backend::average_pool_gradient(geometry, dy, dx);
    return;
  }
  pool_in_best_layout(geometry, std::array{dy}, std::array{dx},
                      [&](const PoolGeometry& g, std::span<const In> in, std::span<const Out> out) {
                        HWY_DYNAMIC_DISPATCH(average_pool_gradient)(g, in[0].as<float>(), out[0].as<float>());
                      });
}

}  // namespace tarn::cpu
#endif
