// A small window belongs to one thread, and a large one to many. A gradient is gathered by the thread of each input
// position from the windows that hold it, so it needs no atomics and is the same in every run.

#include "backends/core/scalar_math.hpp"
#include "backends/cuda/fold.hpp"
#include "backends/cuda/pool_tables.hpp"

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
  TARN_HOST_DEVICE void finish(int64_t output, const Box& /*window*/, const Total& total) const {
    y[output] = total.value;
    if (indices != nullptr) indices[output] = total.cell;
  }
};

struct Average : FloatSum {
  float* y;

  TARN_HOST_DEVICE static float of(float value, int64_t /*cell*/) { return value; }
  TARN_HOST_DEVICE void finish(int64_t output, const Box& window, float total) const {
    y[output] = total / (window.z.divisor * window.y.divisor * window.x.divisor);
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
  TARN_HOST_DEVICE void finish(int64_t output, const Box& /*window*/, const Total& total) const {
    y[output] = total.largest == 0 ? 0 : total.largest * std::pow(total.sum, 1 / power);
  }
};

template <class Rule>
struct Pooling {
  using Total = typename Rule::Total;
  PoolTables tables;
  const float* x;
  Rule rule;

  TARN_HOST_DEVICE Total tap(const Box& window, int z, int y, int column) const {
    const int64_t cell = tables.tap_cell(window, z, y, column);
    return rule.of(x[window.origin + cell * tables.inputs.channels.value()], cell);
  }

  /// As one thread's work.
  TARN_HOST_DEVICE void operator()(int64_t output) const {
    const Box window = tables.outputs.box(output);
    Total total = rule.none();
    for (int z = 0; z < window.z.count; ++z) {
      for (int y = 0; y < window.y.count; ++y) {
        Total row = tap(window, z, y, 0);
        for (int column = 1; column < window.x.count; ++column) row = rule.join(row, tap(window, z, y, column));
        total = rule.join(total, row);
      }
    }
    rule.finish(output, window, total);
  }

  /// As a Fold.
  struct Terms {
    const Pooling& pooling;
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
    rule.finish(output, tables.outputs.box(output), total);
  }
};

template <class Rule>
void pool(Context& context, const PoolGeometry& g, In x, const Rule& rule, bool may_split = true) {
  const Context::Session session(context);
  const Pooling<Rule> pooling{{context, g}, x.as<float>(), rule};
  const int64_t outputs = g.batch * g.output_cells() * g.channels;
  const int64_t taps = pooling.tables.most_taps();
  constexpr int64_t most_taps_per_thread = 48;
  if (taps <= most_taps_per_thread) {
    launch(context, outputs, pooling);
  } else {
    launch_fold(context, {outputs, taps, g.channels}, pooling, may_split);
  }
}

/// These three give one window's term in the gradient of one input.
struct MaxGradient {
  const int32_t* indices;
  TARN_HOST_DEVICE float operator()(const float* dy, int64_t output, int64_t /*input*/, int64_t cell,
                                    float /*divisor*/) const {
    return indices[output] == cell ? dy[output] : 0;
  }
};

struct AverageGradient {
  TARN_HOST_DEVICE float operator()(const float* dy, int64_t output, int64_t /*input*/, int64_t /*cell*/,
                                    float divisor) const {
    return dy[output] / divisor;
  }
};

struct NormGradient {
  float power;
  const float* x;
  const float* norms;
  TARN_HOST_DEVICE float operator()(const float* dy, int64_t output, int64_t input, int64_t /*cell*/,
                                    float /*divisor*/) const {
    return x[input] == 0
               ? 0
               : dy[output] * std::copysign(std::pow(std::abs(x[input]) / norms[output], power - 1), x[input]);
  }
};

template <class Term>
struct PoolingGradient {
  PoolTables tables;
  const float* dy;
  Term term;
  float* dx;

  TARN_HOST_DEVICE void operator()(int64_t input) const {
    int64_t cell = 0;
    const Box cover = tables.inputs.box(input, &cell);
    const PoolSide& outputs = tables.outputs;
    float total = 0;
    for (int z = cover.z.first; z < cover.z.first + cover.z.count; ++z) {
      for (int y = cover.y.first; y < cover.y.first + cover.y.count; ++y) {
        const float vertical = outputs.spans[0][z].divisor * outputs.spans[1][y].divisor;
        float row = 0;
        for (int x = cover.x.first; x < cover.x.first + cover.x.count; ++x) {
          row += term(dy, cover.origin + outputs.cell(z, y, x) * outputs.channels.value(), input, cell,
                      vertical * outputs.spans[2][x].divisor);
        }
        total += row;
      }
    }
    dx[input] = total;
  }
};

template <class Term>
void pool_gradient(Context& context, const PoolGeometry& g, In dy, const Term& term, Out dx) {
  const Context::Session session(context);
  launch(context, dx.size(), PoolingGradient<Term>{{context, g}, dy.as<float>(), term, dx.as<float>()});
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
