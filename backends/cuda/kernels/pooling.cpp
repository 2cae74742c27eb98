// A small window belongs to one thread, and a large one to many. A gradient is gathered by the thread of each input
// position from the windows that hold it, so it needs no atomics and is the same in every run.

#include "backends/core/scalar_math.hpp"
#include "backends/cuda/kernels/fold.hpp"
#include "backends/cuda/kernels/pool_tables.hpp"

namespace tarn::cuda {
namespace {

struct Maximum {
  struct Total {
    float value;
    int32_t cell;  ///< -1 for none. Positions past 31 bits occur only without indices, where any will do.
  };
  float* y;
  int32_t* indices;

  TARN_HOST_DEVICE static Total none() { return {0, -1}; }
  TARN_HOST_DEVICE static Total of(float value, int64_t cell) {
    return {value, static_cast<int32_t>(cell & INT32_MAX)};
  }
  TARN_HOST_DEVICE static Total join(const Total& a, const Total& b) {
    if (a.cell < 0 || b.cell < 0) return a.cell < 0 ? b : a;
    if (beats(Reduction::max, b.value, a.value)) return b;
    const bool wins_tie = b.cell < a.cell && !beats(Reduction::max, a.value, b.value);
    return wins_tie ? b : a;
  }
  template <int Lanes>
  TARN_HOST_DEVICE void finish(int64_t output, const Box& /*window*/, const std::array<Total, Lanes>& totals) const {
    store(each_lane<Lanes>([&](int lane) { return totals[lane].value; }), y + output);
    if (indices != nullptr) store(each_lane<Lanes>([&](int lane) { return totals[lane].cell; }), indices + output);
  }
};

struct Average : FloatSum {
  float* y;

  TARN_HOST_DEVICE static float of(float value, int64_t /*cell*/) { return value; }
  template <int Lanes>
  TARN_HOST_DEVICE void finish(int64_t output, const Box& window, const std::array<float, Lanes>& totals) const {
    const float divisor = window.z.divisor * window.y.divisor * window.x.divisor;
    store(each_lane<Lanes>([&](int lane) { return totals[lane] / divisor; }), y + output);
  }
};

/// The powers are relative to the largest magnitude, so that none overflows.
struct Norm {
  struct Total {
    float largest;
    float sum;
  };
  float power;
  float* y;

  TARN_HOST_DEVICE static Total none() { return {0, 0}; }
  TARN_HOST_DEVICE static Total of(float value, int64_t /*cell*/) { return {std::abs(value), 1}; }
  TARN_HOST_DEVICE Total join(const Total& a, const Total& b) const {
    const bool is_second = beats(Reduction::max, b.largest, a.largest);
    const Total& high = is_second ? b : a;
    const Total& low = is_second ? a : b;
    if (low.largest == 0 || !(high.largest < INFINITY)) return high;
    return {high.largest, high.sum + low.sum * std::pow(low.largest / high.largest, power)};
  }
  TARN_HOST_DEVICE float root_of(const Total& total) const {
    return total.largest == 0 ? 0 : total.largest * std::pow(total.sum, 1 / power);
  }
  template <int Lanes>
  TARN_HOST_DEVICE void finish(int64_t output, const Box& /*window*/, const std::array<Total, Lanes>& totals) const {
    store(each_lane<Lanes>([&](int lane) { return root_of(totals[lane]); }), y + output);
  }
};

/// A thread takes a whole window of `Lanes` neighbouring channels.
template <class Rule, int Lanes>
struct PoolSmallWindows {
  using Totals = std::array<typename Rule::Total, Lanes>;
  PoolTables tables;
  const float* x;
  Rule rule;

  TARN_HOST_DEVICE Totals tap(const Box& window, int z, int y, int column) const {
    const int64_t cell = tables.tap_cell(window, z, y, column);
    const Floats<Lanes> values = load<Lanes>(x + window.origin + cell * tables.inputs.channels.value());
    Totals totals;
    TARN_UNROLL
    for (int lane = 0; lane < Lanes; ++lane) totals[lane] = rule.of(values[lane], cell);
    return totals;
  }

