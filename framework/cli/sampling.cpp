#include "framework/cli/sampling.hpp"

#include <tarn/tasks.hpp>

#include <cmath>

#include "framework/cli/settings.hpp"
#include "framework/data/tables/csv_cells.hpp"
#include "framework/models/classes.hpp"

namespace tarn::cli {

void SamplingFlags::add_flags(CLI::App& app) {
  add_repeated_flag(app, "--augment", augment, "Random changes to training batches, with commas between")
      ->delimiter(',')
      ->check(CLI::IsMember({"flip", "translate", "rotate", "zoom", "crop", "color", "erase", "mixup", "cutmix"}));
  add_repeated_flag(app, "--class-weight", class_weight, "balanced, or a weight for each class, with commas between")
      ->delimiter(',');
  CLI::Option* split_flag =
      app.add_option("--validation-split", validation_split, "Validate on this share of the samples, from the end")
          ->check(CLI::Range(0.0, 1.0));
  app.add_flag("--stratify", stratify, "Take that share from each class")->needs(split_flag);
}

Dataset SamplingFlags::with_augmentation(const Model& model, const Dataset& data, int64_t seed) const {
  if (augment.empty()) return data;
  return in_context("--augment", [&] {
    AugmentOptions options = augment_options(augment);
    options.seed = seed;
    if (options.mixup > 0 || options.cutmix > 0) options.class_count = allow_soft_labels(model);
    if (is_channels_first(model)) options.data_format = "channels_first";
    const Shape input = model.input_specs().at(0).shape;
    if (input.rank() == 4) options.image_shape = input.from(1);
    // Steps with features have the rank of a grey image, and so do volumes without an axis of channels.
    const bool only_blends = augment == std::vector<std::string>{"mixup"};
    if (input.rank() != 4 && !data.facts().images && !only_blends) {
      const Tensor first = data.get(0, 1).x[0];
      if (input.rank() > 4 || first.dtype() != DType::uint8 || first.rank() < 3) {
        fail("all but mixup need images, and the model's input has shape {}", input);
      }
    }
    return augmented(data, options);
  });
}

std::map<int64_t, double> SamplingFlags::class_weights(const Model& model, const Dataset& data) const {
  if (class_weight.empty()) return {};
  return in_context("--class-weight", [&] {
    if (class_count(model) > 0 && task_of(model) != Task::classes)
      fail("the model's targets are not one class for each sample");
    const std::vector<std::string> names = class_names(model);
    std::map<int64_t, double> weights;
    if (class_weight == std::vector<std::string>{"balanced"}) {
      const auto training_part = [&] {
        return (stratify ? data.stratified_split(validation_split) : data.split(validation_split)).first;
      };
      weights = balanced_class_weights(validation_split > 0 ? training_part() : data);
      std::vector<std::string> words;
      for (const auto& [label, weight] : weights) words.push_back(fmt::format("{:.3g}", weight));
      tell("the classes that have samples weigh " + comma_separated(words));
      return weights;
    }
    if (!names.empty() && names.size() != class_weight.size()) {
      fail("the model has {} classes, but {} weights were given", names.size(), class_weight.size());
    }
    for (const std::string& text : class_weight) {
      const std::optional<WrittenNumber> number = parse_number(text, '.');
      if (!number || number->value < 0) fail("expected balanced, or numbers from 0 up, got '{}'", text);
      weights.emplace(weights.size(), number->value);
    }
    return weights;
  });
}

}  // namespace tarn::cli
