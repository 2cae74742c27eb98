// Losses of the overlap between a predicted region and the true one.

#include <tarn/task_losses.hpp>

#include "framework/training/losses/builtin_loss.hpp"

namespace tarn {
namespace {

/// From the sums of y p, of y and of p, to the score.
using OverlapScore = std::function<Tensor(const Tensor& both, const Tensor& actual, const Tensor& predicted)>;

void set_overlap(LossRule& rule, const Sizes& axis, const OverlapScore& score) {
  const Axes axes = axis.empty() ? Axes() : Axes(axis.values());
  rule.labels = {LabelForm::Kind::one_hot};
  rule.spans_batch = [axes](const Shape& output) -> bool { return axes.mask(output).at(0); };
  rule.values = [axes, score](const Tensor& y_true, const Tensor& y_pred) {
    const Tensor targets = dense_targets(y_true, y_pred);
    Tensor sums = ops::stack({ops::sum(targets * y_pred, axes), ops::sum(targets, axes), ops::sum(y_pred, axes)});
    if (axes.mask(y_pred.shape()).at(0)) sums = ops::all_reduce(sums, InheritedShard::current());
    return 1 - score(sums[0], sums[1], sums[2]);
  };
}

void describe_dice(Fields& fields, DiceOptions& options) { fields("axis", options.axis); }

void describe_tversky(Fields& fields, TverskyOptions& options) {
  fields("alpha", options.alpha);
  fields("beta", options.beta);
  fields("axis", options.axis);
}

void bind_dice(Fields& fields, LossRule& rule) {
  DiceOptions options;
  describe_dice(fields, options);
  set_overlap(rule, options.axis, [](const Tensor& both, const Tensor& actual, const Tensor& predicted) {
    return 2 * both / (actual + predicted + keras_epsilon);
  });
}

void bind_tversky(Fields& fields, LossRule& rule) {
  TverskyOptions o;
  describe_tversky(fields, o);
  // Keras's alpha weighs what is missed, although its documentation says otherwise.
  set_overlap(rule, o.axis, [o](const Tensor& both, const Tensor& actual, const Tensor& predicted) {
    return both / (both + o.alpha * (actual - both) + o.beta * (predicted - both) + keras_epsilon);
  });
}

}  // namespace

void add_overlap_losses(LossTable& table) {
  table["dice"] = {"Dice", bind_dice};
  table["tversky"] = {"Tversky", bind_tversky};
}

Loss Dice(const DiceOptions& options) { return loss_with("Dice", options, describe_dice); }
Loss Tversky(const TverskyOptions& options) { return loss_with("Tversky", options, describe_tversky); }

}  // namespace tarn
