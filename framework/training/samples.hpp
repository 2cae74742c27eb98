#pragma once

// The user's arrays, checked against a model and cut into batches.

#include <tarn/model.hpp>

namespace tarn {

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

void check_batch_size(int64_t batch_size);

}  // namespace tarn
