#include "framework/formats/onnx/resampling.hpp"

#include <cmath>

#include "backends/support/fail.hpp"

namespace tarn::onnx {
namespace {

/// Of a matrix with one weight for each output and input.
constexpr int64_t most_dense_weights = int64_t{1} << 20;

enum class Filter { nearest, bilinear, other };

struct Table {
  int64_t inputs;
  int64_t outputs;
  int64_t taps;
  Integers sources;
  std::vector<double> weights;

  Table(const Tensor& listed_sources, const Tensor& listed_weights, int64_t input_count)
      : inputs(input_count),
        outputs(listed_sources.shape()[0]),
        taps(listed_sources.shape()[1]),
        sources(listed_sources.to_vector<int64_t>()),
        weights(listed_weights.to_vector<double>()) {}

  double weight(int64_t output, int64_t input) const {
    double total = 0;
    for (int64_t i = output * taps; i < (output + 1) * taps; ++i) total += sources[i] == input ? weights[i] : 0;
    return total;
  }

  /// Both filters put the pixels' centres at halves.
  Filter filter() const {
    constexpr double rounding = 1e-6;
    if (taps > 2) return Filter::other;
    for (int64_t i = 0; i < outputs; ++i) {
      if (taps == 1) {
        if (weight(i, (2 * i + 1) * inputs / (2 * outputs)) != 1) return Filter::other;
        continue;
      }
      const double centre = static_cast<double>((2 * i + 1) * inputs) / static_cast<double>(2 * outputs) - 0.5;
      const double inside = std::clamp(centre, 0.0, static_cast<double>(inputs - 1));
      const auto first = static_cast<int64_t>(inside);
      const double share = inside - static_cast<double>(first);
      const double error = std::abs(weight(i, first) - (1 - share)) + std::abs(weight(i, first + 1) - share);
      if (error > rounding) return Filter::other;
    }
    return taps == 1 ? Filter::nearest : Filter::bilinear;
  }
};

/// x is (outer, inputs, inner), and Resize wants an image: (outer, 1, inputs, inner).
Value resized(Graph& g, const Value& x, Filter filter, const Value& scales, const Value& sizes) {
  const bool is_nearest = filter == Filter::nearest;
  Values inputs{g.node("Unsqueeze", {x, g.integers({1})}), Value(), scales};
  if (!sizes.name.empty()) inputs.push_back(sizes);
  const Value y = g.node("Resize", inputs,
                         {{"mode", is_nearest ? "nearest" : "linear"},
                          {"coordinate_transformation_mode", is_nearest ? "asymmetric" : "half_pixel"},
                          {"nearest_mode", "floor"}});
  return g.node("Squeeze", {y, g.integers({1})});
}

/// A convolution whose channels are the axis.
Value multiplied(Graph& g, const Value& x, const Table& table) {
  std::vector<float> matrix(table.outputs * table.inputs);
  for (int64_t i = 0; i < std::ssize(table.sources); ++i) {
    matrix[i / table.taps * table.inputs + table.sources[i]] += static_cast<float>(table.weights[i]);
  }
  const Value kernel = g.constant(Tensor({table.outputs, table.inputs, 1, 1}, matrix, Device::host()));
  const Value last_axis = g.integers({3});
  const Value y = g.node("Conv", {g.node("Unsqueeze", {x, last_axis}), kernel}, {{"kernel_shape", Integers{1, 1}}});
  return g.node("Squeeze", {y, last_axis});
}

}  // namespace

bool has_resize_form(const ir::Resample& kind, const Tensor& sources, const Tensor& weights, int64_t inputs) {
  if (kind.is_transposed || !sources.defined() || !weights.defined()) return false;
  const Table table(sources, weights, inputs);
  return table.inputs * table.outputs <= most_dense_weights || table.filter() != Filter::other;
}

Value translate_resample(const Call& call) {
  using enum ir::Resample::Operand;
  Graph& g = call.graph;
  const Table table(call.constants[sources], call.constants[weights], call.first_shape[1]);
  const Filter filter = table.filter();
  const FreeSize& inputs = call.input_shapes[x][1];
  const FreeSize& outputs = call.output_shapes[0][1];
  const int64_t factor = table.outputs / table.inputs;
  const auto is_multiple = [&](int64_t before, int64_t after) { return after == factor * before; };
  if (filter != Filter::other && std::ranges::equal(inputs.trials, outputs.trials, is_multiple)) {
    const std::vector<float> scales{1, 1, static_cast<float>(factor), 1};
    return resized(g, call.inputs[x], filter, g.constant(Tensor({4}, scales, Device::host())), Value());
  }
  if (inputs.is_fixed() && table.inputs * table.outputs <= most_dense_weights)
    return multiplied(g, call.inputs[x], table);
  if (filter == Filter::other || !outputs.is_fixed()) {
    fail("ONNX resizes a free axis only by nearest or plain bilinear, to a fixed size or by a whole factor; {}",
         fixed_sizes_advice);
  }
  if (filter == Filter::nearest) return nearest_at_free_size(g, call.inputs[x], table.outputs);
  FreeShape image = call.output_shapes[0];
  image.sizes.insert(image.sizes.begin() + 1, FreeSize{{1}});
  return resized(g, call.inputs[x], filter, Value(), g.sizes(image));
}

}  // namespace tarn::onnx
