#pragma once

// Keeps NaN and infinities out of a model. A training step that would let one in changes nothing, and neither does any
// step after it, so a GPU need not be asked after each one.

#include <tarn/model.hpp>

#include <unordered_map>

#include "framework/training/optimizers/pending_update.hpp"

namespace tarn {

class StepGuard {
 public:
  /// Whether the step may update the weights. `statistics` are the other weights that it has assigned, such as moving
  /// averages. In a captured step this gives true, and the replay leaves out the assignments when it must.
  bool admits(const Tensor& loss, const Variables& trainable, const Tensors& gradients, const Variables& statistics,
              const PendingUpdate& update);

  struct Check {
    Tensor values;
    std::string fault;  ///< What to say if one of them is not finite.
  };
  /// The same for a step that has made all its assignments, and must take them back if this gives false.
  bool admits_all(const std::vector<Check>& checks);

  /// What stopped training, such as "the loss is NaN or infinite". It waits for the device.
  std::optional<std::string> fault() const;
  void reset(Device device);

 private:
  /// `codes` is a 0, and then the code of each of `magnitudes`.
  bool are_finite(const Tensor& magnitudes, const std::vector<int64_t>& codes);
  /// A number from 1 that stays the same for all plans, whichever weights each of them trains.
  int64_t code_of(const std::string& fault);

  /// 0, or the code of the first check that has failed.
  Variable failed_check_{Tensor::scalar(0), {"failed_check", false}};
  std::vector<std::string> faults_;  ///< By code, less 1.
  std::unordered_map<std::string, int64_t> codes_;
};

/// Gives a variable the same value everywhere. Its memory stays where it is, so a device's recording stays valid.
void fill_in_place(const Variable& variable, double value);

}  // namespace tarn
