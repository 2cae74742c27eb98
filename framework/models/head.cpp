#include "framework/models/head.hpp"

#include <tarn/pretrained.hpp>

#include "backends/support/fail.hpp"

namespace tarn {
namespace {

/// From the first call whose layer has weights, or holds some, to the model's output.
std::vector<const LayerCall*> last_calls(const Model& model) {
  if (!is_builtin_model(model)) fail("{} is a C++ class, which has no graph to find a head in", place_of(model));
  known_inputs(model);
  const Symbols outputs = model.outputs();
  if (outputs.size() != 1) fail("model '{}' has {} outputs, and so no single head", model.name(), outputs.size());
  std::vector<const LayerCall*> calls{outputs[0].call().get()};
  while (calls.front()->layer.weights().empty()) {
    const LayerCall& call = *calls.front();
    if (call.inputs.empty()) fail("model '{}' has no layer with weights", model.name());
    if (call.inputs.size() > 1 || call.outputs.size() > 1) {
      fail(
          "{} joins or splits branches behind the last layer with weights, so there is no single head; in C++, grow "
          "one from output_of()",
          place_of(call.layer));
    }
    calls.insert(calls.begin(), call.inputs[0].call().get());
  }
  return calls;
}

const char* size_key_of(const Layer& head) {
  const Config config = head.get_config();
  if (head.class_name() == "Dense") return "units";
  if (config.contains("filters") && !config.contains("return_sequences")) return "filters";
  fail("the last layer with weights is {}; expected a dense layer or a convolution", place_of(head));
}

Layer with_option(const Layer& layer, const char* key, const Config& value) {
  Config description = serialize_layer(layer);
  Config config = description["config"];
  config.set(key, value);
  config.set("trainable", true);
  description.set("config", config);
  Layer changed = layer_from_config(description);
  changed.to(layer.device());
  return changed;
}

/// A Reshape behind the head lists its old size.
Layer fitted_to_head(const Layer& layer, int64_t old_units, int64_t units) {
  if (layer.class_name() != "Reshape") return layer;
  std::vector<int64_t> sizes;
  from_config(layer.get_config()["target_shape"], sizes);
  const auto last = std::find(sizes.rbegin(), sizes.rend(), old_units);
  if (last != sizes.rend()) *last = units;
  return with_option(layer, "target_shape", to_config(sizes));
}

}  // namespace

std::vector<const LayerCall*> head_calls(const Model& model) {
  std::vector<const LayerCall*> calls = last_calls(model);
  if (is_model(calls.front()->layer)) {
    std::vector<const LayerCall*> inner = head_calls(Model(calls.front()->layer));
    inner.insert(inner.end(), calls.begin() + 1, calls.end());
    return inner;
  }
  if (calls.front()->inputs.size() != 1) fail("the head, {}, has several inputs", place_of(calls.front()->layer));
  while (calls.front()->inputs[0].layer().class_name().ends_with("Dropout")) {
    calls.insert(calls.begin(), calls.front()->inputs[0].call().get());
  }
  return calls;
}

int64_t head_units(const Model& model) {
  const Layer head = last_calls(model).front()->layer;
  return is_model(head) ? head_units(Model(head)) : head.get_config()[size_key_of(head)].as_integer();
}

void forget_classes(const Model& model) {
  DataFacts facts = model.data_facts();
  facts.class_names.clear();
  facts.label_values.clear();
  facts.label_columns.clear();
  facts.label_separator.reset();
  facts.ignore_label.reset();
  facts.targets = TargetKind::labels;
  facts.gives_numbers = false;
  model.set_data_facts(facts);
}

Model with_new_head(const Model& model, int64_t units) {
  const std::vector<const LayerCall*> calls = last_calls(model);
  const Layer& old = calls.front()->layer;
  const Layer fresh = is_model(old) ? with_new_head(Model(old), units) : with_option(old, size_key_of(old), units);
  Symbols values = fresh.connect(calls.front()->inputs, calls.front()->arguments);
  for (auto call = calls.begin() + 1; call != calls.end(); ++call) {
    values = fitted_to_head((*call)->layer, head_units(model), units).connect(values, (*call)->arguments);
  }
  Model result(model.inputs(), values, model.name());
  result.impl().state().device = model.device();
  result.set_data_facts(model.data_facts());
  forget_classes(result);
  if (std::optional<CompileOptions> settings = model.compile_options()) {
    if (settings->optimizer.is_supported()) settings->optimizer = Optimizer(settings->optimizer.config());
    result.compile(*settings);
  }
  return result;
}

}  // namespace tarn
