#include "autograd/capture/plan_cache.hpp"

#include <tarn/capture.hpp>

#include <algorithm>
#include <atomic>
#include <set>
#include <utility>

#include "autograd/capture/passes.hpp"
#include "autograd/capture/plan.hpp"
#include "autograd/core/dispatch.hpp"
#include "backends/core/settings.hpp"
#include "backends/ir/strict.hpp"
#include "backends/support/fail.hpp"

namespace tarn {
namespace capture {

struct CachedPlan {
  Specs inputs{};
  std::vector<Device> devices{};  ///< Of the inputs.
  Device default_device{};        ///< Where a step without inputs runs.
  int64_t backend_settings = backend_settings_version();
  std::vector<Dependency> dependencies{};

  std::unique_ptr<const Plan> plan{};  ///< Null for a step that runs op by op.
  std::string why_eager{};
  /// The step as it was traced, if it ran a user's layer.
  std::optional<Recording> source{};
  int64_t own_bytes = 0;

  bool serves(const Tensors& given) const {
    if (given.size() != inputs.size() || (given.empty() && default_device != Device())) return false;
    for (size_t i = 0; i < given.size(); ++i) {
      if (given[i].spec() != inputs[i] || given[i].device() != devices[i]) return false;
    }
    return backend_settings == backend_settings_version() && std::ranges::all_of(dependencies, &Dependency::holds);
  }

