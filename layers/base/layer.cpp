#include <tarn/ops.hpp>
#include <tarn/symbol.hpp>

#include <algorithm>
#include <unordered_set>

#include "autograd/capture/recording.hpp"
#include "autograd/core/dispatch.hpp"
#include "autograd/core/tensor_data.hpp"
#include "autograd/ops/collectives.hpp"
#include "backends/support/arithmetic.hpp"
#include "layers/base/call_scope.hpp"
#include "layers/base/checked_call.hpp"
#include "layers/base/layer_state.hpp"
#include "layers/base/masks.hpp"
#include "layers/config/names.hpp"

namespace tarn {
namespace {

/// The layer's float type, unless a CallScope overrides it.
DType compute_type(const LayerState& state) {
  return CallScope::current() != nullptr ? CallScope::current()->dtype.value_or(state.dtype) : state.dtype;
}

/// Builds the layer once, even if several threads call it. A build that fails leaves no weights behind.
void ensure_built(LayerImpl& impl, const Tensors& inputs, const Config& arguments) {
  LayerState& state = impl.state();
  if (state.built) return;
  const std::lock_guard lock(state.build_mutex);
  if (state.built) return;
  state.build_inputs.clear();
  for (const Tensor& input : inputs) state.build_inputs.push_back(input.spec());
  const std::vector<Weight> earlier = state.weights;
  try {
    // What `build` assigns to a weight must really happen, even while a step is recorded or shapes are inferred.
    const Interpreter::Suspended suspended;
    impl.build_call(state.build_inputs, arguments);
  } catch (...) {
    state.weights = earlier;
    throw;
  }
  state.built = true;
}

/// For a layer whose first axis holds several rows for each sample: the same options, counted in rows. Nothing if they
/// serve as they are. With 10 time steps folded into the batch, 4 samples from sample 8 on are 40 rows from row 80 on.
std::optional<CallOptions> counted_in_rows(const CallOptions& options, const Tensor& input) {
  if (options.first_sample == 0 || options.sample_count == 0 || input.rank() == 0) return std::nullopt;
  const int64_t rows = input.shape()[0];
  if (rows == options.sample_count || rows == unknown) return std::nullopt;
  CallOptions counted = options;
  counted.first_sample = options.first_sample * rows / options.sample_count;
  counted.sample_count = rows;
  return counted;
}

/// A recording is told of a user's layer, whose members may change without a word.
Tensors call_impl(const std::shared_ptr<LayerImpl>& impl, const Tensors& inputs, const CallOptions& options) {
  if (!impl->state().is_users) return impl->call(inputs, options);
  const InheritedShard inherited(options.shard.is_distributed() ? options.shard : InheritedShard::current());
  if (RecordingNotes::current() == nullptr) return impl->call(inputs, options);
  // The layer may own the recording, which must then not own the layer.
  const auto call = [layer = std::weak_ptr(impl), options](const Tensors& given) {
    const std::shared_ptr<LayerImpl> alive = layer.lock();
    if (!alive) fail("the layer no longer exists");
    return alive->call(given, options);
  };
  const bool stands_alone = options.losses == nullptr && !options.shard.is_distributed() &&
                            CallScope::current() == nullptr && !has_any_mask(inputs);
  return capture::call_users_code(call, inputs, stands_alone);
}

void check_shapes(const Variables& variables, const Tensors& values) {
  for (size_t i = 0; i < values.size(); ++i) {
    if (values[i].shape() == variables[i].shape()) continue;
    fail("weight '{}' has shape {}, but was given shape {}", variables[i].name(), variables[i].shape(),
         values[i].shape());
  }
}

template <class Keep>
Variables weights_where(const Layer& layer, Keep keep) {
  Variables variables;
  for (const Layer& part : layers_within(layer)) {
    for (const Weight& weight : part.impl().state().weights) {
      if (keep(weight.variable)) variables.push_back(weight.variable);
    }
  }
  return variables;
}

}  // namespace

Layers layers_within(const Layer& layer) {
  Layers found;
  std::unordered_set<const LayerImpl*> seen;
  for (Layers pending{layer}; !pending.empty();) {
    const Layer next = pending.back();
    pending.pop_back();
    if (!seen.insert(&next.impl()).second) continue;
    found.push_back(next);
    const auto& inner = next.impl().state().inner;
    std::for_each(inner.rbegin(), inner.rend(), [&](const auto& entry) { pending.push_back(entry.second); });
  }
  return found;
}

std::string place_of(const Layer& layer) { return fmt::format("layer '{}' ({})", layer.name(), layer.class_name()); }

std::string next_name(const std::string& class_name) {
  static std::mutex mutex;
  static std::map<std::string, int64_t> counts;
  const std::string stem = snake_case(without_package(class_name));
  const std::lock_guard lock(mutex);
  const int64_t number = counts[stem]++;
  return number == 0 ? stem : fmt::format("{}_{}", stem, number);
}

LayerImpl::LayerImpl(const std::string& name) : state_(std::make_unique<LayerState>()) { state_->name = name; }
LayerImpl::~LayerImpl() = default;
bool LayerImpl::trainable() const { return state_->trainable.get(); }
DType LayerImpl::dtype() const { return compute_type(*state_); }

Variable LayerImpl::add_weight(const WeightOptions& options) {
  const auto initialize = [options, seed = random::next_seed()] {
    const Tensor values = options.initializer(options.initializer_shape.value_or(options.shape), seed);
    if (values.size() != options.shape.size()) {
      fail("weight '{}' has shape {}, which {} does not fill", options.name, options.shape, values.shape());
    }
    return TensorData::make({{options.shape, values.dtype()}, values.device(), TensorData::of(values).buffer});
  };
  VariableOptions settings{state_->name + "/" + options.name, options.trainable && trainable()};
  if (options.constraint) settings.constraint = options.constraint;
  Variable variable({options.shape, options.dtype.value_or(state_->dtype)}, initialize, settings);
  variable.to(state_->device);
  std::vector<Weight>& weights = state_->weights;
  // Keras's files list the learned weights first.
  const auto place = std::partition_point(weights.begin(), weights.end(),
                                          [&](const Weight& other) { return other.is_learned || !options.trainable; });
  weights.insert(place, {variable, options.trainable, options.regularizer, options.name});
  return variable;
}

Layer LayerImpl::add_layer(const std::string& key, const Layer& layer) {
  layer.to(state_->device);
  layer.to(state_->dtype);
  if (!trainable()) layer.set_trainable(false);
  state_->inner.emplace_back(key, layer);
  return layer;
}

random::SeedGenerator LayerImpl::add_seed_generator(std::optional<int64_t> seed) {
  random::SeedGenerator generator(seed);
  generator.state().to(state_->device);
  state_->seed_states.push_back(generator.state());
  return generator;
}

Layer::Layer(std::shared_ptr<LayerImpl> impl) : impl_(std::move(impl)) {
  if (!impl_) fail("a Layer needs an implementation, got null");
  if (name().empty()) impl_->state().name = next_name(class_name());
  impl_->state().is_users = impl_->origin().module.empty();
}

Tensors Layer::call(const Tensors& inputs, const CallOptions& options) const {
  if (has_mask_keyword(*this, options.arguments)) {
    CallOptions rest = options;
    const Tensors masked =
        in_context([&] { return place_of(*this); }, [&] { return take_mask_keyword(inputs, rest.arguments); });
    return call(masked, rest);
  }
  const auto run = [&] {
    if (inputs.empty()) fail("the layer was given no input");
    const CheckedCall checked(*this, inputs);
    Tensors converted = inputs;
    const DType type = compute_type(impl_->state());
    for (Tensor& input : converted) {
      if (is_floating(input.dtype()) && input.dtype() != type) input = with_mask(input.to(type), mask_of(input));
    }
    const CallScope* scope = CallScope::current();
    if (scope != nullptr && scope->observer) scope->observer(*this, converted, options);
    ensure_built(*impl_, converted, options.arguments);
    impl_->state().revision.depend();
    const std::optional<CallOptions> in_rows = counted_in_rows(options, converted[0]);
    Tensors outputs = call_impl(impl_, converted, in_rows ? *in_rows : options);
    checked.check_outputs(outputs);
    settle_masks(*this, converted, outputs);
    const Regularizer& regularizer = impl_->state().activity_regularizer;
    for (size_t i = 0; regularizer && options.losses != nullptr && i < outputs.size(); ++i) {
      const Tensor& output = outputs[i];
      if (is_floating(output.dtype())) options.losses->push_back(regularizer(output) / output.shape()[0]);
    }
    return outputs;
  };
  return in_context([&] { return place_of(*this); }, run);
}

Tensor Layer::operator()(const Tensor& input, const CallOptions& options) const {
  const Tensors outputs = call({input}, options);
  if (outputs.size() != 1) fail("{} has {} outputs; use call() to get them all", place_of(*this), outputs.size());
  return outputs[0];
}

Tensors Layer::stateless_call(const Tensors& values, const Tensors& inputs, const CallOptions& options) const {
  if (!built()) fail("{} has no weights to replace yet; call or build it first", place_of(*this));
  Variables variables = trainable_weights();
  if (values.size() != variables.size()) variables = weights();
  if (values.size() != variables.size()) {
    fail("{} was given {} weights; expected its {} trainable ones, or all {}", place_of(*this), values.size(),
         trainable_weights().size(), variables.size());
  }
  check_shapes(variables, values);
  Substitution substitution(variables, values, device(), dtype());
  substitution.advances_seeds = true;
  return call(inputs, options);
}

Specs Layer::compute_output_specs(const Specs& inputs, const Config& arguments) const {
  ShapeInference inference;
  Tensors placeholders;
  for (const TensorSpec& input : inputs) placeholders.push_back(TensorData::placeholder(input));
  Specs specs;
  for (const Tensor& output : call(placeholders, {.arguments = arguments})) specs.push_back(output.spec());
  return specs;
}

Shape Layer::compute_output_shape(const Shape& input_shape) const {
  return compute_output_specs({{input_shape}}).at(0).shape;
}

bool Layer::built() const { return impl_->state().built; }
const std::string& Layer::name() const { return impl_->state().name; }
std::string Layer::class_name() const { return impl_->class_name(); }
const std::vector<std::string>& Layer::warnings() const { return impl_->state().warnings; }
bool Layer::trainable() const { return impl_->state().trainable.get(); }
DType Layer::dtype() const { return impl_->state().dtype; }
Device Layer::device() const { return impl_->state().device; }

Config Layer::get_config() const {
  Config config = Config::object({{"name", name()}, {"trainable", trainable()}, {"dtype", to_config(dtype())}});
  const Config own = impl_->get_config();
  for (const auto& [key, value] : own.members()) config.set(key, value);
  const Regularizer& regularizer = impl_->state().activity_regularizer;
  if (regularizer) config.set("activity_regularizer", regularizer.config());
  return config;
}

Variables Layer::weights() const {
  return weights_where(*this, [](const Variable& /*variable*/) { return true; });
}

Variables Layer::trainable_weights() const {
  return weights_where(*this, [](const Variable& variable) { return variable.trainable(); });
}

Variables Layer::non_trainable_weights() const {
  return weights_where(*this, [](const Variable& variable) { return !variable.trainable(); });
}

int64_t Layer::count_params() const {
  int64_t total = 0;
  for (const Variable& variable : weights()) total = checked_add(total, variable.shape().size());
  return total;
}

Tensors Layer::get_weights() const {
  const Variables variables = weights();
  return {variables.begin(), variables.end()};
}

void Layer::set_weights(const Tensors& values) const {
  const Variables variables = weights();
  if (values.size() != variables.size()) {
    fail("{} has {} weights{}, but was given {}", place_of(*this), variables.size(),
         built() ? "" : " before it is built", values.size());
  }
  check_shapes(variables, values);
  for (size_t i = 0; i < values.size(); ++i) variables[i].assign(values[i]);
}

Tensors Layer::regularization_losses() const {
  Tensors losses;
  for (const Layer& part : layers_within(*this)) {
    for (const Weight& weight : part.impl().state().weights) {
      if (weight.regularizer && weight.variable.trainable()) losses.push_back(weight.regularizer(weight.variable));
    }
  }
  return losses;
}

void Layer::set_trainable(bool trainable) const {
  for (const Layer& part : layers_within(*this)) {
    part.impl().state().trainable.set(trainable);
    for (const Weight& weight : part.impl().state().weights) {
      weight.variable.set_trainable(trainable && weight.is_learned);
    }
  }
}

void Layer::to(Device device) const {
  for (const Layer& part : layers_within(*this)) {
    LayerState& state = part.impl().state();
    state.device = device;
    state.is_placed = true;
    for (const Weight& weight : state.weights) weight.variable.to(device);
    for (const Variable& seed_state : state.seed_states) seed_state.to(device);
    for (const Variable& recurrent_state : state.recurrent_states) recurrent_state.to(device);
  }
}

void Layer::to(DType dtype) const {
  if (!is_floating(dtype)) fail("{} cannot compute in {}; expected float32 or float64", place_of(*this), dtype);
  for (const Layer& part : layers_within(*this)) {
    if (part.dtype() != dtype) part.impl().state().revision.advance();
    part.impl().state().dtype = dtype;
    for (const Weight& weight : part.impl().state().weights) {
      if (is_floating(weight.variable.dtype())) weight.variable.to(dtype);
    }
    for (const Variable& recurrent_state : part.impl().state().recurrent_states) recurrent_state.to(dtype);
  }
}

}  // namespace tarn