  TARN_HOST_DEVICE void join_into(Totals& totals, const Totals& more) const {
    TARN_UNROLL
    for (int lane = 0; lane < Lanes; ++lane) totals[lane] = rule.join(totals[lane], more[lane]);
  }

  TARN_HOST_DEVICE void operator()(int64_t pack) const {
    const Box window = tables.outputs.box(pack * Lanes);
    Totals totals;
    TARN_UNROLL
    for (int lane = 0; lane < Lanes; ++lane) totals[lane] = rule.none();
    for (int z = 0; z < window.z.count; ++z) {
      for (int y = 0; y < window.y.count; ++y) {
        Totals row = tap(window, z, y, 0);
        for (int column = 1; column < window.x.count; ++column) join_into(row, tap(window, z, y, column));
        join_into(totals, row);
      }
    }
    rule.template finish<Lanes>(pack * Lanes, window, totals);
  }
};

/// A Fold over the taps of each window.
template <class Rule>
struct PoolLargeWindows {
  using Total = typename Rule::Total;
  PoolTables tables;
  const float* x;
  Rule rule;

  TARN_HOST_DEVICE Total tap(const Box& window, int z, int y, int column) const {
    const int64_t cell = tables.tap_cell(window, z, y, column);
    return rule.of(x[window.origin + cell * tables.inputs.channels.value()], cell);
  }

  struct Terms {
    const PoolLargeWindows& pooling;
    Box window;

    TARN_HOST_DEVICE Total operator()(int64_t z) const {
      const auto column = static_cast<int>(pooling.tables.longest[2].divmod(z));
      const auto y = static_cast<int>(pooling.tables.longest[1].divmod(z));
      const bool is_inside = z < window.z.count && y < window.y.count && column < window.x.count;
      return is_inside ? pooling.tap(window, static_cast<int>(z), y, column) : pooling.none();
    }
  };
  TARN_HOST_DEVICE Total none() const { return rule.none(); }
  TARN_HOST_DEVICE Total join(const Total& a, const Total& b) const { return rule.join(a, b); }
  TARN_HOST_DEVICE Terms terms(int64_t output) const { return {*this, tables.outputs.box(output)}; }
  TARN_HOST_DEVICE void finish(int64_t output, const Total& total) const {
    rule.template finish<1>(output, tables.outputs.box(output), {total});
  }
};

template <class Rule>
void pool(Context& context, const PoolGeometry& g, In x, const Rule& rule, bool may_split = true) {
  const Context::Session session(context);
  const PoolTables tables(context, g);
  const int64_t outputs = g.batch * g.output_cells() * g.channels;
  const int64_t taps = tables.most_taps();
  constexpr int64_t most_taps_per_thread = 48;
  if (taps <= most_taps_per_thread) {
    with_lanes(g.channels, [&]<int Lanes>() {
      launch(context, outputs / Lanes, PoolSmallWindows<Rule, Lanes>{tables, x.as<float>(), rule});
    });
  } else {
    launch_fold(context, {outputs, taps, g.channels}, PoolLargeWindows<Rule>{tables, x.as<float>(), rule}, may_split);
  }
}

/// One window, and one input that it holds.
struct Overlap {
  int64_t output;
  int64_t input;
  int64_t cell;  ///< The input's place among the flattened spatial axes.
  float divisor;
};

/// These three give the window's term in the input's gradient.
struct MaxGradient {
  const int32_t* indices;

  template <int Lanes>
  TARN_HOST_DEVICE Floats<Lanes> operator()(const Floats<Lanes>& dy, const Overlap& at) const {
    const Pack<int32_t, Lanes> chosen = load<Lanes>(indices + at.output);
    return each_lane<Lanes>([&](int lane) { return chosen[lane] == at.cell ? dy[lane] : 0; });
  }
};

struct AverageGradient {
  template <int Lanes>
  TARN_HOST_DEVICE Floats<Lanes> operator()(const Floats<Lanes>& dy, const Overlap& at) const {
    return each_lane<Lanes>([&](int lane) { return dy[lane] / at.divisor; });
  }
};

struct NormGradient {
  float power;
  const float* x;
  const float* norms;

