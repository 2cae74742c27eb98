#pragma once

// The user's arrays, checked against a model and cut into batches.

#include <tarn/model.hpp>

namespace tarn {

struct Samples {
  Tensors x;
  Tensors y{};
  Tensors weights{};  ///< None, or one per output.

  int64_t count() const { return x[0].shape()[0]; }
  /// Rows `first` up to `last`; if `order` is given, of that order.
  Samples rows(int64_t first, int64_t last, const Tensor& order = {}) const;
  Samples on(Device device) const;

  /// x, y and the weights in one list, and the reverse.
  Tensors arrays() const;
  Samples holding(const Tensors& list) const;
};

/// `x` in the shapes that the model takes. A model without an input shape is built for it.
Tensors fitted_inputs(const Model& model, const Tensors& x);

/// Also checks that each array has as many rows as x, and that each class number is in range.
Samples checked_samples(const Model& model, const Tensors& x, const Tensors& y, const Tensors& weights);

/// The weight of each target's class, and 1 for classes that are not listed.
Tensor weights_by_class(const Model& model, const Tensor& y, const std::map<int64_t, double>& class_weight);

/// The first row that holds NaN or an infinity.
std::optional<int64_t> first_non_finite_row(const Tensor& array);

void check_batch_size(int64_t batch_size);

}  // namespace tarn
