#include "backends/reference/arrays.hpp"

namespace tarn::reference {
namespace {

/// One window of one channel.
struct Cells {
  int64_t output = 0;           ///< Its place in the flat output.
  int64_t origin = 0;           ///< The place of its channel's cell 0 in the flat input.
  std::vector<int64_t> inputs;  ///< Its places in the flat input, in row-major order.
  double divisor = 1;
};

template <class Visit>
void for_each_window(const PoolGeometry& geometry, Visit visit) {
  const auto& [depth, height, width] = geometry.axes;
  Cells cells;
  for (int64_t sample = 0; sample < geometry.batch; ++sample) {
    for (int64_t position = 0; position < geometry.output_cells(); ++position) {
      const Window& d = depth.windows[position / width.output_size() / height.output_size()];
      const Window& h = height.windows[position / width.output_size() % height.output_size()];
      const Window& w = width.windows[position % width.output_size()];
      cells.divisor = static_cast<double>(d.divisor) * static_cast<double>(h.divisor) * static_cast<double>(w.divisor);
      for (int64_t channel = 0; channel < geometry.channels; ++channel, ++cells.output) {
        cells.origin = sample * geometry.input_cells() * geometry.channels + channel;
        cells.inputs.clear();
        for (int64_t tap = 0; tap < d.count * h.count * w.count; ++tap) {
          const int64_t z = d.start + tap / w.count / h.count * depth.step;
          const int64_t y = h.start + tap / w.count % h.count * height.step;
          const int64_t x = w.start + tap % w.count * width.step;
          const int64_t cell = (z * height.input_size + y) * width.input_size + x;
          cells.inputs.push_back(cells.origin + cell * geometry.channels);
        }
        visit(cells);
      }
    }
  }
}

/// Scaled by the largest magnitude, so that no power overflows.
double lp_norm(const xt::xtensor<double, 1>& values, const Cells& cells, double power) {
  double largest = 0;
  for (const int64_t input : cells.inputs) largest = evaluate(Binary::maximum, largest, std::abs(values(input)));
  if (largest == 0 || !std::isfinite(largest)) return largest;
  double total = 0;
  for (const int64_t input : cells.inputs) total += std::pow(std::abs(values(input)) / largest, power);
  return largest * std::pow(total, 1 / power);
}

}  // namespace

void ReferenceBackend::max_pool(const PoolGeometry& geometry, In x, Out y, Out indices) {
  const auto values = load_as(x, x.size());
  auto maxima = zeros(y.size());
  for_each_window(geometry, [&](const Cells& cells) {
    int64_t best = cells.inputs.front();
    for (const int64_t input : cells.inputs) best = beats(Reduction::max, values(input), values(best)) ? input : best;
    maxima(cells.output) = values(best);
    if (indices) indices.as<int32_t>()[cells.output] = static_cast<int32_t>((best - cells.origin) / geometry.channels);
  });
  store(maxima, y);
}

void ReferenceBackend::max_pool_gradient(const PoolGeometry& geometry, In dy, In indices, Out dx) {
  const auto upstream = load_as(dy, dy.size());
  auto sums = zeros(dx.size());
  for_each_window(geometry, [&](const Cells& cells) {
    sums(cells.origin + indices.as<int32_t>()[cells.output] * geometry.channels) += upstream(cells.output);
  });
  store(sums, dx);
}

void ReferenceBackend::average_pool(const PoolGeometry& geometry, In x, Out y) {
  const auto values = load_as(x, x.size());
  auto means = zeros(y.size());
  for_each_window(geometry, [&](const Cells& cells) {
    for (const int64_t input : cells.inputs) means(cells.output) += values(input);
    means(cells.output) /= cells.divisor;
  });
  store(means, y);
}

void ReferenceBackend::average_pool_gradient(const PoolGeometry& geometry, In dy, Out dx) {
  const auto upstream = load_as(dy, dy.size());
  auto sums = zeros(dx.size());
  for_each_window(geometry, [&](const Cells& cells) {
    for (const int64_t input : cells.inputs) sums(input) += upstream(cells.output) / cells.divisor;
  });
  store(sums, dx);
}

void ReferenceBackend::lp_pool(const PoolGeometry& geometry, double power, In x, Out y) {
  const auto values = load_as(x, x.size());
  auto norms = zeros(y.size());
  for_each_window(geometry, [&](const Cells& cells) { norms(cells.output) = lp_norm(values, cells, power); });
  store(norms, y);
}

void ReferenceBackend::lp_pool_gradient(const PoolGeometry& geometry, double power, In x, In dy, Out dx) {
  const auto values = load_as(x, x.size());
  const auto upstream = load_as(dy, dy.size());
  auto sums = zeros(dx.size());
  for_each_window(geometry, [&](const Cells& cells) {
    const double norm = lp_norm(values, cells, power);
    for (const int64_t input : cells.inputs) {
      if (values(input) == 0) continue;
      const double slope = std::copysign(std::pow(std::abs(values(input)) / norm, power - 1), values(input));
      sums(input) += upstream(cells.output) * slope;
    }
  });
  store(sums, dx);
}

}  // namespace tarn::reference