  template <int Lanes>
  TARN_HOST_DEVICE Floats<Lanes> operator()(const Floats<Lanes>& dy, const Overlap& at) const {
    const Floats<Lanes> values = load<Lanes>(x + at.input);
    const Floats<Lanes> norm = load<Lanes>(norms + at.output);
    return each_lane<Lanes>([&](int lane) {
      const float value = values[lane];
      return value == 0 ? 0 : dy[lane] * std::copysign(std::pow(std::abs(value) / norm[lane], power - 1), value);
    });
  }
};

template <class Term, int Lanes>
struct PoolingGradient {
  PoolTables tables;
  const float* dy;
  Term term;
  float* dx;

  TARN_HOST_DEVICE void operator()(int64_t pack) const {
    const int64_t input = pack * Lanes;
    int64_t cell = 0;
    const Box cover = tables.inputs.box(input, &cell);
    const PoolSide& outputs = tables.outputs;
    Floats<Lanes> total = splat<Lanes>(0);
    for (int z = cover.z.first; z < cover.z.first + cover.z.count; ++z) {
      for (int y = cover.y.first; y < cover.y.first + cover.y.count; ++y) {
        const float vertical = outputs.spans[0][z].divisor * outputs.spans[1][y].divisor;
        Floats<Lanes> row = splat<Lanes>(0);
        for (int x = cover.x.first; x < cover.x.first + cover.x.count; ++x) {
          const int64_t output = cover.origin + outputs.cell(z, y, x) * outputs.channels.value();
          row = row + term(load<Lanes>(dy + output), {output, input, cell, vertical * outputs.spans[2][x].divisor});
        }
        total = total + row;
      }
    }
    store(total, dx + input);
  }
};

template <class Term>
void pool_gradient(Context& context, const PoolGeometry& g, In dy, const Term& term, Out dx) {
  const Context::Session session(context);
  with_lanes(g.channels, [&]<int Lanes>() {
    launch(context, dx.size() / Lanes,
           PoolingGradient<Term, Lanes>{{context, g}, dy.as<float>(), term, dx.as<float>()});
  });
}

}  // namespace

void CudaBackend::max_pool(const PoolGeometry& geometry, In x, Out y, Out indices) {
  if (x.dtype != DType::float32) {
    Backend::max_pool(geometry, x, y, indices);
    return;
  }
  pool(context_, geometry, x, Maximum{y.as<float>(), indices.as<int32_t>()});
}

void CudaBackend::max_pool_gradient(const PoolGeometry& geometry, In dy, In indices, Out dx) {
  if (dy.dtype != DType::float32) {
    Backend::max_pool_gradient(geometry, dy, indices, dx);
    return;
  }
  pool_gradient(context_, geometry, dy, MaxGradient{indices.as<int32_t>()}, dx);
}

void CudaBackend::average_pool(const PoolGeometry& geometry, In x, Out y) {
  if (x.dtype != DType::float32) {
    Backend::average_pool(geometry, x, y);
    return;
  }
  pool(context_, geometry, x, Average{{}, y.as<float>()});
}

void CudaBackend::average_pool_gradient(const PoolGeometry& geometry, In dy, Out dx) {
  if (dy.dtype != DType::float32) {
    Backend::average_pool_gradient(geometry, dy, dx);
    return;
  }
  pool_gradient(context_, geometry, dy, AverageGradient{}, dx);
}

void CudaBackend::lp_pool(const PoolGeometry& geometry, double power, In x, Out y) {
  if (x.dtype != DType::float32) {
    Backend::lp_pool(geometry, power, x, y);
    return;
  }
  pool(context_, geometry, x, Norm{static_cast<float>(power), y.as<float>()});
}

void CudaBackend::lp_pool_gradient(const PoolGeometry& geometry, double power, In x, In dy, Out dx) {
  if (x.dtype != DType::float32) {
    Backend::lp_pool_gradient(geometry, power, x, dy, dx);
    return;
  }
  const Context::Session session(context_);
  auto* norms = static_cast<float*>(context_.workspace({dy.size() * size_of(dy.dtype)})[0]);
  pool(context_, geometry, x, Norm{static_cast<float>(power), norms}, false);
  pool_gradient(context_, geometry, dy, NormGradient{static_cast<float>(power), x.as<float>(), norms}, dx);
}

}  // namespace tarn::cuda
