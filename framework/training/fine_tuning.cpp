#include "framework/training/fine_tuning.hpp"

#include <tarn/capture.hpp>
#include <tarn/ops.hpp>
#include <tarn/tape.hpp>

#include <algorithm>

#include "backends/support/fail.hpp"
#include "framework/models/head.hpp"
#include "framework/training/samples.hpp"
#include "layers/base/call_scope.hpp"

namespace tarn {
namespace {

constexpr double later_rate_factor = 0.1;
constexpr int64_t most_feature_bytes = int64_t{1} << 30;

Model model_of_head(const Model& model) {
  const std::vector<const LayerCall*> calls = head_calls(model);
  const Symbol input = Input(calls.front()->inputs[0].shape().from(1), {.dtype = model.dtype()});
  Symbols values{input};
  for (const LayerCall* call : calls) values = call->layer.connect(values, call->arguments);
  Model head(input, values, model.name() + "_head");
  head.to(model.device());
  return head;
}

/// A dataset that augments its samples gives other values at each reading.
bool gives_same_samples(const Dataset& data, int64_t count) {
  const auto are_equal = [](const Tensor& a, const Tensor& b) {
    return a.spec() == b.spec() && ops::min(a == b).item<bool>();
  };
  const Examples first = data.get(0, count);
  const Examples again = data.get(0, count);
  return std::ranges::equal(first.x, again.x, are_equal) && std::ranges::equal(first.y, again.y, are_equal);
}

Dataset read_into_memory(const Dataset& data, int64_t batch_size) {
  std::vector<Examples> batches;
  for (int64_t first = 0; first < data.size(); first += batch_size) {
    batches.push_back(data.get(first, std::min(data.size(), first + batch_size)));
  }
  Examples all;
  for (const auto member : {&Examples::x, &Examples::y, &Examples::sample_weight}) {
    for (size_t i = 0; i < (batches[0].*member).size(); ++i) {
      Tensors parts;
      for (const Examples& batch : batches) parts.push_back((batch.*member)[i]);
      (all.*member).push_back(ops::concatenate(parts));
    }
  }
  return Dataset(all, data.facts());
}

}  // namespace

FineTuning::FineTuning(const Model& model)
    : model_(model),
      first_of_head_(head_calls(model).front()->layer),
      head_(model_of_head(model)),
      whole_optimizer_(model.compile_options().value().optimizer) {
  CompileOptions settings = model.compile_options().value();
  if (!whole_optimizer_.config()["config"]["learning_rate"].is_number()) {
    fail(
        "after freeze_epochs, training continues at a tenth of the learning rate, which must be a number and no "
        "schedule");
  }
  model.set_trainable(true);
  settings.optimizer = Optimizer(whole_optimizer_.config());
  head_.compile(settings);
  whole_rate_ = whole_optimizer_.learning_rate();
  whole_optimizer_.set_learning_rate(later_rate_factor * whole_rate_);
  fix_statistics(true);
}

FineTuning::~FineTuning() {
  fix_statistics(false);
  whole_optimizer_.set_learning_rate(whole_rate_);
}

void FineTuning::fix_statistics(bool are_fixed) const {
  for (const Layer& layer : layers_within(model_)) {
    LayerState& state = layer.impl().state();
    state.has_fixed_statistics = are_fixed;
    state.revision.advance();
  }
}

Dataset FineTuning::features_of(const Dataset& data, bool is_training, int64_t batch_size) const {
  const Layers of_head = layers_within(head_);
  const bool draws_numbers =
      is_training && std::ranges::any_of(layers_within(model_), [&](const Layer& layer) {
        return !layer.impl().state().seed_states.empty() && std::ranges::count(of_head, layer) == 0;
      });
  // The head's own work is dead code in this step.
  const TensorFunction compute_features = [model = model_, first = first_of_head_, draws_numbers](const Tensors& x) {
    const NoGradient no_gradient;
    Tensor features;
    CallScope scope;
    scope.observer = [&](const Layer& layer, const Tensors& inputs, const CallOptions& /*options*/) {
      if (layer == first) features = inputs[0];
    };
    model.call(x, {.training = draws_numbers});
    return Tensors{features};
  };
  const CapturedStep step(compute_features);
  Dataset features = data.map([model = model_, step](const Examples& batch) {
    const Tensors x = Samples{fitted_inputs(model, batch.x)}.on(model.device()).x;
    return Examples{{step(x)[0].to(Device::host())}, batch.y, batch.sample_weight};
  });
  const int64_t sample_size = head_.input_specs()[0].shape.from(1).size();
  const bool fits = sample_size != unknown && sample_size <= most_feature_bytes / size_of(model_.dtype()) / data.size();
  const bool is_augmented = is_training && data.impl().in_epoch(0) != nullptr;
  if (draws_numbers || is_augmented || !fits || !gives_same_samples(data, std::min(batch_size, data.size())))
    return features;
  return read_into_memory(features, batch_size);
}

Logs FineTuning::train_head(const Training& training, const FitOptions& options) {
  if (!features_) {
    features_ = features_of(training.data, true, options.batch_size);
    if (training.validation) validation_features_ = features_of(*training.validation, false, options.batch_size);
  }
  const History history = head_.fit(*features_, {.epochs = training.epoch + 1,
                                                 .batch_size = options.batch_size,
                                                 .shuffle = options.shuffle,
                                                 .class_weight = options.class_weight,
                                                 .initial_epoch = training.epoch,
                                                 .validation_dataset = validation_features_,
                                                 .distributed = options.distributed});
  Logs logs;
  for (const auto& [name, values] : history) logs.entry(name) = values.back();
  return logs;
}

Variables FineTuning::optimizer_variables() const {
  return head_.compile_options().value().optimizer.variables(head_.trainable_weights());
}

CallbackState FineTuning::state() const {
  const Variables variables = optimizer_variables();
  return {{}, Tensors(variables.begin(), variables.end())};
}

void FineTuning::restore(const CallbackState& state) {
  const Variables variables = optimizer_variables();
  for (size_t i = 0; i < variables.size(); ++i) variables[i].assign(state.tensors.at(i));
}

}  // namespace tarn
