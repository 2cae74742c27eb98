#pragma once

#include <tarn/tree.hpp>

#include <list>
#include <memory>
#include <mutex>

namespace tarn::capture {

struct SharedMemory;
struct CachedPlan;
struct Replacement;

/// A series of calls during which no user's layer changes, such as one `predict` or one epoch. A plan that holds such a
/// layer is compared with a fresh trace once in each round.
class Round {
 private:
  friend class PlanCache;

  struct Checked {
    std::shared_ptr<const CachedPlan> plan;
    std::shared_ptr<const std::vector<Replacement>> replacements;
  };
  std::vector<Checked> checked_;
};

/// The plans of one step: one for each set of input shapes, and of the settings that the step reads.
class PlanCache {
 public:
  /// Beyond this, the plans that were used longest ago go. The arena and the latest plan's hoisted values do not count.
  static constexpr int64_t default_byte_limit = int64_t{128} << 20;
  /// This many stay whatever their size: training alternates between a full and a partial batch, frozen and not.
  static constexpr size_t least_plans = 4;

  /// Caches with the same `memory` share their arenas and hoisted values.
  explicit PlanCache(std::shared_ptr<SharedMemory> memory = make_shared_memory(),
                     int64_t byte_limit = default_byte_limit);
  static std::shared_ptr<SharedMemory> make_shared_memory();

  /// What step(inputs) gives. Without a round, `step` must do the same at each call.
  Tensors run(const TensorFunction& step, const Tensors& inputs, Round* round = nullptr);

  void clear();
  size_t size() const;
  /// How many plans have been compiled so far.
  int64_t compilations() const;
  /// Why the latest recording was given up; empty if it was not.
  std::string why_eager() const;

  /// Is told the reason, the first time that the step cannot be recorded and runs op by op.
  std::function<void(const std::string&)> on_fallback;

 private:
  Round::Checked plan_for(const TensorFunction& step, const Tensors& inputs, Round* round);
  Round::Checked record(const TensorFunction& step, const Tensors& inputs,
                        const std::shared_ptr<const CachedPlan>& older, bool is_in_round);
  std::shared_ptr<const CachedPlan> find(const Tensors& inputs);
  void evict();
  void report_fallback(const std::string& reason);

  std::shared_ptr<SharedMemory> memory_;
  int64_t byte_limit_;
  mutable std::mutex mutex_;                            ///< Guards all below.
  std::list<std::shared_ptr<const CachedPlan>> plans_;  ///< The one that was used last comes first.
  int64_t compilations_ = 0;
  std::string why_eager_;
  bool has_reported_fallback_ = false;
};

/// While it lives, it hears of the steps that this thread captures. It is for the program `tarn`.
class CaptureObserver {
 public:
  CaptureObserver();
  CaptureObserver(const CaptureObserver&) = delete;
  CaptureObserver& operator=(const CaptureObserver&) = delete;
  ~CaptureObserver();

  /// Gets each step as text, before and after the passes.
  std::function<void(const std::string& before, const std::string& after)> on_plan;
  /// As in PlanCache.
  std::function<void(const std::string&)> on_fallback;

 private:
  CaptureObserver* outer_;
};

}  // namespace tarn::capture
