// LP pooling. Powers are taken in float64 and relative to the window's largest magnitude, so that no norm type
// overflows and the result is right to float32's last place.

#include <cmath>
#include <limits>

#include "backends/cpu/pooling/planes.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/pooling/lp_pool.cpp"
#include <hwy/foreach_target.h>

#include <hwy/contrib/math/math-inl.h>

#include "backends/cpu/pooling/row_table.hpp"
#include "backends/cpu/runtime/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tarn::cpu::HWY_NAMESPACE {

using Doubles = hn::ScalableTag<double>;
using HalfFloats = hn::Rebind<float, Doubles>;
using Wide = hn::Vec<Doubles>;
constexpr int64_t wide_lanes = hn::MaxLanes(Doubles());
/// exp of this and of its negative are still normal doubles.
constexpr double wide_exp_limit = 700;

HWY_INLINE Wide wide(double value) { return hn::Set(Doubles(), value); }
HWY_INLINE Wide load_wide(const float* from) { return hn::PromoteTo(Doubles(), hn::LoadU(HalfFloats(), from)); }

/// For a finite base >= 0. A base of 0 gives 0 for every exponent.
HWY_INLINE Wide raised(Wide base, double exponent) {
  const auto is_zero = hn::Eq(base, wide(0));
  if (exponent == 1) return base;
  if (exponent == 2) return base * base;
  if (exponent == 3) return base * base * base;
  if (exponent == 0.5) return hn::Sqrt(base);
  if (exponent == 0) return hn::IfThenZeroElse(is_zero, wide(1));
  const Wide logarithm = hn::Log(Doubles(), hn::IfThenElse(is_zero, wide(1), base)) * wide(exponent);
  return hn::IfThenZeroElse(
      is_zero, hn::Exp(Doubles(), hn::Min(hn::Max(logarithm, wide(-wide_exp_limit)), wide(wide_exp_limit))));
}

/// The windows of one run of outputs.
struct RunWindows {
  const RowTable& table;
  const RowWindow& window;
  const Run& run;
  const float* sample;

  /// Where a lane's tap lies in its row, or -1 past its last tap.
  HWY_INLINE int64_t offset(int64_t lane, int64_t tap) const {
    if (run.kind == Run::Kind::dense) return run.source + lane + tap * table.tap_step;
    return tap < table.tap_counts[run.source + lane] ? table.first_taps[run.source + lane] + tap * table.tap_step : -1;
  }

  /// Calls visit(row's offset in the sample, tap, values), with zeros for the lanes past their last tap.
  template <class Visit>
  HWY_INLINE void for_each_tap(const Visit& visit) const {
    for (const int64_t row : window.rows) {
      const float* values = sample + row * table.input_length;
      for (int64_t tap = 0; tap < run.taps; ++tap) {
        float picked[wide_lanes];
        for (int64_t lane = 0; run.kind != Run::Kind::dense && lane < wide_lanes; ++lane) {
          picked[lane] = offset(lane, tap) < 0 ? 0 : values[offset(lane, tap)];
        }
        visit(row * table.input_length, tap,
              load_wide(run.kind == Run::Kind::dense ? values + offset(0, tap) : picked));
      }
    }
  }

  HWY_INLINE void add_to_tap(Wide terms, int64_t tap, double* row) const {
    if (run.kind == Run::Kind::dense && run.count == wide_lanes) {
      double* target = row + offset(0, tap);
      hn::StoreU(hn::LoadU(Doubles(), target) + terms, Doubles(), target);
      return;
    }
    double each[wide_lanes];
    hn::StoreU(terms, Doubles(), each);
    for (int64_t lane = 0; lane < run.count; ++lane) {
      if (offset(lane, tap) >= 0) row[offset(lane, tap)] += each[lane];
    }
  }

  /// largest * (sum of (|x| / largest)^power)^(1 / power) for each lane. A largest magnitude of 0, infinity or NaN is
  /// the result itself.
  HWY_INLINE Wide norms(double power) const {
    Wide total = wide(0);
    if (power == 1 || power == 2) {  // Float64 holds the square of any float32.
      for_each_tap([&](int64_t /*row*/, int64_t /*tap*/, Wide x) { total = total + raised(hn::Abs(x), power); });
      return raised(total, 1 / power);
    }
    Wide largest = wide(0);
    for_each_tap([&](int64_t /*row*/, int64_t /*tap*/, Wide x) {
      largest = hn::IfThenElse(hn::AndNot(hn::Le(hn::Abs(x), largest), hn::Eq(largest, largest)), hn::Abs(x), largest);
    });
    const auto is_finite_positive =
        hn::And(hn::Gt(largest, wide(0)), hn::Lt(largest, wide(std::numeric_limits<double>::max())));
    const Wide divisor = hn::IfThenElse(is_finite_positive, largest, wide(1));
    for_each_tap([&](int64_t /*row*/, int64_t /*tap*/, Wide x) {
      total = total + raised(hn::IfThenElseZero(is_finite_positive, hn::Abs(x) / divisor), power);
    });
    return hn::IfThenElse(is_finite_positive, largest * raised(total, 1 / power), largest);
  }
};

