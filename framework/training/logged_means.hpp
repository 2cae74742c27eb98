#pragma once

#include <tarn/training.hpp>

namespace tarn {

/// The running means of what a model's own step logs. They stay on the device, and a captured step adds to them.
class LoggedMeans {
 public:
  /// `value` is the float64 mean over `samples` samples.
  void add(const std::string& name, const Tensor& value, int64_t samples);
  /// Those that have a value since the last reset. It waits for the device.
  void append_to(Logs& logs) const;
  void reset();

  /// These three are for checkpoints.
  std::vector<std::string> names() const;
  Tensors state() const;
  void restore(const std::vector<std::string>& names, const Tensors& state, Device device);

 private:
  const Variable& totals_of(const std::string& name, Device device);

  NamedValues<Variable> totals_;  ///< Each is float64 {the sum over the samples, their number}.
};

}  // namespace tarn
