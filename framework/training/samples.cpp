#include "framework/training/samples.hpp"

#include <cmath>

#include "framework/model_impl.hpp"
#include "framework/training/rules.hpp"
#include "framework/training/step.hpp"

namespace tarn {
namespace {

template <class Change>
Samples changed(Samples samples, const Change& change) {
  for (Tensors* arrays : {&samples.x, &samples.y, &samples.weights}) {
    for (Tensor& array : *arrays) array = change(array);
  }
  return samples;
}

std::string array_name(std::string_view kind, size_t index, size_t count) {
  return count == 1 ? std::string(kind) : fmt::format("{}[{}]", kind, index);
}

void expect_rows(std::string_view kind, const Tensors& arrays, const Tensor& first_input) {
  for (size_t i = 0; i < arrays.size(); ++i) {
    const std::string name = array_name(kind, i, arrays.size());
    if (arrays[i].rank() == 0) fail("{} is a single number; expected one row per sample", name);
    if (arrays[i].shape()[0] == first_input.shape()[0]) continue;
    fail("{} has {} rows, but x has {}", name, arrays[i].shape()[0], first_input.shape()[0]);
  }
}

Tensor fitted_input(const Tensor& x, const Shape& expected, const std::string& name) {
  const Shape& given = x.shape();
  const Shape target = expected.with(0, given[0]);
  if (compatible(given, target)) return x;
  for (const Shape& with_channel : {join(given, {1}), join({given[0], 1}, given.from(1))}) {
    const bool is_new_axis_declared = with_channel.rank() == target.rank() && (target[-1] == 1 || target[1] == 1);
    if (is_new_axis_declared && compatible(with_channel, target)) return view_as(x, with_channel);
  }
  if (given.rank() == 2 && given[1] == target.from(1).size()) return view_as(x, target);
  fail("{} has shape {}, but the model expects {}", name, given, expected.with(0, unknown));
}

/// The row and value of the first element that `is_bad`, read a piece at a time.
template <class IsBad>
std::optional<std::pair<int64_t, double>> find_element(const Tensor& array, const IsBad& is_bad) {
  constexpr int64_t piece = 1 << 16;
  const Tensor flat = view_as(array, {array.size()});
  for (int64_t start = 0; start < array.size(); start += piece) {
    const std::vector<double> values = ops::slice(flat, {{start, start + piece}}).to_vector<double>();
    const auto bad = std::find_if(values.begin(), values.end(), is_bad);
    if (bad != values.end()) return std::pair((start + (bad - values.begin())) / array.shape().from(1).size(), *bad);
  }
  return std::nullopt;
}

void check_class_numbers(const LossRule& loss, const Tensor& labels, const Shape& output, const std::string& name) {
  if (!loss.class_axis || output.rank() < 2 || output[*loss.class_axis] == unknown) return;
  const auto classes = static_cast<double>(output[*loss.class_axis]);
  const auto bad = find_element(labels, [&](double label) {
    const bool is_class = label >= 0 && label < classes && label == std::floor(label);
    return !is_class && !(loss.ignore_class && label == static_cast<double>(*loss.ignore_class));
  });
  if (bad) {
    fail("{}, row {}: the label is {}; expected a whole number from 0 to {}, as the model has {} classes", name,
         bad->first, bad->second, classes - 1, classes);
  }
}

}  // namespace

Samples Samples::rows(int64_t first, int64_t last, const Tensor& order) const {
  if (!order.defined()) return changed(*this, [&](const Tensor& array) { return ops::slice(array, {{first, last}}); });
  const Tensor chosen = ops::slice(order, {{first, last}});
  return changed(*this, [&](const Tensor& array) { return ops::take(array, chosen.to(array.device())); });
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

Samples checked_samples(const Model& model, const Tensors& x, const Tensors& y, const Tensors& weights) {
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
  for (size_t i = 0; i < y.size(); ++i) {
    const Loss loss = loss_of_output(model, i);
    if (loss) check_class_numbers(loss.rule(), y[i], outputs[i].shape, array_name("y", i, y.size()));
  }
  return samples;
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

std::optional<int64_t> first_non_finite_row(const Tensor& array) {
  if (!is_floating(array.dtype())) return std::nullopt;
  const auto bad = find_element(array, [](double value) { return !std::isfinite(value); });
  return bad ? std::optional(bad->first) : std::nullopt;
}

void check_batch_size(int64_t batch_size) {
  if (batch_size < 1) fail("batch_size must be at least 1, got {}", batch_size);
}

}  // namespace tarn
