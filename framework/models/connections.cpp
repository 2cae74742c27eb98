#include "framework/models/connections.hpp"

#include "backends/support/fail.hpp"

namespace tarn {
namespace {

Graph graph_between_inputs_and_outputs(const Model& model) {
  known_inputs(model);
  return {model.inputs(), model.outputs()};
}

}  // namespace

Connections::Connections(const Model& model) : graph_(graph_between_inputs_and_outputs(model)) {
  for (const LayerCall* call : graph_.calls) {
    std::vector<const LayerCall*>& calls = calls_[&call->layer.impl()];
    numbers_[call] = calls.size();
    calls.push_back(call);
  }
}

const std::vector<const LayerCall*>& Connections::calls_of(const Layer& layer) const {
  static const std::vector<const LayerCall*> none;
  const auto found = calls_.find(&layer.impl());
  return found == calls_.end() ? none : found->second;
}

size_t Connections::call_count(const Layer& layer) const { return calls_of(layer).size(); }

std::vector<std::vector<Source>> Connections::sources_of(const Layer& layer) const {
  std::vector<std::vector<Source>> all;
  for (const LayerCall* call : calls_of(layer)) {
    if (call->inputs.empty()) continue;
    std::vector<Source>& sources = all.emplace_back();
    for (const Symbol& input : call->inputs)
      sources.push_back({input.layer(), number_of(*input.call()), input.index()});
  }
  return all;
}

std::string Connections::text_of(const Layer& layer) const {
  std::string text;
  for (const LayerCall* call : calls_of(layer)) {
    std::vector<std::string> names;
    for (const Symbol& input : call->inputs) {
      std::string name = input.layer().name();
      if (call_count(input.layer()) > 1) name += fmt::format("#{}", number_of(*input.call()) + 1);
      if (input.call()->outputs.size() > 1) name += fmt::format("[{}]", input.index());
      names.push_back(name);
    }
    if (!text.empty()) text += "; ";
    text += comma_separated(names);
  }
  return text;
}

}  // namespace tarn
