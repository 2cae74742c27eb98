#include <tarn/ops.hpp>

#include <cmath>

#include "backends/support/arithmetic.hpp"
#include "framework/models/classes.hpp"
#include "framework/reporting/results.hpp"

namespace tarn {
namespace {

constexpr int64_t most_plots = 12;
constexpr int64_t most_points = 1000;

/// One output's errors, and some of its points.
struct Agreement {
  double count = 0;
  double mean = 0;
  double variation = 0;  ///< The sum of the targets' squared distances from their mean.
  double absolute_errors = 0;
  double squared_errors = 0;
  std::vector<html::Point> points{};

  void add(double target, double prediction) {
    const double step = target - mean;
    mean += step / ++count;
    variation += step * (target - mean);
    absolute_errors += std::abs(prediction - target);
    squared_errors += (prediction - target) * (prediction - target);
  }
};

}  // namespace

Results number_results(const Model& model, const Dataset& data, const std::string& samples) {
  constexpr int64_t batch = 128;
  const int64_t width = model.output_specs()[0].shape[1];
  const int64_t stride = ceil_divide(data.size(), most_points);
  std::vector<Agreement> outputs(std::min(width, most_plots));
  for_each_prediction(model, data, batch, [&](int64_t first, const Tensor& targets, const Tensor& predictions) {
    const std::vector<double> wanted = ops::reshape(targets, predictions.shape()).to_vector<double>();
    const std::vector<double> got = predictions.to_vector<double>();
    for (int64_t row = 0; row < predictions.shape()[0]; ++row) {
      for (int64_t k = 0; k < std::ssize(outputs); ++k) {
        outputs[k].add(wanted[row * width + k], got[row * width + k]);
        if ((first + row) % stride == 0)
          outputs[k].points.push_back(
              {wanted[row * width + k], got[row * width + k], data.impl().source_of(first + row)});
      }
    }
  });
  const std::vector<std::string>& names = model.data_facts().label_columns;
  html::Table rows{{"Output", "Mean absolute error", "Root mean squared error", "R²"}};
  std::string plots;
  for (size_t k = 0; k < outputs.size(); ++k) {
    const Agreement& output = outputs[k];
    const std::string name = k < names.size() ? names[k] : fmt::format("output {}", k);
    rows.push_back({name, fmt::format("{:.4g}", output.absolute_errors / output.count),
                    fmt::format("{:.4g}", std::sqrt(output.squared_errors / output.count)),
                    output.variation > 0 ? fmt::format("{:.3f}", 1 - output.squared_errors / output.variation) : ""});
    plots += html::section(name, html::scatter(name, output.points));
  }
  std::string remarks =
      width > most_plots ? fmt::format("<p>These are the first {} of {} outputs.</p>", most_plots, width) : "";
  if (stride > 1) remarks += fmt::format("<p>The plots show one sample in {}.</p>", stride);
  return {html::section("Predictions against targets on " + samples, html::table(rows, 1) + remarks) +
          html::row(plots)};
}

}  // namespace tarn
