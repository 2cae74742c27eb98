#include "layers/base/call_scope.hpp"

#include <utility>

#include "autograd/core/tensor_data.hpp"

namespace tarn {
namespace {

thread_local const CallScope* innermost = nullptr;

}  // namespace

CallScope::CallScope() : outer_(std::exchange(innermost, this)) {
  if (outer_ != nullptr) dtype = outer_->dtype;
}

CallScope::~CallScope() { innermost = outer_; }
const CallScope* CallScope::current() { return innermost; }

Substitution::Substitution(const Variables& variables, const Tensors& values, Device device, DType dtype)
    : device_(device), dtype_(dtype) {
  for (size_t i = 0; i < variables.size(); ++i) values_[&VariableData::of(variables[i])] = values[i];
}

Tensor Substitution::read(const Variable& variable) {
  const auto given = values_.find(&VariableData::of(variable));
  if (given != values_.end()) return given->second;
  return variable.value().to(is_floating(variable.dtype()) ? dtype_ : variable.dtype()).to(device_);
}

}  // namespace tarn
