#include "framework/models/custom_model.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "autograd/core/tensor_data.hpp"
#include "backends/support/fail.hpp"
#include "framework/models/weight_audit.hpp"

namespace tarn {
namespace {

Specs with_batch_size(Specs specs, int64_t batch_size) {
  for (TensorSpec& spec : specs) {
    if (spec.shape.rank() > 0) spec.shape = spec.shape.with(0, batch_size);
  }
  return specs;
}

Symbols symbols_of_call(const Layer& layer, const Symbols& inputs, const Config& arguments, const Specs& outputs) {
  const std::shared_ptr<const LayerCall> call(new LayerCall{layer, inputs, arguments, outputs});
  Symbols symbols;
  for (size_t i = 0; i < outputs.size(); ++i) symbols.emplace_back(call, i);
  return symbols;
}

Config describe_specs(const Specs& specs) {
  Config::Items items;
  for (const TensorSpec& spec : specs) {
    items.push_back(Config::object({{"shape", to_config(spec.shape)}, {"dtype", to_config(spec.dtype)}}));
  }
  return Config::list(items);
}

/// What a "build_config" says that its layer was built for; nothing if it was not built.
Specs built_for(const Config& config) {
  Specs specs;
  if (config.contains("inputs")) {
    for (const Config& item : config["inputs"].items()) {
      TensorSpec& spec = specs.emplace_back();
      from_config(item["shape"], spec.shape);
      from_config(item["dtype"], spec.dtype);
    }
  } else if (!config["input_shape"].is_null()) {
    from_config(config["input_shape"], specs.emplace_back().shape);
  }
  return specs;
}

}  // namespace

CustomModel::CustomModel(const std::string& name) : LayerImpl(name), model_(std::make_unique<CustomModelImpl>(*this)) {}
CustomModel::~CustomModel() = default;

Tensors CustomModel::call(const Tensors& /*inputs*/, const CallOptions& /*options*/) const {
  fail("the class {} does not override call(), so only steps of its own can run", class_name());
}

void CustomModel::build_call(const Specs& inputs, const Config& arguments) {
  const std::vector<std::pair<std::string, Layer>> earlier = state().inner;
  try {
    build(inputs);
    model_->infer_shapes(inputs, arguments);
  } catch (...) {
    state().inner = earlier;
    throw;
  }
}

Optimizer CustomModel::add_optimizer(const std::string& key, const Optimizer& optimizer, const Layers& trained) {
  std::vector<CustomModelImpl::NamedOptimizer>& all = model_->optimizers;
  if (std::ranges::count(all, key, &CustomModelImpl::NamedOptimizer::key) > 0) {
    fail("add_optimizer: two optimizers have the key '{}'", key);
  }
  all.push_back({key, optimizer, trained});
  return optimizer;
}

void CustomModel::train_step(StepContext& step) const { step.is_left_to_tarn_ = true; }
void CustomModel::test_step(StepContext& step) const { step.is_left_to_tarn_ = true; }

Layer CustomModelImpl::handle() const { return Layer(owner_.shared_from_this()); }

Layers CustomModelImpl::layers() const {
  Layers members;
  for (const auto& [key, layer] : owner_.state().inner) {
    if (std::ranges::count(members, layer) == 0) members.push_back(layer);
  }
  return members;
}

Symbols CustomModelImpl::outputs() const {
  return inputs_.empty() ? Symbols() : symbols_of_call(handle(), inputs_, arguments_, output_specs());
}

Specs CustomModelImpl::in_current_type(Specs specs) const {
  for (TensorSpec& spec : specs) {
    if (is_floating(spec.dtype)) spec.dtype = owner_.state().dtype;
  }
  return specs;
}

Specs CustomModelImpl::input_specs() const { return in_current_type(ModelImpl::input_specs()); }
Specs CustomModelImpl::output_specs() const { return in_current_type(outputs_); }

std::vector<std::string> CustomModelImpl::output_names() const {
  if (outputs_.size() == 1) return {"output"};
  std::vector<std::string> names;
  for (size_t i = 0; i < outputs_.size(); ++i) names.push_back(fmt::format("output_{}", i + 1));
  return names;
}

std::vector<Symbols> CustomModelImpl::layer_outputs() const {
  std::vector<Symbols> all;
  for (const Layer& layer : layers()) {
    const Specs& built = layer.impl().state().build_inputs;
    const Specs inputs = is_model(layer) ? Model(layer).input_specs() : with_batch_size(built, unknown);
    Symbols& outputs = all.emplace_back();
    if (inputs.empty()) continue;
    try {
      outputs = symbols_of_call(layer, {}, {}, layer.compute_output_specs(inputs));
    } catch (const Error&) {
      // The layer needs call keywords or a fixed batch size. Its shapes are only for show, so it goes without.
    }
  }
  return all;
}

Model CustomModelImpl::with_front_layers(const std::function<Layer()>& make) const {
  Symbols changed;
  for (const Symbol& input : inputs_) changed.push_back(make()(input));
  return {inputs_, handle().connect(changed, arguments_), owner_.state().name};
}

Specs CustomModelImpl::infer_outputs_for(const Specs& inputs, const Config& arguments) {
  Tensors placeholders;
  for (const TensorSpec& input : inputs) placeholders.push_back(TensorData::placeholder(input));
  ShapeInference inference;
  WeightAudit audit;
  Specs outputs;
  for (const Tensor& output : owner_.call(placeholders, {.arguments = arguments})) outputs.push_back(output.spec());
  if (outputs.empty()) fail("call() gave no output");
  for (const std::string& message : audit.findings(handle())) add_warning(message);
  return outputs;
}

void CustomModelImpl::infer_shapes(const Specs& inputs, const Config& arguments) {
  for (const TensorSpec& input : inputs) {
    if (input.shape.rank() == 0) fail("a model's input needs a batch axis, but one is a single number");
  }
  try {
    outputs_ = infer_outputs_for(with_batch_size(inputs, unknown), arguments);
  } catch (const Error&) {
    // `call` may compute with the batch size. If the fault is another, it comes up again here.
    if (inputs[0].shape[0] == unknown) throw;
    outputs_ = with_batch_size(infer_outputs_for(inputs, arguments), unknown);
  }
  arguments_ = arguments;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const std::string name = inputs.size() == 1 ? "input" : fmt::format("input_{}", i + 1);
    inputs_.push_back(Input(inputs[i].shape.from(1), {.dtype = inputs[i].dtype, .name = name}));
  }
}

