#include "layers/base/builtin.hpp"

namespace tarn {

LayerImpl::Origin BuiltinBase::origin() const {
  // Under a name of tarn's, Keras refuses the layer rather than misreading it, unless tarn_keras is imported.
  return written().is_extended() ? Origin{"tarn_keras", "tarn>" + class_.name} : Origin{"keras.layers"};
}

Tensors BuiltinBase::call(const Tensors& inputs, const CallOptions& options) const {
  if (inputs.size() != 1) fail("expected one input, got {}", inputs.size());
  return {forward(inputs[0], options)};
}

Tensor BuiltinBase::forward(const Tensor& x, const CallOptions& /*options*/) const { return x; }

void BuiltinBase::add_listed_layer(const std::string& list, const Layer& layer) {
  const auto is_same_class = [&](const auto& entry) { return entry.second.class_name() == layer.class_name(); };
  const auto earlier = std::ranges::count_if(state().inner, is_same_class);
  const std::string stem = list + "/" + snake_case(without_package(layer.class_name()));
  add_layer(earlier == 0 ? stem : fmt::format("{}_{}", stem, earlier), layer);
}

void BuiltinBase::expect_spatial(const Shape& input) const {
  const int rank = spatial_rank();
  if (input.rank() == rank + 2) return;
  fail("the input has shape {}; expected {} axes: the batch, {} spatial and the channels", input, rank + 2, rank);
}

int64_t BuiltinBase::known_size(const Shape& input, int64_t axis) {
  if (input[axis] < 1) {
    fail("the weights depend on axis {} of the input, which is {} in shape {}", input.resolve_axis(axis),
         input[axis] == unknown ? "free" : "empty", input);
  }
  return input[axis];
}

void BuiltinBase::expect_positive(std::string_view key, int64_t value) {
  if (value < 1) fail("{} must be at least 1, got {}", key, value);
}

void BuiltinBase::expect_within(std::string_view key, double value, double low, double high) {
  if (value >= low && value <= high) return;
  if (high == std::numeric_limits<double>::infinity()) fail("{} must be at least {}, got {}", key, low, value);
  fail("{} must be from {} to {}, got {}", key, low, high, value);
}

void describe_weight(Fields& fields, const std::string& name, Initializer& initializer, Regularizer& regularizer,
                     Constraint& constraint) {
  fields(name + "_initializer", initializer);
  fields.rare(name + "_regularizer", regularizer, nullptr);
  fields.rare(name + "_constraint", constraint, nullptr);
}

void describe_format(Fields& fields, DataFormat& format, int rank) {
  if (rank == 1) {
    fields.extension("data_format", format, "channels_last");
  } else {
    fields("data_format", format);
  }
}

void describe_padding(Fields& fields, Padding& padding) {
  fields("padding", padding);
  if (padding.mode() == Padding::Mode::listed) fields.mark_as_extended();
}

}  // namespace tarn
