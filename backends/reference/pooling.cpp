#include "backends/reference/arrays.hpp"

namespace tarn::reference {
namespace {

/// One window of one channel.
struct ChannelWindow {
  int64_t output = 0;           ///< Its offset in the flat output.
  int64_t origin = 0;           ///< The offset of its channel's position 0 in the flat input.
  std::vector<int64_t> inputs;  ///< Its offsets in the flat input, in row-major order.
  double divisor = 1;
};

template <class Visit>
void for_each_window(const PoolGeometry& geometry, Visit visit) {
  const auto& [depth, height, width] = geometry.axes;
  ChannelWindow window;
  for (int64_t sample = 0; sample < geometry.batch; ++sample) {
    for (int64_t position = 0; position < geometry.output_cells(); ++position) {
      const Window& d = depth.windows[position / width.output_size() / height.output_size()];
      const Window& h = height.windows[position / width.output_size() % height.output_size()];
      const Window& w = width.windows[position % width.output_size()];
      window.divisor = static_cast<double>(d.divisor) * static_cast<double>(h.divisor) * static_cast<double>(w.divisor);
      for (int64_t channel = 0; channel < geometry.channels; ++channel) {
        window.origin = sample * geometry.input_cells() * geometry.channels + channel;
        window.inputs.clear();
        for (int64_t tap = 0; tap < d.count * h.count * w.count; ++tap) {
          const int64_t z = d.start + tap / w.count / h.count * depth.step;
          const int64_t y = h.start + tap / w.count % h.count * height.step;
          const int64_t x = w.start + tap % w.count * width.step;
          const int64_t cell = (z * height.input_size + y) * width.input_size + x;
          window.inputs.push_back(window.origin + cell * geometry.channels);
        }
        visit(window);
        ++window.output;
      }
    }
  }
}

/// Scaled by the largest magnitude, so that no power overflows.
double lp_norm(const xt::xtensor<double, 1>& values, const ChannelWindow& window, double power) {
  double largest = 0;
  for (const int64_t input : window.inputs) largest = evaluate(Binary::maximum, largest, std::abs(values(input)));
  if (largest == 0 || !std::isfinite(largest)) return largest;
  double total = 0;
  for (const int64_t input : window.inputs) total += std::pow(std::abs(values(input)) / largest, power);
  return largest * std::pow(total, 1 / power);
}

}  // namespace

void ReferenceBackend::max_pool(const PoolGeometry& geometry, In x, Out y, Out indices) {
  const auto values = load_as(x, x.size());
  auto maxima = zeros(y.size());
  for_each_window(geometry, [&](const ChannelWindow& window) {
    int64_t best = window.inputs.front();
    for (const int64_t input : window.inputs) best = beats(Reduction::max, values(input), values(best)) ? input : best;
    maxima(window.output) = values(best);
    if (indices) {
      indices.as<int32_t>()[window.output] = static_cast<int32_t>((best - window.origin) / geometry.channels);
    }
  });
  store(maxima, y);
}

void ReferenceBackend::max_pool_gradient(const PoolGeometry& geometry, In dy, In indices, Out dx) {
  const auto upstream = load_as(dy, dy.size());
  auto sums = zeros(dx.size());
  for_each_window(geometry, [&](const ChannelWindow& window) {
    sums(window.origin + indices.as<int32_t>()[window.output] * geometry.channels) += upstream(window.output);
  });
  store(sums, dx);
}

void ReferenceBackend::average_pool(const PoolGeometry& geometry, In x, Out y) {
  const auto values = load_as(x, x.size());
  auto means = zeros(y.size());
  for_each_window(geometry, [&](const ChannelWindow& window) {
    for (const int64_t input : window.inputs) means(window.output) += values(input);
    means(window.output) /= window.divisor;
  });
  store(means, y);
}

void ReferenceBackend::average_pool_gradient(const PoolGeometry& geometry, In dy, Out dx) {
  const auto upstream = load_as(dy, dy.size());
  auto sums = zeros(dx.size());
  for_each_window(geometry, [&](const ChannelWindow& window) {
    for (const int64_t input : window.inputs) sums(input) += upstream(window.output) / window.divisor;
  });
  store(sums, dx);
}

void ReferenceBackend::lp_pool(const PoolGeometry& geometry, double power, In x, Out y) {
  const auto values = load_as(x, x.size());
  auto norms = zeros(y.size());
  for_each_window(geometry,
                  [&](const ChannelWindow& window) { norms(window.output) = lp_norm(values, window, power); });
  store(norms, y);
}

void ReferenceBackend::lp_pool_gradient(const PoolGeometry& geometry, double power, In x, In dy, Out dx) {
  const auto values = load_as(x, x.size());
  const auto upstream = load_as(dy, dy.size());
  auto sums = zeros(dx.size());
  for_each_window(geometry, [&](const ChannelWindow& window) {
    const double norm = lp_norm(values, window, power);
    for (const int64_t input : window.inputs) {
      if (values(input) == 0) continue;
      const double slope = std::copysign(std::pow(std::abs(values(input)) / norm, power - 1), values(input));
      sums(input) += upstream(window.output) * slope;
    }
  });
  store(sums, dx);
}

}  // namespace tarn::reference
