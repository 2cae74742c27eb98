#include <tarn/capture.hpp>

#include <atomic>
#include <cstdlib>

#include "autograd/capture/passes.hpp"
#include "autograd/capture/plan_cache.hpp"
#include "autograd/core/dispatch.hpp"
#include "backends/core/settings.hpp"

namespace tarn {
namespace {

std::atomic<bool> is_enabled{true};

bool may_capture(const Tensors& inputs) {
  // The reference stays the plain definition that captured steps are compared with.
  static const Device reference = "reference";
  // Without samples there is nothing to gain.
  if (std::ranges::any_of(inputs, [](const Tensor& input) { return input.size() == 0; })) return false;
  return is_enabled && Interpreter::top() == nullptr && (inputs.empty() ? Device() : inputs[0].device()) != reference;
}

bool is_strict() {
  const char* setting = std::getenv("TARN_STRICT_CAPTURE");
  return setting != nullptr && std::string_view(setting) == "1";
}

}  // namespace

namespace capture {

std::shared_ptr<const Plan> PlanCache::plan_for(const TensorFunction& step, const Tensors& inputs) {
  const Device device = inputs.empty() ? Device() : inputs[0].device();
  if (!may_capture(inputs)) return nullptr;

  const std::lock_guard lock(mutex_);
  std::erase_if(entries_, [](const Entry& entry) { return entry.epoch != settings_epoch(); });
  const auto fits = [&](const Tensor& input, const TensorSpec& spec) {
    return input.spec() == spec && input.device() == device;
  };
  for (auto entry = entries_.begin(); entry != entries_.end(); ++entry) {
    if (entry->device != device ||
        !std::equal(inputs.begin(), inputs.end(), entry->inputs.begin(), entry->inputs.end(), fits))
      continue;
    entries_.splice(entries_.begin(), entries_, entry);
    return entry->plan;
  }

  if (entries_.size() == capacity) entries_.pop_back();
  Entry entry{{}, device, 0, nullptr};
  for (const Tensor& input : inputs) entry.inputs.push_back(input.spec());
  try {
    Program program = trace(step, inputs);
    optimise(program);
    entry.plan = std::make_shared<const Plan>(std::move(program));
    why_eager_.clear();
  } catch (const Error& error) {
    // A real mistake comes up again when the step runs op by op.
    why_eager_ = error.what();
  }
  entry.epoch = settings_epoch();
  return entries_.emplace_front(std::move(entry)).plan;
}

Tensors PlanCache::run(const TensorFunction& step, const Tensors& inputs) {
  const std::shared_ptr<const Plan> plan = plan_for(step, inputs);
  if (!plan) {
    Tensors outputs = step(inputs);
    if (const std::string reason = why_eager(); is_strict() && !reason.empty() && may_capture(inputs))
      fail("the step was not captured, and TARN_STRICT_CAPTURE is set: {}", reason);
    return outputs;
  }
  try {
    return plan->run(inputs);
  } catch (const Error&) {
    if (plan->talks_to_ranks() || !plan->program().device.backend().uses_host_memory()) throw;
    return step(inputs);  // It fails again, with the layer's name in the message.
  }
}

void PlanCache::clear() {
  const std::lock_guard lock(mutex_);
  entries_.clear();
}

size_t PlanCache::size() const {
  const std::lock_guard lock(mutex_);
  return entries_.size();
}

std::string PlanCache::why_eager() const {
  const std::lock_guard lock(mutex_);
  return why_eager_;
}

}  // namespace capture

CapturedStep::CapturedStep(TensorFunction step)
    : step_(std::move(step)), plans_(std::make_shared<capture::PlanCache>()) {
  if (!step_) fail("CapturedStep: the function is empty");
}

Tensors CapturedStep::operator()(const Tensors& inputs) const { return plans_->run(step_, inputs); }
std::string CapturedStep::why_eager() const { return plans_->why_eager(); }

void set_capture_enabled(bool enabled) { is_enabled = enabled; }

}  // namespace tarn
