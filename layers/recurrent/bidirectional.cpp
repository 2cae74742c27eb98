#include "layers/base/masks.hpp"
#include "layers/base/registry.hpp"
#include "layers/recurrent/cell.hpp"

namespace tarn {
namespace {

struct BothWaysOptions {
  InnerLayer layer;
  InnerLayer backward_layer;
  std::optional<std::string> merge_mode = "concat";
  std::string name;
};

bool is_set(const Layer& layer, const char* key) { return layer.impl().get_config()[key] == true; }

/// A layer like `model`, with fresh weights, under the name that Keras gives the layer for one direction.
Layer copy_for_direction(const Layer& model, const std::string& prefix, bool goes_backwards) {
  Config description = serialize_layer(model);
  Config config = description["config"];
  config.set("name", model.name().starts_with(prefix) ? model.name() : prefix + model.name());
  config.set("go_backwards", goes_backwards);
  description.set("config", config);
  return layer_from_config(description);
}

class BidirectionalImpl final : public Builtin<BothWaysOptions> {
  enum class Merge { concat, sum, mul, ave };

  CallStyle call_style() const override { return CallStyle::with_states; }
  bool reads_keywords() const override { return true; }
  MaskUse mask_use() const override { return MaskUse::own; }

  void describe(Fields& fields, Options& o) const override {
    if (fields.config().contains("merge_mode")) o.merge_mode.reset();  // Null keeps the two results apart.
    fields("merge_mode", o.merge_mode);
    fields.required("layer", o.layer);
    fields("backward_layer", o.backward_layer);
    fields.unsupported("weights", nullptr);
    fields.unsupported("num_constants", 0);
  }

  void validate() override {
    Options& o = options_;
    if (o.merge_mode)
      merge_ = static_cast<Merge>(choice_of("merge_mode", *o.merge_mode, {"concat", "sum", "mul", "ave"}));
    const Layer given = o.layer.get();
    if (!given.impl().get_config().contains("return_sequences")) fail("{} is not a recurrent layer", place_of(given));
    if (!o.backward_layer.layer) o.backward_layer = {copy_for_direction(given, "backward_", true)};
    o.layer = {copy_for_direction(given, "forward_", is_set(given, "go_backwards"))};
    add_layer("forward_layer", o.layer.get());
    add_layer("backward_layer", o.backward_layer.get());
    if (is_set(o.layer.get(), "go_backwards") == is_set(o.backward_layer.get(), "go_backwards")) {
      fail("the two layers must differ in go_backwards");
    }
    for (const char* key : {"return_sequences", "return_state", "stateful"}) {
      if (is_set(o.layer.get(), key) != is_set(o.backward_layer.get(), key))
        fail("the two layers must agree in {}", key);
    }
    returns_sequences_ = is_set(given, "return_sequences");
    is_forward_reversed_ = is_set(given, "go_backwards");
  }

  static Tensor merged(const Tensor& forward, const Tensor& backward, Merge merge) {
    switch (merge) {
      case Merge::concat: return ops::concatenate({forward, backward}, -1);
      case Merge::sum: return forward + backward;
      case Merge::mul: return forward * backward;
      case Merge::ave: return (forward + backward) / 2;
    }
    fail_for_enumerator(merge);
  }

  Tensors call(const Tensors& inputs, const CallOptions& call) const override {
    const Tensors states = initial_states_in(inputs, call.arguments);
    if (states.size() % 2 != 0) fail("expected as many states for each direction, got {} in all", states.size());
    const auto middle = states.begin() + std::ssize(states) / 2;
    const auto run = [&](const InnerLayer& inner, Tensors arguments, bool keeps_order) {
      arguments.insert(arguments.begin(), inputs[0]);
      CallOptions options = call;
      options.arguments = keeps_order ? Config::object({{input_order_keyword, true}}) : Config();
      return inner.get().call(arguments, options);
    };
    // The backward result is reversed. A built-in layer that goes backwards can save both reversals.
    const bool skips_turns = !is_forward_reversed_ && !options_.backward_layer.get().impl().state().is_users;
    const Tensors forward = run(options_.layer, Tensors(states.begin(), middle), false);
    const Tensors backward = run(options_.backward_layer, Tensors(middle, states.end()), skips_turns);
    Tensors outputs{forward[0], returns_sequences_ && !skips_turns ? ops::flip(backward[0], 1) : backward[0]};

    const Tensor mask = returns_sequences_ ? mask_of(forward[0]) : Tensor();
    if (merge_) outputs = {merged(outputs[0], outputs[1], *merge_)};
    const Tensor shown = is_forward_reversed_ && mask.defined() ? ops::flip(mask, 1) : mask;
    for (Tensor& output : outputs) output = with_mask(where_shown(shown, output, 0), mask);
    for (const Tensors* results : {&forward, &backward})
      outputs.insert(outputs.end(), results->begin() + 1, results->end());
    return outputs;
  }

  std::optional<Merge> merge_;
  bool returns_sequences_ = false;
  bool is_forward_reversed_ = false;
};

}  // namespace

Layer Bidirectional(const Layer& layer, const BidirectionalOptions& options) {
  return make_with_options("Bidirectional",
                           BothWaysOptions{{layer}, {options.backward_layer}, options.merge_mode, options.name});
}

void add_bidirectional_layer(LayerTable& table) { add_builtin<BidirectionalImpl>(table, "Bidirectional"); }

}  // namespace tarn
