#include "framework/training/samples.hpp"

#include <cmath>

#include "autograd/core/dispatch.hpp"
#include "autograd/core/tensor_data.hpp"
#include "autograd/ops/magnitudes.hpp"
#include "framework/models/model_impl.hpp"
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

Tensor fitted_input(const Tensor& x, const Shape& expected, const std::string& name) {
  const Shape& given = x.shape();
  const Shape target = expected.with(0, given[0]);
  if (compatible(given, target)) return x;
  for (const Shape& with_channel : {join(given, {1}), join({given[0], 1}, given.from(1))}) {
    const bool is_new_axis_declared = with_channel.rank() == target.rank() && (target[-1] == 1 || target[1] == 1);
    if (is_new_axis_declared && compatible(with_channel, target)) return reshaped(x, with_channel);
  }
  const bool is_either_flat = given.rank() == 2 || target.rank() == 2;
  if (is_either_flat && given.from(1).size() == target.from(1).size()) return reshaped(x, target);
  if (given[-1] == 1 && given.rank() > 1 && compatible(given.slice(0, given.rank() - 1), target))
    return reshaped(x, given.slice(0, given.rank() - 1));
  fail("{} has shape {}, but the model expects {}", name, given, expected.with(0, unknown));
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
  return changed(*this, [&, next = std::make_shared<size_t>()](const Tensor& /*array*/) { return list[(*next)++]; });
}

Tensors fitted_inputs(const Model& model, const Tensors& x) {
  if (x.empty()) fail("no input data was given");
  expect_rows("x", x, x[0]);
  if (!model.built()) model.build(x[0].shape());
  const Specs expected = model.input_specs();
  if (x.size() != expected.size()) fail("the model has {} inputs, but was given {}", expected.size(), x.size());
  Tensors fitted;
  for (size_t i = 0; i < x.size(); ++i)
    fitted.push_back(fitted_input(x[i], expected[i].shape, array_name("x", i, x.size())));
  return fitted;
}

Samples fitted_samples(const Model& model, const Tensors& x, const Tensors& y, const Tensors& weights) {
  Samples samples{fitted_inputs(model, x), y, weights};
  const Specs outputs = model.output_specs();
  if (samples.count() == 0) fail("x has no rows");
  if (y.size() != outputs.size())
    fail("the model has {} outputs, but was given {} arrays of targets", outputs.size(), y.size());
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

Tensors as_placeholders(const Tensors& arrays, int64_t rows) {
  Tensors placeholders;
  for (const Tensor& array : arrays)
    placeholders.push_back(TensorData::placeholder({array.shape().with(0, rows), array.dtype()}));
  return placeholders;
}

Tensor weights_by_class(const Model& model, const Tensor& y, const std::map<int64_t, double>& class_weight) {
  const bool has_class_axis = y.rank() > 1 && y.rank() == model.output_specs()[0].shape.rank();
  const Tensor classes = !has_class_axis     ? ops::round(y)
                         : y.shape()[-1] > 1 ? ops::argmax(y)
                                             : ops::round(ops::squeeze(y, -1));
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
  constexpr int64_t piece = 256;
  for (int64_t first = 0; first < data.size(); first += piece) {
    const Examples some = data.get(first, std::min(data.size(), first + piece));
    const auto source_of = [&](int64_t row) { return data.impl().source_of(first + row); };
    if (std::optional<std::string> found = find_non_finite(some, counts_infinities, source_of)) return found;
  }
  return std::nullopt;
}

bool refuses_nan(const Model& model) {
  for (size_t i = 0; i < model.output_specs().size(); ++i) {
    const Loss loss = loss_of_output(model, i);
    if (loss && !loss.rule().is_built_in) return false;
  }
  return !has_user_layer(model);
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

void check_batch_size(int64_t batch_size) {
  if (batch_size < 1) fail("batch_size must be at least 1, got {}", batch_size);
}

}  // namespace tarn
