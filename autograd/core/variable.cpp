#include <tarn/variable.hpp>

#include <utility>

#include "autograd/core/dispatch.hpp"
#include "autograd/core/tensor_data.hpp"
#include "backends/core/settings.hpp"
#include "backends/support/fail.hpp"

namespace tarn {
namespace {

/// The values in the variable's type and on its device, under an identity that no tape knows. No op is applied,
/// because a variable may be initialised under any interpreter.
Tensor stored_form(const VariableData& variable, const Tensor& value) {
  const TensorData& data = TensorData::of(value);
  if (value.shape() != variable.spec.shape) {
    fail("variable '{}' has shape {}, but was given a value of shape {}", variable.options.name, variable.spec.shape,
         value.shape());
  }
  data.values();
  if (data.spec == variable.spec && data.device == variable.device) {
    return TensorData::make({data.spec, data.device, data.buffer});
  }
  return Tensor::generate(
      variable.spec, [&](void* destination) { value.read(variable.spec.dtype, destination); }, variable.device);
}

}  // namespace

VariableData& VariableData::of(const Variable& variable) {
  if (!variable.defined()) fail("a Variable is used that was never given a value");
  return *variable.data_;
}

Tensor VariableData::load() {
  const std::lock_guard lock(mutex);
  if (initialize) {
    value = stored_form(*this, initialize());
    initialize = nullptr;
  }
  return value;
}

void VariableData::store(const Tensor& next) {
  Tensor converted = stored_form(*this, next);
  const std::lock_guard lock(mutex);
  value = std::move(converted);
  initialize = nullptr;
  ++version;
}

Variable::Variable(const Tensor& value, const VariableOptions& options) : Variable(value.spec(), nullptr, options) {
  data_->device = value.device();
  data_->value = stored_form(*data_, value);
}

Variable::Variable(const TensorSpec& spec, std::function<Tensor()> initialize, const VariableOptions& options)
    : data_(std::make_shared<VariableData>()) {
  if (spec.shape.size() == unknown) fail("variable '{}' needs every size, got shape {}", options.name, spec.shape);
  data_->options = {options.name, options.trainable && is_floating(spec.dtype), options.constraint};
  data_->spec = spec;
  data_->initialize = std::move(initialize);
}

Tensor Variable::value() const {
  if (!defined()) return {};
  return Interpreter::top() == nullptr ? data_->load() : Interpreter::Lowered()->read(*this);
}

void Variable::assign(const Tensor& value) const {
  Interpreter::top() == nullptr ? VariableData::of(*this).store(value) : Interpreter::Lowered()->assign(*this, value);
}

const std::string& Variable::name() const { return VariableData::of(*this).options.name; }
const TensorSpec& Variable::spec() const { return VariableData::of(*this).spec; }
Device Variable::device() const { return VariableData::of(*this).device; }
int64_t Variable::version() const { return VariableData::of(*this).version; }
const VariableOptions& Variable::options() const { return VariableData::of(*this).options; }
bool Variable::trainable() const { return VariableData::of(*this).options.trainable; }

void Variable::set_trainable(bool trainable) const {
  const bool next = trainable && is_floating(dtype());
  if (std::exchange(data_->options.trainable, next) != next) note_settings_change();
}

void Variable::to(Device device) const {
  if (std::exchange(VariableData::of(*this).device, device) == device) return;
  note_settings_change();
  if (data_->value.defined()) data_->store(data_->value);
}

void Variable::to(DType dtype) const {
  if (std::exchange(VariableData::of(*this).spec.dtype, dtype) == dtype) return;
  note_settings_change();
  if (data_->value.defined()) data_->store(data_->value);
  set_trainable(trainable());
}

}  // namespace tarn
