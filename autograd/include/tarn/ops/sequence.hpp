// Loops along an axis, and connectionist temporal classification (CTC).
#pragma once

#include <tarn/tensor.hpp>

namespace tarn::ops {

/// The slices along an axis, which they lack. It undoes `stack`.
Tensors unstack(const Tensor& x, int64_t axis = 0);

/// What one step of a scan gives, or the whole scan.
struct Scanned {
  Tensors carry;
  Tensors outputs{};
};

struct ScanOptions {
  int64_t axis = 0;      ///< Of the sequences and of the outputs.
  bool reverse = false;  ///< Goes from the last slice to the first. Each output stays at its slice's place.
};

using ScanStep = std::function<Scanned(const Tensors& carry, const Tensors& slices)>;

/// Calls `step` for each position of the sequences, with the carry that the call before gave, and stacks its outputs.
/// The carry keeps its shapes and types. `step` may use any ops, and any tensors and variables around it. Time and
/// memory are linear in the length, for the gradient too. The length may be free while shapes are inferred.
///
///     const auto add_up = [](const Tensors& total, const Tensors& x) -> ops::Scanned {
///       const Tensor next = total[0] + x[0];
///       return {{next}, {next}};
///     };
///     const Tensor running_sums = ops::scan(add_up, {ops::zeros({})}, {x}).outputs[0];
Scanned scan(const ScanStep& step, const Tensors& initial, const Tensors& sequences, const ScanOptions& options = {});

struct CtcOptions {
  int64_t blank = 0;  ///< The class that stands for no symbol. It also pads the labels at their ends.
  Tensor mask{};      ///< (batch, steps). Steps where it is false are skipped.
};

/// For each sample, -log of the probability that the steps spell its label, once repeats are merged and blanks dropped.
/// `labels` is (batch, longest label) and `logits` (batch, steps, classes). A label needs one step for each symbol, and
/// one between equal neighbours; one that needs more steps than there are is an error.
Tensor ctc_loss(const Tensor& labels, const Tensor& logits, const CtcOptions& options = {});

/// The best class of each step, with repeats merged and blanks dropped: int64 (batch, steps), padded with -1.
Tensor ctc_greedy_decode(const Tensor& logits, const CtcOptions& options = {});

}  // namespace tarn::ops
