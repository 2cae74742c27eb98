#include "backends/fail.hpp"
#include "framework/model_config.hpp"
#include "framework/model_impl.hpp"
#include "layers/core/input_layer.hpp"

namespace tarn {
namespace {

class SequentialImpl final : public ModelImpl {
 public:
  using ModelImpl::ModelImpl;

  std::string class_name() const override { return "Sequential"; }
  Origin origin() const override { return {"keras"}; }

  void add(const Layer& layer) {
    check_name(layer);
    for (const Layer& part : layers_within(layer)) {
      if (&part.impl() == this) fail("model '{}' cannot contain itself", state().name);
    }
    if (is_input_layer(layer)) {
      if (input_ || !layers_.empty()) fail("input '{}' must be the first layer of a Sequential", layer.name());
      state().dtype = layer.dtype();
      outputs_ = {{input_spec(layer)}};
      input_ = layer;
      state().built = true;
    } else {
      if (input_) outputs_.push_back(layer.compute_output_specs(outputs_.back()));
      layers_.push_back(layer);
    }
    adopt(layer);
  }

  void build(const Specs& inputs) override {
    if (inputs.size() != 1) fail("a Sequential takes one input, got {}", inputs.size());
    const InputLayer input({inputs[0].shape.with(0, unknown), dtype(), state().name + "_input"});
    std::vector<Specs> outputs{{input_spec(input)}};
    for (const Layer& layer : layers_) outputs.push_back(layer.compute_output_specs(outputs.back()));
    adopt(input);
    outputs_ = outputs;
    input_ = input;
  }

  Tensors call(const Tensors& inputs, const CallOptions& options) const override {
    CallOptions inner = options;
    inner.arguments = {};
    Tensors values = input_->call(inputs, inner);
    for (const Layer& layer : layers_) values = layer.call(values, inner);
    return values;
  }

  Config get_config() const override {
    Config::Items described;
    if (input_) described.push_back(describe_layer(*input_));
    for (const Layer& layer : layers_) described.push_back(describe_layer(layer));
    return Config::object({{"layers", Config::list(described)}});
  }

  Layers layers() const override { return layers_; }
  Layers input_layers() const override { return input_ ? Layers{*input_} : Layers(); }
  Specs output_specs() const override { return input_ ? outputs_.back() : Specs(); }
  std::vector<Specs> layer_outputs() const override { return {outputs_.begin() + (input_ ? 1 : 0), outputs_.end()}; }

  std::vector<std::string> output_names() const override {
    std::vector<std::string> names;
    for (size_t i = 0; i < output_specs().size(); ++i) {
      names.push_back((layers_.empty() ? *input_ : layers_.back()).name() + (i == 0 ? "" : fmt::format("_{}", i)));
    }
    return names;
  }

  Model with_front_layers(const std::function<Layer()>& make) const override {
    Layers all = input_layers();
    all.push_back(make());
    all.insert(all.end(), layers_.begin(), layers_.end());
    return Sequential(all, state().name);
  }

 private:
  std::optional<Layer> input_;
  Layers layers_;
  std::vector<Specs> outputs_;  ///< Of the input and then of each layer, once the input is known.
};

}  // namespace

Sequential::Sequential(const Layers& layers, const std::string& name)
    : Model(Layer(std::make_shared<SequentialImpl>(name))) {
  for (const Layer& layer : layers) add(layer);
}

void Sequential::add(const Layer& layer) const { static_cast<SequentialImpl&>(impl()).add(layer); }

}  // namespace tarn
