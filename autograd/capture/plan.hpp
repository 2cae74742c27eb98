#pragma once

#include "autograd/capture/arena_pool.hpp"
#include "autograd/capture/hoisted_values.hpp"
#include "autograd/capture/retrace.hpp"
#include "backends/ir/memory_plan.hpp"

namespace tarn::capture {

/// What all the plans of one model or step share, so that another input shape costs little memory.
struct SharedMemory {
  std::shared_ptr<ArenaPool> arenas = std::make_shared<ArenaPool>();
  std::shared_ptr<HoistedPool> hoisted = std::make_shared<HoistedPool>();
};

/// A program with a place for each value. Several threads may run it at once.
class Plan {
 public:
  class Session;

  explicit Plan(Recording recording, const SharedMemory& shared = {});
  Plan(const Plan&) = delete;
  Plan& operator=(const Plan&) = delete;
  ~Plan();

  /// If a kernel fails, no variable has changed. A GPU's recording finds a bad index only at the next wait, after its
  /// updates.
  Tensors run(const Tensors& inputs, const Replacements& replacements = {}) const;

  /// Why the device could not record the kernels, which it therefore starts one by one. Empty if it has not failed to.
  std::string why_unrecorded() const;

  const Recording& recording() const { return recording_; }
  int64_t arena_bytes() const { return memory_.bytes; }
  /// Roughly the memory that only this plan holds: its program, tables and constants.
  int64_t own_bytes() const;
  const HoistedValues& hoisted() const { return *hoisted_; }

 private:
  /// The state of one call.
  struct Context;
  /// Nodes that a device can record as one graph, or else an all-reduce, which needs the host. The last segment also
  /// commits the step.
  struct Segment {
    size_t first = 0;
    size_t last = 0;
    bool needs_host = false;
  };

  void copy_variables_in_results();
  void split_into_segments();
  void find_outside_values(const std::vector<int64_t>& sizes);
  std::vector<std::unique_lock<std::mutex>> lock_changed_variables() const;
  std::unique_ptr<Context> take_context() const;
  bool bind(Context& context, const Buffer& arena, const Tensors& inputs, Tensors& held) const;
  void stage_inputs(Context& context, const Tensors& inputs) const;
  void execute(Context& context, const Segment& segment, const Replacements& replacements) const;
  void commit(Context& context) const;
  void record_on_device(Context& context) const;
  Tensors copy_outputs(Context& context) const;

  Recording recording_;
  ir::MemoryPlan memory_;
  std::vector<Segment> segments_;
  // The values that the nodes use, by where they live.
  std::vector<size_t> arena_values_;
  std::vector<size_t> variable_values_;
  std::vector<size_t> hoisted_values_;
  Variables changed_;
  std::shared_ptr<ArenaPool> arenas_;
  std::optional<HoistedValues> hoisted_;

  mutable std::mutex mutex_;  ///< Guards the two below.
  mutable std::string why_unrecorded_;
  mutable std::vector<std::unique_ptr<Context>> idle_contexts_;
};

/// A plan on the host, bound once to memory of its own and to the weights as they are now, so that running it
/// allocates nothing. What the step assigns goes to the session's own copies of those variables.
class Plan::Session {
 public:
  /// The plan must outlive it.
  explicit Session(const Plan& plan);
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  ~Session();

  Out input(size_t number) const;
  In output(size_t number) const;
  void run();
  /// Gives those copies the values that they started with.
  void reset_state();

 private:
  struct State {
    Tensor first;
    Tensor current;
  };

  const Plan& plan_;
  Buffer arena_;
  std::unique_ptr<Context> context_;
  Tensors inputs_;
  Tensors held_;
  std::vector<State> states_;
};

}  // namespace tarn::capture
