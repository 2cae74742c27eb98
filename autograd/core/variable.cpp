#include <tarn/variable.hpp>

#include <utility>

#include "autograd/core/dispatch.hpp"
#include "autograd/core/tensor_data.hpp"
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
  data.values();  // Refuses a placeholder.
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
  data_->is_trainable.set(data_->options.trainable);
  data_->spec = spec;
  data_->initialize = std::move(initialize);
  if (RecordingNotes* notes = RecordingNotes::current()) notes->has_made_variable = true;
}

Tensor Variable::value() const {
  if (!defined()) return {};
  return Interpreter::top() == nullptr ? data_->load() : Interpreter::Lowered()->read(*this);
}

void Variable::assign(const Tensor& value) const {
  if (Interpreter::top() == nullptr) {
    VariableData::of(*this).store(value);
  } else {
    Interpreter::Lowered()->assign(*this, value);
  }
}

const std::string& Variable::name() const { return VariableData::of(*this).options.name; }
const TensorSpec& Variable::spec() const { return VariableData::of(*this).spec; }
Device Variable::device() const { return VariableData::of(*this).device; }
int64_t Variable::version() const { return VariableData::of(*this).version; }
bool Variable::trainable() const { return VariableData::of(*this).is_trainable.get(); }

const VariableOptions& Variable::options() const {
  trainable();  // A recording must know that the caller may read the flag.
  return data_->options;
}

void Variable::set_trainable(bool trainable) const {
  VariableData& data = VariableData::of(*this);
  data.options.trainable = trainable && is_floating(dtype());
  data.is_trainable.set(data.options.trainable);
}

void Variable::to(Device device) const {
  if (this->device() == device) return;
  data_->device = device;
  data_->placement.advance();
  if (data_->value.defined()) data_->store(data_->value);
}

void Variable::to(DType dtype) const {
  if (this->dtype() == dtype) return;
  data_->spec.dtype = dtype;
  data_->placement.advance();
  if (data_->value.defined()) data_->store(data_->value);
  set_trainable(trainable());
}

}  // namespace tarn
