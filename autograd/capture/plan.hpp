#pragma once

#include <mutex>

#include "autograd/capture/memory_plan.hpp"

namespace tarn::capture {

/// An optimised program with a place for each value. Each concurrent call leases an arena of its own.
class Plan {
 public:
  explicit Plan(Program program);
  ~Plan();

  /// If a kernel fails, no variable has changed. A GPU's recording finds a bad index only at the next wait, after its
  /// updates.
  Tensors run(const Tensors& inputs) const;

  const Program& program() const { return program_; }
  bool talks_to_ranks() const { return ranks_ != nullptr; }
  int64_t arena_bytes() const { return memory_.bytes; }

 private:
  struct Lease;
  struct SteadyValues;

  void isolate_results();
  std::vector<std::unique_lock<std::mutex>> lock_assigned() const;
  std::unique_ptr<Lease> lease() const;
  std::shared_ptr<const SteadyValues> steady_values() const;
  bool bind(Lease& lease, const Tensors& inputs, const SteadyValues& steady, Tensors& held) const;
  void execute(Lease& lease) const;
  void commit(Lease& lease) const;

  Program program_;
  MemoryPlan memory_;
  std::vector<size_t> outside_;  ///< The constants, variables and steady values that the nodes use.
  Variables steady_sources_;
  Variables assigned_;
  Communicator* ranks_ = nullptr;

  mutable std::mutex mutex_;  ///< Guards the two below.
  mutable std::vector<std::unique_ptr<Lease>> idle_;
  mutable std::shared_ptr<const SteadyValues> steady_;
};

}  // namespace tarn::capture