/// C++ cannot ask whether a virtual function is overridden. So the step is called once with a context that has no
/// batch: the base class's version marks it, and any other fails at its first use of it. No op runs, and no variable
/// changes.
bool CustomModelImpl::overrides_step(bool is_training) const {
  const size_t mode = is_training ? 1 : 0;
  std::call_once(is_probed_[mode], [&] {
    ShapeInference inference;
    StepContext probe(nullptr);
    try {
      (owner_.*(is_training ? &CustomModel::train_step : &CustomModel::test_step))(probe);
    } catch (const Error&) {
      // Only an override throws.
    }
    overrides_[mode] = !probe.is_left_to_tarn_;
  });
  return overrides_[mode];
}

void CustomModelImpl::run_step(OwnStep& step, bool is_training) const {
  StepContext context(&step);
  if (is_training) {
    in_context(owner_.class_name() + "::train_step", [&] { owner_.train_step(context); });
  } else {
    in_context(owner_.class_name() + "::test_step", [&] { owner_.test_step(context); });
  }
}

CustomModelImpl* custom_model_of(const Layer& layer) {
  const auto* custom = dynamic_cast<const CustomModel*>(&layer.impl());
  return custom != nullptr ? &custom->model_impl() : nullptr;
}

bool has_own_step(const Model& model, bool training) {
  const CustomModelImpl* custom = custom_model_of(model);
  return custom != nullptr && custom->overrides_step(training);
}

std::vector<std::pair<std::string, Layer>> stored_members(const Layer& layer) {
  std::set<std::string> taken{"", "vars"};
  if (custom_model_of(layer) != nullptr) taken.insert("optimizer");
  std::vector<std::pair<std::string, Layer>> members = layer.impl().state().inner;
  for (auto& [name, member] : members) {
    const std::string key = name;
    for (int64_t repeat = 1; !taken.insert(name).second; ++repeat) name = fmt::format("{}_{}", key, repeat);
  }
  return members;
}

void warn_of_shared_members(const Model& model) {
  std::map<const LayerImpl*, std::set<const LayerImpl*>> holders;
  const Layers parts = layers_within(model);
  for (const Layer& holder : parts) {
    for (const auto& [key, member] : holder.impl().state().inner) holders[&member.impl()].insert(&holder.impl());
  }
  for (const Layer& holder : parts) {
    if (custom_model_of(holder) == nullptr || holder == model) continue;
    for (const auto& [key, member] : holder.impl().state().inner) {
      if (holders[&member.impl()].size() == 1 || member.weights().empty()) continue;
      model.model_impl().add_warning(
          fmt::format("{} is shared between {} and another model, which a config cannot say; to open the saved file, "
                      "build the model in code and call load_weights",
                      place_of(member), place_of(holder)));
    }
  }
}

Config describe_build(const Layer& model) {
  const LayerState& state = model.impl().state();
  Config config = Config::object();
  if (model.built() && !state.build_inputs.empty()) {
    if (state.build_inputs.size() == 1) config.set("input_shape", to_config(state.build_inputs[0].shape));
    config.set("inputs", describe_specs(state.build_inputs));
  }
  if (custom_model_of(model) == nullptr) return config;

  // A member that only `train_step` calls is not built along with the model.
  Config members = Config::object();
  for (const auto& [key, member] : stored_members(model)) members.set(key, describe_build(member));
  config.set("members", members);
  Config::Items trainable;
  for (const Layer& layer : layers_within(model)) trainable.emplace_back(layer.trainable());
  config.set("trainable", Config::list(trainable));
  return config;
}

void build_from_config(const Layer& model, const Config& config) {
  const Specs inputs = built_for(config);
  if (!model.built() && !inputs.empty()) model.compute_output_specs(inputs);
  if (!config.contains("members")) return;
  for (const auto& [key, member] : stored_members(model)) build_from_config(member, config["members"][key]);

  const Layers layers = layers_within(model);
  const Config::Items& trainable = config["trainable"].items();
  if (trainable.size() != layers.size()) {
    fail("the class had {} layers within it when it was saved, and now has {}", std::ssize(trainable) - 1,
         layers.size() - 1);
  }
  // The outermost come first, so each layer's own flag is the last that it gets.
  for (size_t i = 0; i < layers.size(); ++i) layers[i].set_trainable(trainable[i].as_bool());
}

}  // namespace tarn
