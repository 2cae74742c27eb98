#include "backends/reference/arrays.hpp"

namespace tarn::reference {
namespace {

using Cube = xt::xtensor<double, 3>;

Cube load_split(In view, AxisSplit split) { return load_as(view, split.outer, split.size, split.inner); }
Cube load_channels(In view) { return load_as(view, 1, view.size(), 1); }

Cube channel_sums(const Cube& values) {
  Cube sums = zeros(1, values.shape(1), 1);
  for (size_t i = 0; i < values.size(); ++i) sums.flat(i / values.shape(2) % values.shape(1)) += values.flat(i);
  return sums;
}

/// Stores result(line) for each line along the middle axis; line(j) is its element j.
template <class Result>
void for_each_line(AxisSplit split, In x, Out y, Result result) {
  with_wide_type(x.dtype, [&]<class T>(T) {
    const auto values = load_as<T>(x, split.outer, split.size, split.inner);
    std::vector<T> results;
    for (int64_t o = 0; o < split.outer; ++o) {
      for (int64_t i = 0; i < split.inner; ++i) results.push_back(result([&](int64_t j) { return values(o, j, i); }));
    }
    store_elements(results.data(), results.size(), y);
  });
}

}  // namespace

void ReferenceBackend::reduce(Reduction code, AxisSplit split, In x, Out y) {
  for_each_line(split, x, y, [&](auto line) {
    auto total = line(0);
    for (int64_t j = 1; j < split.size; ++j) total = evaluate(step_of(code), total, line(j));
    return total;
  });
}

void ReferenceBackend::arg_reduce(Reduction code, AxisSplit split, In x, Out y) {
  for_each_line(split, x, y, [&](auto line) {
    int64_t best = 0;
    for (int64_t j = 1; j < split.size; ++j) best = beats(code, line(j), line(best)) ? j : best;
    return best;
  });
}

void ReferenceBackend::softmax(bool take_log, In x, Out y) {
  const int64_t size = x.shape()[-1];
  auto values = load_as(x, x.size() / size, size);
  for (size_t row = 0; row < values.shape(0); ++row) {
    const std::span<double> line(&values(row, 0), size);
    const double largest = *std::max_element(line.begin(), line.end());
    double total = 0;
    for (const double value : line) total += std::exp(value - largest);
    for (double& value : line) value = take_log ? value - largest - std::log(total) : std::exp(value - largest) / total;
  }
  store(values, y);
}

void ReferenceBackend::channel_moments(AxisSplit split, In x, Out mean, Out variance) {
  const Cube values = load_split(x, split);
  const auto count = static_cast<double>(split.outer * split.inner);
  const Cube means = channel_sums(values) / count;
  store(means, mean);
  store(channel_sums(xt::square(values - means)) / count, variance);
}

void ReferenceBackend::batch_norm(AxisSplit split, bool relu, In x, In mean, In inverse_deviation, In gamma, In beta,
                                  In residual, Out y) {
  const Cube scale = load_channels(inverse_deviation) * load_channels(gamma);
  Cube values = (load_split(x, split) - load_channels(mean)) * scale + load_channels(beta);
  for (size_t i = 0; residual && i < values.size(); ++i) {
    values.flat(i) += residual.dtype == DType::float32 ? residual.as<float>()[i] : residual.as<double>()[i];
  }
  for (double& value : values.storage()) value = relu ? evaluate(Unary::relu, value) : value;
  store(values, y);
}

void ReferenceBackend::batch_norm_sums(AxisSplit split, In dy, In x, In mean, Out plain, Out centered) {
  const Cube upstream = load_split(dy, split);
  store(channel_sums(upstream), plain);
  store(channel_sums(upstream * (load_split(x, split) - load_channels(mean))), centered);
}

void ReferenceBackend::batch_norm_gradient(AxisSplit split, In dy, In x, In mean, In a, In b, In c, Out dx) {
  const Cube centered = load_split(x, split) - load_channels(mean);
  store(load_channels(a) * load_split(dy, split) + load_channels(b) * centered + load_channels(c), dx);
}

}  // namespace tarn::reference
