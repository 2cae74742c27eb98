#include "backends/support/fail.hpp"
#include "framework/models/model_config.hpp"
#include "framework/models/model_impl.hpp"
#include "framework/models/weight_audit.hpp"
#include "layers/core/input_layer.hpp"

namespace tarn {
namespace {

class SequentialImpl final : public BuiltinModel {
 public:
  using BuiltinModel::BuiltinModel;

  std::string class_name() const override { return "Sequential"; }
  Origin origin() const override { return {"keras"}; }

  void add(const Layer& layer) {
    check_name(layer);
    for (const Layer& part : layers_within(layer)) {
      if (&part.impl() == this) fail("model '{}' cannot contain itself", state().name);
    }
    if (is_input_layer(layer)) {
      if (!stages_.empty() || !layers_.empty()) {
        fail("input '{}' must be the first layer of a Sequential", layer.name());
      }
      state().dtype = layer.dtype();
      stages_ = {{start_graph(layer)}};
      state().built = true;
    } else {
      if (!stages_.empty()) stages_.push_back(layer.connect(stages_.back()));
      layers_.push_back(layer);
      state().dtype = promote_types(state().dtype, layer.dtype());
    }
    if (state().is_placed) layer.to(state().device);
    adopt(layer);
  }

  void build(const Specs& inputs) override {
    if (inputs.size() != 1) fail("a Sequential takes one input, got {}", inputs.size());
    const InputLayer input({inputs[0].shape.with(0, unknown), dtype(), state().name + "_input"});
    std::vector<Symbols> stages{{start_graph(input)}};
    for (const Layer& layer : layers_) stages.push_back(layer.connect(stages.back()));
    adopt(input);
    stages_ = stages;
  }

  Tensors call(const Tensors& given, const CallOptions& options) const override {
    CallOptions inner = options;
    inner.arguments = {};
    Tensors values = inputs()[0].layer().call(given, inner);
    for (const Layer& layer : layers_) values = layer.call(values, inner);
    return values;
  }

  Config get_config() const override {
    Config::Items described;
    for (const Layer& layer : with_input(layers_)) described.push_back(describe_layer(layer));
    return Config::object({{"layers", Config::list(described)}});
  }

  Layers layers() const override { return layers_; }
  Symbols inputs() const override { return stages_.empty() ? Symbols() : stages_.front(); }
  Symbols outputs() const override { return stages_.empty() ? Symbols() : stages_.back(); }
  std::vector<Symbols> layer_outputs() const override {
    return {stages_.begin() + (stages_.empty() ? 0 : 1), stages_.end()};
  }

  Model with_front_layers(const std::function<Layer()>& make) const override {
    Layers all = layers_;
    all.insert(all.begin(), make());
    return Sequential(with_input(all), state().name);
  }

 private:
  Layers with_input(Layers layers) const {
    if (!stages_.empty()) layers.insert(layers.begin(), inputs()[0].layer());
    return layers;
  }

  Layers layers_;
  std::vector<Symbols> stages_;  ///< The input and then each layer's outputs, once the input is known.
};

}  // namespace

Sequential::Sequential(const Layers& layers, const std::string& name)
    : Model(Layer(std::make_shared<SequentialImpl>(name))) {
  for (const Layer& layer : layers) add(layer);
  warn_of_unregistered_weights(*this);
}

void Sequential::add(const Layer& layer) const { static_cast<SequentialImpl&>(impl()).add(layer); }

}  // namespace tarn
