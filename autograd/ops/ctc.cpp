// CTC (Graves et al., 2006). A path through the steps spells the label "aab" if it visits, in order, the places of
//
//   - a - a - b -
//
// At each step it stays, moves on by one place, or skips a blank that lies between two different symbols. `alpha`
// holds, for each place, the log of the total probability of the paths that have reached it.

#include <tarn/ops/sequence.hpp>

#include "autograd/ops/common.hpp"
#include "autograd/ops/indices.hpp"

namespace tarn {
namespace {

/// Stands for the log of 0, whose gradient would be NaN.
constexpr double log_of_impossible = -1e30;

/// Along the last axis of a matrix.
Tensor shifted_right(const Tensor& x, int64_t places, double fill) {
  return ops::slice_axis(ops::pad(x, {{0, 0}, {places, 0}}, fill), 1, {0, -places});
}

Tensor log_sum_exp(const Tensors& terms) {
  Tensor largest = terms[0];
  for (size_t i = 1; i < terms.size(); ++i) largest = ops::maximum(largest, terms[i]);
  largest = stop_gradient(largest);
  Tensor total = ops::exp(terms[0] - largest);
  for (size_t i = 1; i < terms.size(); ++i) total = total + ops::exp(terms[i] - largest);
  return largest + ops::log(total);
}

/// The bools of the steps that count.
Tensor counted_steps(const Tensor& logits, const ops::CtcOptions& options) {
  if (logits.rank() != 3) fail("the logits have shape {}; expected (batch, steps, classes)", logits.shape());
  if (logits.shape()[2] != unknown) in_context("the blank", [&] { checked_index(options.blank, logits.shape()[2]); });
  const Shape steps = logits.shape().slice(0, 2);
  if (!options.mask.defined()) return ops::ones(steps, DType::boolean, logits.device());
  expect_shape("the mask", options.mask.shape(), steps);
  return options.mask.to(DType::boolean);
}

/// Zeros, or an error. A lookup is the one check that a captured step makes on every device.
Tensor zeros_unless_positive(const Tensor& excess, DType dtype, const char* meaning) {
  const Tensor table = ops::zeros({1}, dtype, excess.device());
  return in_context(meaning, [&] { return ops::take(table, ops::maximum(excess, 0)); });
}

Tensor path_losses(const Tensor& labels, const Tensor& logits, const ops::CtcOptions& options) {
  const Tensor is_counted = counted_steps(logits, options);
  if (labels.rank() != 2 || !sizes_agree(labels.shape()[0], logits.shape()[0])) {
    fail("the labels have shape {}; expected (batch, longest label) for logits of shape {}", labels.shape(),
         logits.shape());
  }
  if (!labels.shape().is_known() || !logits.shape().is_known()) return ops::sum(logits, {1, 2});  // Only a shape.
  const int64_t batch = labels.shape()[0];
  const int64_t place_count = 2 * labels.shape()[1] + 1;
  const Tensor is_symbol = ops::not_equal(labels, options.blank);
  const Tensor lengths = ops::sum(is_symbol, 1);
  const Tensor is_repeat =
      is_symbol && ops::equal(labels, shifted_right(labels, 1, static_cast<double>(options.blank)));
  const Tensor checks =
      zeros_unless_positive(lengths + ops::sum(is_repeat, 1) - ops::sum(is_counted, 1), logits.dtype(),
                            "a label is longer than its input, by as many steps as this index") +
      zeros_unless_positive(ops::sum(is_symbol && !shifted_right(is_symbol, 1, 1), 1), logits.dtype(),
                            "a label has a symbol behind a blank, which may only pad its end");

  const Tensor pairs =
      ops::pad(ops::expand_dims(labels, 2), {{0, 0}, {0, 0}, {1, 0}}, static_cast<double>(options.blank));
  const Tensor classes =
      ops::pad(view_as(pairs, {batch, place_count - 1}), {{0, 0}, {0, 1}}, static_cast<double>(options.blank));
  const Tensor may_skip = ops::not_equal(classes, shifted_right(classes, 2, static_cast<double>(options.blank)));
  const Tensor emissions = ops::take_along_axis(ops::log_softmax(logits), ops::expand_dims(classes, 1), 2);

  const auto advance = [&](const Tensors& carry, const Tensors& step) -> ops::Scanned {
    const Tensor& alpha = carry[0];
    const Tensor skipping = ops::where(may_skip, shifted_right(alpha, 2, log_of_impossible), log_of_impossible);
    const Tensor next = log_sum_exp({alpha, shifted_right(alpha, 1, log_of_impossible), skipping}) + step[0];
    return {{options.mask.defined() ? ops::where(ops::expand_dims(step[1], 1), next, alpha) : next}};
  };
  // Before the first step a path waits at the first blank, from which it can stay or take the first symbol.
  const Tensor start = ops::pad(ops::zeros({batch, 1}, logits.dtype(), logits.device()), {{0, 0}, {0, place_count - 1}},
                                log_of_impossible);
  const Tensor alpha = ops::scan(advance, {start}, {emissions, is_counted}, {.axis = 1}).carry[0];

  // A path ends at the last symbol or at the blank behind it.
  const Tensor last_blank = ops::expand_dims(2 * lengths, 1);
  const Tensor total = log_sum_exp({ops::take_along_axis(alpha, last_blank, 1),
                                    ops::take_along_axis(shifted_right(alpha, 1, log_of_impossible), last_blank, 1)});
  return checks - ops::squeeze(total, 1);
}

Tensor best_path(const Tensor& logits, const ops::CtcOptions& options) {
  const Tensor is_counted = counted_steps(logits, options);
  Tensor best = ops::argmax(logits);
  if (!best.shape().is_known()) return best;
  // Moves the chosen entries of each row to its front. Adding 1 leaves 0 for the places that stay empty.
  const auto packed = [](const Tensor& values, const Tensor& is_chosen) {
    const Tensor places = ops::maximum(ops::cumsum(is_chosen, 1) - 1, 0);
    const Tensor entries = ops::where(is_chosen, values + 1, 0).to(DType::float32);
    return ops::scatter_add(entries, places, 1, values.shape()[1]).to(DType::int64) - 1;
  };
  const Tensor path = options.mask.defined() ? packed(best, is_counted) : best;
  const Tensor is_symbol = ops::not_equal(path, options.blank) && ops::greater_equal(path, 0);
  return packed(path, is_symbol && ops::not_equal(path, shifted_right(path, 1, -1)));
}

}  // namespace

Tensor ops::ctc_loss(const Tensor& labels, const Tensor& logits, const CtcOptions& options) {
  return in_context("ctc_loss", [&] { return path_losses(as_indices(labels), as_float(logits), options); });
}

Tensor ops::ctc_greedy_decode(const Tensor& logits, const CtcOptions& options) {
  return in_context("ctc_greedy_decode", [&] { return best_path(logits, options); });
}

}  // namespace tarn