  bool can_never_serve() const {
    const auto is_past = [](const Dependency& dependency) { return !dependency.may_return && !dependency.holds(); };
    return backend_settings != backend_settings_version() || std::ranges::any_of(dependencies, is_past);
  }
};

namespace {

std::atomic<bool> is_capture_enabled{true};
thread_local CaptureObserver* innermost_observer = nullptr;

bool may_capture(const Tensors& inputs) {
  if (!is_capture_enabled || Interpreter::top() != nullptr) return false;
  // Without samples there is nothing to gain.
  if (std::ranges::any_of(inputs, [](const Tensor& input) { return input.size() == 0; })) return false;
  // The reference stays the plain definition that captured steps are compared with.
  static const Device reference = "reference";
  return (inputs.empty() ? Device() : inputs[0].device()) != reference;
}

void compile(Recording recording, bool is_in_round, const SharedMemory& memory, CachedPlan& cached) {
  cached.dependencies = std::move(recording.dependencies);
  if (is_in_round && recording.runs_users_code) {
    for (ir::Node& node : recording.program.nodes) {
      if (node.kind.is<ir::Custom>()) node.kind = ir::Custom{.is_replaceable = true};
    }
    cached.source = recording;
  }
  const bool is_observed = innermost_observer != nullptr && innermost_observer->on_plan;
  const std::string before = is_observed ? to_string(recording.program) : "";
  optimise(recording);
  cached.plan = std::make_unique<const Plan>(std::move(recording), memory);
  cached.own_bytes = cached.plan->own_bytes();
  if (is_observed) innermost_observer->on_plan(before, to_string(cached.plan->recording().program));
}

/// A kernel's error names only its op. Running op by op gives the same error with the name of the layer.
[[noreturn]] void fail_with_place(const TensorFunction& step, const Tensors& inputs, const Error& error) {
  step(inputs);
  fail("the captured step failed where running op by op does not, which is a fault in tarn or its backend: {}",
       error.what());
}

}  // namespace

PlanCache::PlanCache(std::shared_ptr<SharedMemory> memory, int64_t byte_limit)
    : memory_(std::move(memory)), byte_limit_(byte_limit) {}

std::shared_ptr<SharedMemory> PlanCache::make_shared_memory() { return std::make_shared<SharedMemory>(); }

Tensors PlanCache::run(const TensorFunction& step, const Tensors& inputs, Round* round) {
  if (!may_capture(inputs)) return step(inputs);
  const Round::Checked found = plan_for(step, inputs, round);
  const Plan* plan = found.plan->plan.get();
  if (plan == nullptr) {
    Tensors outputs = step(inputs);
    report_fallback(found.plan->why_eager);
    return outputs;
  }
  Tensors outputs;
  try {
    outputs = found.replacements ? plan->run(inputs, *found.replacements) : plan->run(inputs);
  } catch (const Error& error) {
    // Other ranks would not follow a second run, and a GPU may have made its updates already.
    if (plan->recording().ranks != nullptr || !plan->recording().device.backend().uses_host_memory()) throw;
    fail_with_place(step, inputs, error);
  }
  if (const std::string reason = plan->why_unrecorded(); !reason.empty()) report_fallback(reason);
  return outputs;
}

Round::Checked PlanCache::plan_for(const TensorFunction& step, const Tensors& inputs, Round* round) {
  std::unique_lock lock(mutex_);
  const std::shared_ptr<const CachedPlan> known = find(inputs);
  if (known && (round == nullptr || !known->source)) return {known, nullptr};
  if (round == nullptr) return record(step, inputs, nullptr, false);

  if (known) {
    const auto checked = std::ranges::find(round->checked_, known, &Round::Checked::plan);
    if (checked != round->checked_.end()) return *checked;
    lock.unlock();
    if (std::optional<Replacements> replacements = compare_user_calls(*known->source))
      return round->checked_.emplace_back(
          Round::Checked{known, std::make_shared<Replacements>(std::move(*replacements))});
    lock.lock();
  }
  Round::Checked recorded = record(step, inputs, known, true);
  if (recorded.plan->source) round->checked_.push_back(recorded);
  return recorded;
}

/// Traces the step. That gives `older` if it does the same, and otherwise a new plan in its place.
Round::Checked PlanCache::record(const TensorFunction& step, const Tensors& inputs,
                                 const std::shared_ptr<const CachedPlan>& older, bool is_in_round) {
  auto cached = std::make_shared<CachedPlan>();
  for (const Tensor& input : inputs) {
    cached->inputs.push_back(input.spec());
    cached->devices.push_back(input.device());
  }
  std::optional<Recording> recording;
  try {
    recording = trace(step, inputs);
  } catch (const NotCapturable& refusal) {
    cached->why_eager = refusal.what();
    cached->dependencies = refusal.dependencies;
  }
  if (recording && older) {
    if (std::optional<Replacements> replacements = compare_recordings(*older->source, *recording))
      return {older, std::make_shared<Replacements>(std::move(*replacements))};
  }
  // Stale plans go first, so that their memory is free for the new one.
  std::erase_if(plans_, [](const auto& plan) { return plan->can_never_serve(); });
  if (recording) {
    compile(std::move(*recording), is_in_round, *memory_, *cached);
    ++compilations_;
  }
  why_eager_ = cached->why_eager;
  plans_.remove(older);
  plans_.push_front(cached);
  evict();
  return {cached, nullptr};
}

std::shared_ptr<const CachedPlan> PlanCache::find(const Tensors& inputs) {
  const auto found = std::ranges::find_if(plans_, [&](const auto& plan) { return plan->serves(inputs); });
  if (found == plans_.end()) return nullptr;
  plans_.splice(plans_.begin(), plans_, found);
  return plans_.front();
}

void PlanCache::evict() {
  // Also for a step that runs op by op, so that those too are bounded.
  constexpr int64_t entry_bytes = 64 << 10;
  std::set<const void*> counted;
  int64_t total = 0;
  size_t kept = 0;
  for (const auto& cached : plans_) {
    total += std::max(cached->own_bytes, entry_bytes);
    if (cached->plan) {
      for (const auto& [node, bytes] : cached->plan->hoisted().sizes()) {
        if (counted.insert(node).second && kept > 0) total += bytes;
      }
    }
    if (total > byte_limit_ && kept >= least_plans) break;
    ++kept;
  }
  plans_.resize(kept);
}

void PlanCache::report_fallback(const std::string& reason) {
  if (ir::is_capture_strict()) fail("the step was not captured, and TARN_STRICT_CAPTURE is set: {}", reason);
  const std::lock_guard lock(mutex_);
  if (std::exchange(has_reported_fallback_, true)) return;
  if (on_fallback) on_fallback(reason);
  if (innermost_observer != nullptr && innermost_observer->on_fallback) innermost_observer->on_fallback(reason);
}

void PlanCache::clear() {
  const std::lock_guard lock(mutex_);
  plans_.clear();
}

size_t PlanCache::size() const {
  const std::lock_guard lock(mutex_);
  return plans_.size();
}

int64_t PlanCache::compilations() const {
  const std::lock_guard lock(mutex_);
  return compilations_;
}

std::string PlanCache::why_eager() const {
  const std::lock_guard lock(mutex_);
  return why_eager_;
}

CaptureObserver::CaptureObserver() : outer_(std::exchange(innermost_observer, this)) {
  if (outer_ != nullptr) on_fallback = outer_->on_fallback;
}

CaptureObserver::~CaptureObserver() { innermost_observer = outer_; }

}  // namespace capture

CapturedStep::CapturedStep(TensorFunction step)
    : step_(std::move(step)), plans_(std::make_shared<capture::PlanCache>()) {
  if (!step_) fail("CapturedStep: the function is empty");
}

Tensors CapturedStep::operator()(const Tensors& inputs) const { return plans_->run(step_, inputs); }
std::string CapturedStep::why_eager() const { return plans_->why_eager(); }

void set_capture_enabled(bool enabled) { capture::is_capture_enabled = enabled; }

}  // namespace tarn
