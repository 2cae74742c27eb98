#include "framework/model_impl.hpp"
#include "layers/config/names.hpp"
#include "layers/core/input_layer.hpp"

namespace tarn {

void ModelImpl::check_name(const Layer& layer) const {
  const auto known = by_name_.find(layer.name());
  if (known != by_name_.end() && known->second != &layer.impl()) {
    fail("two layers are named '{}'; names must be unique within a model", layer.name());
  }
}

void ModelImpl::adopt(const Layer& layer) {
  check_name(layer);
  if (by_name_.emplace(layer.name(), &layer.impl()).second) state().inner.emplace_back("", layer);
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
Specs Model::output_specs() const { return model_impl().output_specs(); }
const std::optional<CompileOptions>& Model::compile_options() const { return model_impl().compiled; }

Layer Model::get_layer(const std::string& name) const {
  std::vector<std::string> names;
  for (const Layer& layer : layers()) {
    if (layer.name() == name) return layer;
    names.push_back(layer.name());
  }
  fail("model '{}' has no layer named '{}'{}", this->name(), name, suggestion(name, names));
}

Specs Model::input_specs() const {
  Specs specs;
  for (const Layer& layer : model_impl().input_layers()) specs.push_back(input_spec(layer));
  return specs;
}

}  // namespace tarn
