#include <tarn/ops.hpp>

#include <algorithm>

#include "backends/support/fail.hpp"
#include "framework/models/classes.hpp"

namespace tarn {

std::vector<ClassScore> classify_image(const Model& model, const std::string& path) {
  const Tensor image = ops::expand_dims(load_image(path, image_options(model)), 0);
  if (class_count(model) == 0) {
    fail("the model's output has shape {}; a classifier has one output of (batch, classes)",
         model.output_specs()[0].shape);
  }
  const Tensor predictions = at_place(path, [&] { return model.predict(image); });
  const std::vector<double> probabilities = class_probabilities(model, predictions).to_vector<double>();
  const std::vector<std::string> names = class_names(model);
  std::vector<ClassScore> scores;
  for (int64_t i = 0; i < std::ssize(probabilities); ++i) scores.push_back({i, names[i], probabilities[i]});
  std::stable_sort(scores.begin(), scores.end(),
                   [](const ClassScore& a, const ClassScore& b) { return a.probability > b.probability; });
  return scores;
}

}  // namespace tarn