void lp_pool(const PoolGeometry& g, double power, const float* x, float* y) {
  const RowTable table(g.axes[2], g.channels, wide_lanes, false);
  parallel_for(g.batch * output_rows(g), 8 * sample_cost(g) / output_rows(g), [&](Share share) {
    for_each_row_window(g, share.begin, share.end, [&](const RowWindow& window) {
      for (const Run& run : table.runs) {
        const RunWindows windows{table, window, run, x + window.sample * g.input_cells() * g.channels};
        float norms[wide_lanes];
        hn::StoreU(hn::DemoteTo(HalfFloats(), windows.norms(power)), HalfFloats(), norms);
        std::copy_n(norms, run.count, y + window.output_row * table.output_length + run.target);
      }
    });
  });
}

/// dx = the sum over the windows that hold x of dy * sign(x) * (|x| / norm)^(power - 1).
void lp_pool_gradient(const PoolGeometry& g, double power, const float* x, const float* dy, float* dx) {
  const RowTable table(g.axes[2], g.channels, wide_lanes, false);
  const int64_t sample_length = g.input_cells() * g.channels;
  parallel_for(g.batch, 16 * sample_cost(g), [&](Share share) {
    const Scratch<double> sums(sample_length);
    for (int64_t sample = share.begin; sample < share.end; ++sample) {
      std::fill_n(sums.data(), sample_length, 0.0);
      for_each_row_window(g, sample * output_rows(g), (sample + 1) * output_rows(g), [&](const RowWindow& window) {
        for (const Run& run : table.runs) {
          const RunWindows windows{table, window, run, x + sample * sample_length};
          const Wide norm = windows.norms(power);
          const Wide upstream = load_wide(dy + window.output_row * table.output_length + run.target);
          const Wide inverse = wide(1) / norm;
          windows.for_each_tap([&](int64_t row, int64_t tap, Wide value) {
            // A high power would magnify the rounding of the inverse.
            const Wide quotient = power <= 3 ? hn::Abs(value) * inverse : hn::Abs(value) / norm;
            const Wide ratio = hn::IfThenZeroElse(hn::Eq(value, wide(0)), quotient);
            const Wide slope = hn::IfThenElse(hn::Eq(ratio, ratio), raised(ratio, power - 1), ratio);
            windows.add_to_tap(hn::CopySign(slope, value) * upstream, tap, &sums[row]);
          });
        }
      });
      std::copy_n(sums.data(), sample_length, dx + sample * sample_length);
    }
  });
}

}  // namespace tarn::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tarn::cpu {

HWY_EXPORT(lp_pool);
HWY_EXPORT(lp_pool_gradient);

void CpuBackend::lp_pool(const PoolGeometry& geometry, double power, In x, Out y) {
  if (x.dtype != DType::float32) {
    Backend::lp_pool(geometry, power, x, y);
    return;
  }
  pool_in_best_layout(geometry, std::array{x}, std::array{y},
                      [&](const PoolGeometry& g, std::span<const In> in, std::span<const Out> out) {
                        HWY_DYNAMIC_DISPATCH(lp_pool)(g, power, in[0].as<float>(), out[0].as<float>());
                      });
}

void CpuBackend::lp_pool_gradient(const PoolGeometry& geometry, double power, In x, In dy, Out dx) {
  if (x.dtype != DType::float32) {
    Backend::lp_pool_gradient(geometry, power, x, dy, dx);
    return;
  }
  pool_in_best_layout(geometry, std::array{x, dy}, std::array{dx},
                      [&](const PoolGeometry& g, std::span<const In> in, std::span<const Out> out) {
                        HWY_DYNAMIC_DISPATCH(lp_pool_gradient)
                        (g, power, in[0].as<float>(), in[1].as<float>(), out[0].as<float>());
                      });
}

}  // namespace tarn::cpu
#endif
