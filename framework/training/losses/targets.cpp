#include "framework/training/losses/targets.hpp"

#include <tarn/mask.hpp>

#include <cmath>

#include "framework/models/model_impl.hpp"
#include "framework/training/array_search.hpp"
#include "framework/training/log_names.hpp"

namespace tarn {
namespace {

/// Whether `form` wants class labels, and `labels` has the shape of the other kind of them.
bool needs_conversion(const LabelForm& form, const Shape& labels, const Shape& output) {
  if (!form.has_classes() || output.rank() < 2) return false;
  const int axis = output.resolve_axis(form.axis);
  if (output[axis] < 2) return false;
  if (form.kind == LabelForm::Kind::class_numbers) return compatible(labels, output) && labels[axis] == output[axis];
  const Shape without_classes = join(output.slice(0, axis), output.from(axis + 1));
  return compatible(labels, without_classes) || compatible(labels, output.with(axis, 1));
}

/// The labels of one output, and how to name a place in them.
struct LabelCheck {
  const Tensor& labels;
  const Shape& output;
  std::string name;
  const std::function<std::string(int64_t)>& source_of;

  void check_class_numbers(int64_t axis, std::optional<int64_t> ignored) const {
    if (output.rank() < 2 || output[axis] == unknown) return;
    const auto classes = static_cast<double>(output[axis]);
    const std::optional<FoundElement> bad = find_element(labels, [&](double label) {
      const bool is_class = label >= 0 && label < classes && label == std::floor(label);
      return !is_class && !(ignored && label == static_cast<double>(*ignored));
    });
    if (!bad) return;
    fail("{}, {}: the label is {}; expected a whole number from 0 to {}, as the model has {} classes", name,
         source_of(bad->row), bad->value, classes - 1, classes);
  }

  /// Soft labels would lose all but their largest entry on the way to class numbers.
  void check_one_hot_rows(int64_t axis) const {
    const Tensor ones = ops::sum(ops::equal(labels, 1), axis);
    const Tensor zeros = ops::sum(ops::equal(labels, 0), axis);
    const Tensor is_one_hot = ops::logical_and(ops::equal(ones, 1), ops::equal(zeros, output[axis] - 1));
    const std::optional<FoundElement> bad = find_element(is_one_hot, [](double holds) { return holds == 0; });
    if (!bad) return;
    fail(
        "{} has shape {}, but {} is not one-hot, so it names no class; for soft labels, use "
        "categorical_crossentropy",
        name, labels.shape(), source_of(bad->row));
  }

  void check_probabilities() const {
    const std::optional<FoundElement> bad = find_element(labels, [](double label) { return label < 0 || label > 1; });
    if (!bad) return;
    fail("{}, {}: the label is {}; binary cross-entropy expects labels from 0 to 1", name, source_of(bad->row),
         bad->value);
  }

  /// Class 0 is CTC's blank.
  void check_transcripts(const std::string& layer) const {
    if (labels.rank() != 2 || output.rank() != 3) return;  // The loss itself says what it expects.
    check_class_numbers(-1, {});
    if (output[1] == unknown) return;
    const Tensor is_symbol = ops::not_equal(labels, 0);
    const Tensor repeats =
        ops::equal(labels[{Slice{}, Slice{1}}], labels[{Slice{}, Slice{0, -1}}]) && is_symbol[{Slice{}, Slice{1}}];
    const auto steps = static_cast<double>(output[1]);
    const std::optional<FoundElement> bad =
        find_element(ops::sum(is_symbol, 1) + ops::sum(repeats, 1), [&](double needed) { return needed > steps; });
    if (!bad) return;
    fail(
        "{}, {}: the label is longer than its input. CTC needs {} steps for it, with a blank between equal neighbours, "
        "and layer '{}' gives {}",
        name, source_of(bad->row), bad->value, layer, steps);
  }

  void check_for_loss(const LossRule& loss) const {
    const LabelForm& form = loss.labels;
    const bool is_converted = needs_conversion(form, labels.shape(), output);
    const bool wants_numbers = form.kind == LabelForm::Kind::class_numbers;
    if (wants_numbers && is_converted) {
      check_one_hot_rows(form.axis);
    } else if (wants_numbers || is_converted) {
      check_class_numbers(form.axis, loss.ignore_class);
    } else if (loss.config["class_name"] == "BinaryCrossentropy" ||
               loss.config["class_name"] == "BinaryFocalCrossentropy") {
      check_probabilities();
    }
  }
};

}  // namespace

Tensor labels_as(const LabelForm& form, const Tensor& y, const Tensor& output) {
  if (!needs_conversion(form, y.shape(), output.shape())) return y;
  if (form.kind == LabelForm::Kind::class_numbers) return ops::argmax(y, form.axis);
  return ops::one_hot(class_targets(y, output, form.axis), output.shape()[form.axis], {form.axis, output.dtype()});
}

LabelForm form_for(const Metric& metric, const Loss& loss) {
  const LabelForm& own = metric.rule().labels;
  if (own.has_classes() || !loss || !loss.rule().labels.has_classes()) return own;
  const LabelForm& of_loss = loss.rule().labels;
  return own.kind == LabelForm::Kind::any ? of_loss : LabelForm{LabelForm::Kind::one_hot, of_loss.axis};
}

Tensor predictions_for(const Metric& metric, const Loss& loss, const Tensor& output) {
  if (!metric.rule().needs_probabilities || !loss || !loss.rule().logits_of) return output;
  // A model that ends in a softmax or sigmoid gives probabilities, whatever its loss was told.
  if (logits_behind(LogitActivation::softmax, output).defined() ||
      logits_behind(LogitActivation::sigmoid, output).defined()) {
    return output;
  }
  const LossRule& rule = loss.rule();
  return with_mask(
      rule.logits_of == LogitActivation::softmax ? ops::softmax(output, rule.labels.axis) : ops::sigmoid(output),
      mask_of(output));
}

void check_targets(const Model& model, const Tensors& y, const std::function<std::string(int64_t)>& source_of) {
  const Specs outputs = model.output_specs();
  for (size_t i = 0; i < y.size(); ++i) {
    const LabelCheck labels{y[i], outputs.at(i).shape, array_name("y", i, y.size()), source_of};
    const Loss loss = loss_of_output(model, i);
    if (loss) labels.check_for_loss(loss.rule());
    if (loss && loss.rule().is_ctc) labels.check_transcripts(model.model_impl().output_names().at(i));
    if (loss && loss.rule().labels.has_classes()) continue;
    for (const LoggedMetric& logged : logged_metrics(model)) {
      const LabelForm& form = logged.metric.rule().labels;
      const bool makes_rows = form.kind == LabelForm::Kind::one_hot && logged.output == i;
      if (makes_rows && needs_conversion(form, y[i].shape(), labels.output)) labels.check_class_numbers(form.axis, {});
    }
  }
}

}  // namespace tarn
