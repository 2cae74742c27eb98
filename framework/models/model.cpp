#include <algorithm>

#include "framework/models/model_impl.hpp"
#include "layers/config/names.hpp"
#include "layers/core/input_layer.hpp"

namespace tarn {

ModelImpl::ModelImpl(const std::string& name) : LayerImpl(name) { report_fallbacks(predictions, "prediction"); }

void ModelImpl::report_fallbacks(capture::PlanCache& plans, const std::string& step) {
  plans.on_fallback = [this, step](const std::string& reason) {
    const std::string message =
        fmt::format("the {} step cannot be recorded, so it runs op by op, which is slower: {}", step, reason);
    const std::lock_guard lock(warnings_mutex_);
    if (std::ranges::count(state().warnings, message) == 0) state().warnings.push_back(message);
  };
}

void ModelImpl::check_name(const Layer& layer) const {
  const auto known = by_name_.find(layer.name());
  if (known != by_name_.end() && known->second != &layer.impl()) {
    fail("two layers are named '{}'; names must be unique within a model", layer.name());
  }
}

void ModelImpl::adopt(const Layer& layer) {
  check_name(layer);
  if (by_name_.emplace(layer.name(), &layer.impl()).second) state().inner.emplace_back("", layer);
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

bool has_user_layer(const Model& model) {
  const Layers all = layers_within(model);
  return std::any_of(all.begin(), all.end(), [](const Layer& layer) { return layer.impl().state().is_users; });
}

Specs known_inputs(const Model& model) {
  Specs specs = model.input_specs();
  if (specs.empty()) fail("model '{}' has no input shape yet; start it with an Input, or give the shape", model.name());
  return specs;
}

Model::Model(const Layer& layer) : Layer(layer) {
  if (!is_model(layer)) fail("{} is not a model", place_of(layer));
}

ModelImpl& Model::model_impl() const { return static_cast<ModelImpl&>(impl()); }
Layers Model::layers() const { return model_impl().layers(); }
Symbols Model::inputs() const { return model_impl().inputs(); }
Symbols Model::outputs() const { return model_impl().outputs(); }
const std::optional<CompileOptions>& Model::compile_options() const { return model_impl().compiled; }

const DataFacts& Model::data_facts() const { return model_impl().data_facts; }
void Model::set_data_facts(const DataFacts& facts) const { model_impl().data_facts = facts; }

Layer Model::get_layer(const std::string& name) const {
  std::vector<std::string> names;
  for (const Layer& layer : layers()) {
    if (layer.name() == name) return layer;
    names.push_back(layer.name());
  }
  fail("model '{}' has no layer named '{}'{}", this->name(), name, suggestion(name, names));
}

Symbol Model::output_of(const std::string& layer_name) const {
  known_inputs(*this);
  const Layers all = layers();
  return model_impl().layer_outputs().at(std::find(all.begin(), all.end(), get_layer(layer_name)) - all.begin()).at(0);
}

Specs Model::input_specs() const {
  Specs specs;
  for (const Symbol& input : inputs()) specs.push_back(input_spec(input.layer()));
  return specs;
}

Specs Model::output_specs() const {
  Specs specs;
  for (const Symbol& output : outputs())
    specs.push_back({output.shape(), is_floating(output.spec().dtype) ? output.layer().dtype() : output.spec().dtype});
  return specs;
}

}  // namespace tarn
