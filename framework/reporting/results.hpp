// The part of a report that shows how a model does on some data. There is one function for each kind of target.
#pragma once

#include <tarn/model.hpp>

#include "backends/support/fail.hpp"
#include "framework/reporting/html.hpp"

namespace tarn {

struct Results {
  std::string sections;
  html::Table classes{};  ///< A head, and a row for each class or label, if there are any.
};

/// `samples` names the data, as "100 validation samples".
Results class_results(const Model& model, const Dataset& data, const std::string& samples);
Results label_results(const Model& model, const Dataset& data, const std::string& samples);
Results number_results(const Model& model, const Dataset& data, const std::string& samples);
Results mask_results(const Model& model, const Dataset& data, const std::string& samples);
Results image_results(const Model& model, const Dataset& data, const std::string& samples);

/// Calls visit(first row, targets, predictions) for each batch of a model with one output.
template <class Visit>
void for_each_prediction(const Model& model, const Dataset& data, int64_t batch_size, const Visit& visit) {
  for (int64_t first = 0; first < data.size(); first += batch_size) {
    const Examples examples = data.get(first, std::min(data.size(), first + batch_size));
    visit(first, examples.y.at(0).to(Device::host()),
          model.predict(examples.x, {.batch_size = batch_size})[0].to(Device::host()));
  }
}

/// With three decimals, or empty for a share of nothing.
inline std::string share_text(int64_t part, int64_t whole) {
  return whole == 0 ? "" : fmt::format("{:.3f}", static_cast<double>(part) / static_cast<double>(whole));
}

/// One sample's input as (height, width, channels) from 0 to 255, or no tensor if it is no image.
Tensor shown_input(const Model& model, const Examples& sample);

}  // namespace tarn
