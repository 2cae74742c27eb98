#pragma once

// The user's arrays, checked against a model and cut into batches.

#include <tarn/model.hpp>

#include "framework/training/batch_reader.hpp"

namespace tarn {

/// A batch, or all the data, as a step takes it.
struct Samples {
  Tensors x;
  Tensors y{};
  Tensors weights{};  ///< None, or one per output.

  int64_t count() const { return x[0].shape()[0]; }
  Samples rows(int64_t first, int64_t last) const;
  Samples on(Device device) const;

  /// x, y and the weights in one list, and the reverse.
  Tensors arrays() const;
  Samples holding(const Tensors& list) const;
};

/// `x` in the shapes that the model takes. A model without an input shape is built for it.
Tensors fitted_inputs(const Model& model, const Tensors& x);

/// Also checks that there are targets for each output, and that each array has as many rows as x.
Samples fitted_samples(const Model& model, const Tensors& x, const Tensors& y, const Tensors& weights);

/// The same, and checks the labels too.
Samples checked_samples(const Model& model, const Tensors& x, const Tensors& y, const Tensors& weights);

/// Whether the compiled loss compares the model's outputs for x with `y`. That is so unless the model has a training or
/// test step of its own, and either no compiled loss or no targets.
bool is_supervised(const Model& model, bool training, const Tensors& y);

/// `fitted_samples` if `is_supervised`. Otherwise only the step knows what the arrays mean, and they stay as they are.
Samples samples_for_step(const Model& model, bool training, const Examples& examples);

/// Tensors without values, of these shapes but for their number of rows.
Tensors as_placeholders(const Tensors& arrays, int64_t rows);

/// The weight of each target's class, and 1 for classes that are not listed.
Tensor weights_by_class(const Model& model, const Tensor& y, const std::map<int64_t, double>& class_weight);

/// "row 3 of x holds NaN" for the first sample that holds NaN, or also an infinity. source_of(row) names a row.
std::optional<std::string> find_non_finite(const Examples& examples, bool counts_infinities,
                                           const std::function<std::string(int64_t)>& source_of);
std::optional<std::string> find_non_finite(const Dataset& data, bool counts_infinities);

/// Whether NaN in the data is sure to be a mistake. A user's own layer or loss may take it to mean "missing".
bool refuses_nan(const Model& model);
/// Fails for NaN in data that is in memory. Other data is checked as it is read.
void check_no_nan(const Model& model, const Dataset& data);

/// Fails with what a StepGuard found, and names a sample that holds NaN or an infinity if there is one.
[[noreturn]] void report_fault(const std::string& fault, const std::string& when, const Dataset& data);

}  // namespace tarn
