#include <algorithm>

#include "backends/support/fail.hpp"
#include "framework/models/custom_model.hpp"
#include "framework/models/model_impl.hpp"
#include "layers/core/input_layer.hpp"

namespace tarn {

ModelImpl::ModelImpl(LayerImpl& layer) : layer_(layer) { report_fallbacks(predictions, "prediction"); }

void ModelImpl::add_warning(const std::string& message) {
  const std::lock_guard lock(warnings_mutex_);
  std::vector<std::string>& warnings = layer_.state().warnings;
  if (std::ranges::count(warnings, message) == 0) warnings.push_back(message);
}

void ModelImpl::report_fallbacks(capture::PlanCache& plans, const std::string& step) {
  plans.on_fallback = [this, step](const std::string& reason) {
    add_warning(fmt::format("the {} step cannot be recorded, so it runs op by op, which is slower: {}", step, reason));
  };
}

Specs ModelImpl::input_specs() const {
  Specs specs;
  for (const Symbol& input : inputs()) specs.push_back(input_spec(input.layer()));
  return specs;
}

Specs ModelImpl::output_specs() const {
  Specs specs;
  for (const Symbol& output : outputs()) {
    // The layer may have been moved to another float type since it was connected.
    const DType dtype = is_floating(output.spec().dtype) ? output.layer().dtype() : output.spec().dtype;
    specs.push_back({output.shape(), dtype});
  }
  return specs;
}

void BuiltinModel::check_name(const Layer& layer) const {
  const auto known = by_name_.find(layer.name());
  if (known != by_name_.end() && known->second != &layer.impl()) {
    fail("two layers are named '{}'; names must be unique within a model", layer.name());
  }
}

void BuiltinModel::adopt(const Layer& layer) {
  check_name(layer);
  const bool is_new = by_name_.emplace(layer.name(), &layer.impl()).second;
  if (is_new) state().inner.emplace_back("", layer);
  state().needs_whole_batch = state().needs_whole_batch || layer.impl().state().needs_whole_batch;
  state().revision.advance();
}

std::vector<std::string> ModelImpl::output_names() const {
  std::vector<std::string> names;
  std::map<std::string, int> counts;
  for (const Symbol& output : outputs()) {
    const std::string& name = output.layer().name();
    const int number = counts[name]++;
    names.push_back(number == 0 ? name : fmt::format("{}_{}", name, number));
  }
  return names;
}

bool is_builtin_model(const Layer& layer) { return dynamic_cast<const BuiltinModel*>(&layer.impl()) != nullptr; }
bool is_model(const Layer& layer) { return is_builtin_model(layer) || custom_model_of(layer) != nullptr; }

bool has_user_layer(const Model& model) {
  return std::ranges::any_of(layers_within(model), [](const Layer& layer) { return layer.impl().state().is_users; });
}

Specs known_inputs(const Model& model) {
  Specs specs = model.input_specs();
  if (!specs.empty()) return specs;
  fail("model '{}' has no input shape yet; {}", model.name(),
       is_builtin_model(model) ? "start it with an Input, or give the shape" : "call or build it first");
}

bool has_made_weights(const Model& model) {
  return model.built() || (!is_builtin_model(model) && !model.weights().empty());
}

void require_weights(const Model& model) {
  if (!has_made_weights(model)) known_inputs(model);
}

Model::Model(const Layer& layer) : Layer(layer) {
  if (!is_model(layer)) fail("{} is not a model", place_of(layer));
}

ModelImpl& Model::model_impl() const {
  if (auto* builtin = dynamic_cast<BuiltinModel*>(&impl())) return *builtin;
  return *custom_model_of(*this);
}

Layers Model::layers() const { return model_impl().layers(); }
Symbols Model::inputs() const { return model_impl().inputs(); }
Symbols Model::outputs() const { return model_impl().outputs(); }
const std::optional<CompileOptions>& Model::compile_options() const { return model_impl().compiled; }

const DataFacts& Model::data_facts() const { return model_impl().data_facts; }
void Model::set_data_facts(const DataFacts& facts) const {
  // The captured steps weigh their metrics by the ignored label.
  if (facts.ignored_class() != data_facts().ignored_class()) model_impl().training.reset();
  model_impl().data_facts = facts;
}

Specs Model::input_specs() const { return model_impl().input_specs(); }
Specs Model::output_specs() const { return model_impl().output_specs(); }

}  // namespace tarn
