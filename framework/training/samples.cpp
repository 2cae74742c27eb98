#include "framework/training/samples.hpp"

#include <cmath>

#include "autograd/core/dispatch.hpp"
#include "autograd/core/tensor_data.hpp"
#include "autograd/ops/magnitudes.hpp"
#include "framework/models/custom_model.hpp"
#include "framework/training/array_search.hpp"
#include "framework/training/log_names.hpp"
#include "framework/training/losses/targets.hpp"

namespace tarn {
namespace {

template <class Change>
Samples changed(Samples samples, const Change& change) {
  for (Tensors* arrays : {&samples.x, &samples.y, &samples.weights}) {
    for (Tensor& array : *arrays) array = change(array);
  }
  return samples;
}

void expect_rows(std::string_view kind, const Tensors& arrays, const Tensor& first_input) {
  for (size_t i = 0; i < arrays.size(); ++i) {
    const std::string name = array_name(kind, i, arrays.size());
    if (arrays[i].rank() == 0) fail("{} is a single number; expected one row per sample", name);
    if (arrays[i].shape()[0] == first_input.shape()[0]) continue;
    fail("{} has {} rows, but x has {}", name, arrays[i].shape()[0], first_input.shape()[0]);
  }
}

/// A placeholder is only there to be checked.
Tensor reshaped(const Tensor& x, const Shape& shape) {
  const TensorData& data = TensorData::of(x);
  return data.buffer || data.stacked.defined() || Interpreter::top() != nullptr
             ? view_as(x, shape)
             : TensorData::placeholder({shape, x.dtype()});
}

/// `x` in the shape `expected`, if it differs only by a channel axis of size 1 or by being flat.
Tensor fitted_input(const Tensor& x, const Shape& expected, const std::string& name) {
  const Shape& given = x.shape();
  const Shape target = expected.with(0, given[0]);
  if (compatible(given, target)) return x;

  // (n, 28, 28) for (n, 28, 28, 1) or (n, 1, 28, 28).
  for (const Shape& with_channel : {join(given, {1}), join({given[0], 1}, given.from(1))}) {
    const bool is_new_axis_declared = with_channel.rank() == target.rank() && (target[-1] == 1 || target[1] == 1);
    if (is_new_axis_declared && compatible(with_channel, target)) return reshaped(x, with_channel);
  }
  // (n, 784) for (n, 28, 28, 1), and the reverse.
  const bool is_either_flat = given.rank() == 2 || target.rank() == 2;
  if (is_either_flat && given.from(1).size() == target.from(1).size()) return reshaped(x, target);
  // (n, 28, 28, 1) for (n, 28, 28).
  const Shape without_channel = given.slice(0, given.rank() - 1);
  if (given[-1] == 1 && given.rank() > 1 && compatible(without_channel, target)) return reshaped(x, without_channel);
  fail("{} has shape {}, but the model expects {}", name, given, expected.with(0, unknown));
}

void build_for(const Model& model, const Tensors& x) {
  if (is_builtin_model(model)) {
    model.build(x[0].shape());
    return;
  }
  Specs specs;
  for (const Tensor& input : x) specs.push_back(input.spec());
  model.compute_output_specs(specs);
}

}  // namespace

Samples Samples::rows(int64_t first, int64_t last) const {
  return changed(*this, [&](const Tensor& array) { return ops::slice(array, {{first, last}}); });
}

Samples Samples::on(Device device) const {
  return changed(*this, [&](const Tensor& array) { return array.to(device); });
}

Tensors Samples::arrays() const { return detail::leaves_of(std::tie(x, y, weights)); }

Samples Samples::holding(const Tensors& list) const {
  size_t next = 0;
  return changed(*this, [&](const Tensor& /*array*/) { return list[next++]; });
}

Tensors fitted_inputs(const Model& model, const Tensors& x) {
  if (x.empty()) fail("no input data was given");
  expect_rows("x", x, x[0]);
  if (!model.built()) build_for(model, x);
  const Specs expected = model.input_specs();
  if (x.size() != expected.size()) fail("the model has {} inputs, but was given {}", expected.size(), x.size());
  Tensors fitted;
  for (size_t i = 0; i < x.size(); ++i) {
    // A CustomModel declares no sizes: it only remembers the first it saw, and its layers say whether others serve.
    const bool is_up_to_layers = !is_builtin_model(model) && x[i].rank() == expected[i].shape.rank();
    fitted.push_back(is_up_to_layers ? x[i] : fitted_input(x[i], expected[i].shape, array_name("x", i, x.size())));
  }
  return fitted;
}

Samples fitted_samples(const Model& model, const Tensors& x, const Tensors& y, const Tensors& weights) {
  Samples samples{fitted_inputs(model, x), y, weights};
  const Specs outputs = model.output_specs();
  if (samples.count() == 0) fail("x has no rows");
  if (y.size() != outputs.size()) {
    fail("the model has {} outputs, but was given {} arrays of targets", outputs.size(), y.size());
  }
  if (weights.size() == 1) samples.weights.assign(y.size(), weights[0]);
  if (weights.size() > 1 && weights.size() != y.size()) {
    fail("the model has {} outputs, but was given {} arrays of sample weights", y.size(), weights.size());
  }
  expect_rows("y", y, x[0]);
  expect_rows("sample_weight", weights, x[0]);
  return samples;
}

Samples checked_samples(const Model& model, const Tensors& x, const Tensors& y, const Tensors& weights) {
  Samples samples = fitted_samples(model, x, y, weights);
  check_targets(model, y, [](int64_t row) { return fmt::format("row {}", row); });
  return samples;
}

bool is_supervised(const Model& model, bool training, const Tensors& y) {
  return !has_own_step(model, training) || (has_compiled_loss(model) && !y.empty());
}

Samples samples_for_step(const Model& model, bool training, const Examples& examples) {
  const auto& [x, y, weights] = examples;
  if (!has_own_step(model, training) && custom_model_of(model) != nullptr) require_compiled_loss(model, training);
  if (is_supervised(model, training, y)) return fitted_samples(model, x, y, weights);
  if (x.empty()) fail("no input data was given");
  expect_rows("x", x, x[0]);
  expect_rows("y", y, x[0]);
  expect_rows("sample_weight", weights, x[0]);
  if (x[0].shape()[0] == 0) fail("x has no rows");
  // A compiled loss is for the outputs of `call`, so those must be known.
  if (has_compiled_loss(model) && !model.built()) build_for(model, x);
  return {x, y, weights};
}

Tensors as_placeholders(const Tensors& arrays, int64_t rows) {
  Tensors placeholders;
  for (const Tensor& array : arrays) {
    placeholders.push_back(TensorData::placeholder({array.shape().with(0, rows), array.dtype()}));
  }
  return placeholders;
}

Tensor weights_by_class(const Model& model, const Tensor& y, const std::map<int64_t, double>& class_weight) {
  const bool has_class_axis = y.rank() > 1 && y.rank() == model.output_specs()[0].shape.rank();
  const Loss loss = loss_of_output(model, 0);
  const int64_t axis = loss && loss.rule().labels.has_classes() ? loss.rule().labels.axis : -1;
  const bool is_one_hot = has_class_axis && y.shape()[axis] > 1;
  const Tensor classes = is_one_hot ? ops::argmax(y, axis) : ops::round(has_class_axis ? ops::squeeze(y, axis) : y);
  Tensor weights = ops::ones(classes.shape(), DType::float32, classes.device());
  for (const auto& [label, weight] : class_weight) weights = ops::where(ops::equal(classes, label), weight, weights);
  return weights;
}

std::optional<std::string> find_non_finite(const Examples& examples, bool counts_infinities,
                                           const std::function<std::string(int64_t)>& source_of) {
  const auto is_bad = [&](double value) { return counts_infinities ? !std::isfinite(value) : std::isnan(value); };
  for (const auto& [kind, arrays] :
       {std::pair("x", &examples.x), {"y", &examples.y}, {"sample_weight", &examples.sample_weight}}) {
    for (size_t i = 0; i < arrays->size(); ++i) {
      const Tensor& array = (*arrays)[i];
      if (!is_floating(array.dtype()) || !is_bad(largest_magnitudes({array}).item<double>())) continue;
      const FoundElement bad = find_element(array, is_bad).value();
      return fmt::format("{} of {} holds {}", source_of(bad.row), array_name(kind, i, arrays->size()),
                         std::isnan(bad.value) ? "NaN" : "an infinity");
    }
  }
  return std::nullopt;
}

std::optional<std::string> find_non_finite(const Dataset& data, bool counts_infinities) {
  constexpr int64_t rows_at_once = 256;
  for (int64_t first = 0; first < data.size(); first += rows_at_once) {
    const Examples some = data.get(first, std::min(data.size(), first + rows_at_once));
    const auto source_of = [&](int64_t row) { return data.impl().source_of(first + row); };
    if (std::optional<std::string> found = find_non_finite(some, counts_infinities, source_of)) return found;
  }
  return std::nullopt;
}

bool refuses_nan(const Model& model) {
  if (has_user_layer(model)) return false;
  for (size_t i = 0; i < model.output_specs().size(); ++i) {
    const Loss loss = loss_of_output(model, i);
    if (loss && !loss.rule().is_built_in) return false;
  }
  return true;
}

void check_no_nan(const Model& model, const Dataset& data) {
  if (!data.impl().is_in_memory() || !refuses_nan(model)) return;
  if (const std::optional<std::string> found = find_non_finite(data, false)) fail("{}", *found);
}

void report_fault(const std::string& fault, const std::string& when, const Dataset& data) {
  const std::string cause =
      find_non_finite(data, true).value_or("try a lower learning rate, gradient clipping, or smaller input values");
  fail("{}{}, so training stopped before that update; {}", fault, when, cause);
}

}  // namespace tarn
