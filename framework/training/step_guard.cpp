#include "framework/training/step_guard.hpp"

#include <cmath>

#include "autograd/capture/recording.hpp"
#include "autograd/core/tensor_data.hpp"
#include "autograd/ops/magnitudes.hpp"
#include "framework/training/rules.hpp"

namespace tarn {

bool StepGuard::admits(const Tensor& loss, const Variables& trainable, const Tensors& gradients,
                       const Variables& statistics, const PendingUpdate& update) {
  // Each check comes before those that it could spoil: the loss, the gradients from the output back, and so on.
  std::vector<int64_t> codes{0, code_of("the loss is NaN or infinite")};
  Tensors checked{loss};
  for (size_t i = trainable.size(); i-- > 0;) {
    codes.push_back(code_of(fmt::format("the gradient of '{}' is NaN or infinite", trainable[i].name())));
    checked.push_back(gradients[i]);
  }
  for (const Variable& statistic : statistics) {
    codes.push_back(code_of(fmt::format("'{}' would become NaN or infinite", statistic.name())));
    checked.push_back(statistic);
  }
  codes.push_back(code_of(update.fault()));

  const Tensor magnitudes = largest_magnitudes(checked);
  const Tensor largest_gradient = ops::max(ops::slice(magnitudes, {{1, 1 + std::ssize(gradients)}}), 0, true);
  return are_finite(ops::concatenate({magnitudes, update.bound(largest_gradient)}), codes);
}

bool StepGuard::admits_all(const std::vector<Check>& checks) {
  if (checks.empty()) return true;
  std::vector<int64_t> codes{0};
  Tensors magnitudes;
  // One at a time, since a float64 log would otherwise widen every weight.
  for (const Check& check : checks) {
    codes.push_back(code_of(check.fault));
    magnitudes.push_back(largest_magnitudes({check.values}).to(DType::float64).to(failed_check_.device()));
  }
  return are_finite(ops::concatenate(magnitudes), codes);
}

bool StepGuard::are_finite(const Tensor& magnitudes, const std::vector<int64_t>& codes) {
  const Device device = magnitudes.device();
  // The first of the largest is the first failure, or the 0 in front if there is none.
  const Tensor has_failed = ops::where(ops::less(magnitudes, INFINITY), 0.0, 1.0);
  const Tensor first = ops::argmax(ops::concatenate({ops::zeros({1}, has_failed.dtype(), device), has_failed}));
  const Tensor code = ops::take(Tensor({std::ssize(codes)}, codes, device), first, 0);
  const Tensor earlier = failed_check_;
  failed_check_.assign(ops::where(ops::equal(earlier, 0), code.to(earlier.dtype()), earlier));
  return capture::proceeds_if(ops::equal(failed_check_, 0), failed_check_);
}

int64_t StepGuard::code_of(const std::string& fault) {
  const auto [entry, is_new] = codes_.try_emplace(fault, std::ssize(faults_) + 1);
  if (is_new) faults_.push_back(fault);
  return entry->second;
}

std::optional<std::string> StepGuard::fault() const {
  const auto check = failed_check_.value().item<int64_t>();
  return check == 0 ? std::nullopt : std::optional(faults_.at(check - 1));
}

void StepGuard::reset(Device device) {
  failed_check_.to(device);
  fill_in_place(failed_check_, 0);
}

void fill_in_place(const Variable& variable, double value) {
  VariableData& data = VariableData::of(variable);
  if (!TensorData::is_unshared(data.value)) {
    variable.assign(ops::full(variable.shape(), value, variable.dtype(), variable.device()));
    return;
  }
  const Out elements{TensorData::of(data.value).values().data(), variable.dtype(), &variable.shape()};
  variable.device().backend().fill(value, elements);
  ++data.version;
}

}  // namespace tarn
