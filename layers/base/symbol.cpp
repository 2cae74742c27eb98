#include <tarn/symbol.hpp>

#include "backends/support/fail.hpp"
#include "layers/base/layer_state.hpp"
#include "layers/core/input_layer.hpp"

namespace tarn {

LayerCall::~LayerCall() {
  for (Symbols pending = std::move(inputs); !pending.empty();) {
    const std::shared_ptr<const LayerCall> call = std::move(pending.back().call_);
    pending.pop_back();
    if (call.use_count() != 1) continue;
    std::move(call->inputs.begin(), call->inputs.end(), std::back_inserter(pending));
    call->inputs.clear();
  }
}

const TensorSpec& Symbol::spec() const { return call_->outputs.at(index_); }
Layer Symbol::layer() const { return call_->layer; }

Symbols Layer::connect(const Symbols& inputs, const Config& arguments) const {
  Specs specs;
  for (const Symbol& input : inputs) specs.push_back(input.spec());
  const std::shared_ptr<const LayerCall> call(
      new LayerCall{*this, inputs, arguments, compute_output_specs(specs, arguments)});
  Symbols outputs;
  for (size_t i = 0; i < call->outputs.size(); ++i) outputs.emplace_back(call, i);
  return outputs;
}

Symbol Layer::operator()(const Symbol& input, const Config& arguments) const { return (*this)({input}, arguments); }

Symbol Layer::operator()(std::initializer_list<Symbol> inputs, const Config& arguments) const {
  const Symbols outputs = connect(inputs, arguments);
  if (outputs.size() != 1) fail("{} has {} outputs; use connect() to get them all", place_of(*this), outputs.size());
  return outputs[0];
}

Symbol start_graph(const Layer& input_layer) {
  return {std::shared_ptr<const LayerCall>(new LayerCall{input_layer, {}, {}, {input_spec(input_layer)}}), 0};
}

Input::Input(const Shape& shape, const InputOptions& options)
    : Symbol(
          start_graph(InputLayer({join({options.batch_size.value_or(unknown)}, shape), options.dtype, options.name}))) {
}

}  // namespace tarn
