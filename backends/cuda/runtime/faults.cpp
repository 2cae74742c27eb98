#include "backends/cuda/runtime/faults.hpp"

#include <cstring>
#include <utility>

#include "backends/cuda/runtime/errors.hpp"
#include "backends/support/arithmetic.hpp"

namespace tarn::cuda {

FaultRecords::FaultRecords() {
  // Unlike a thread_local, the main thread's value stays usable while static objects are destroyed.
  const int status = pthread_key_create(&own_, [](void* own) { delete static_cast<std::shared_ptr<Fault>*>(own); });
  if (status != 0) fail("pthread_key_create failed: {}", std::strerror(status));
}

std::shared_ptr<Fault> FaultRecords::make() {
  const std::lock_guard lock(mutex_);
  Fault* record = nullptr;
  if (unused_.empty()) {
    // With unified addressing, kernels reach mapped memory under its host address.
    check(cudaHostAlloc(reinterpret_cast<void**>(&record), sizeof(Fault), cudaHostAllocMapped), "cudaHostAlloc");
    *record = {};
  } else {
    record = unused_.back();
    unused_.pop_back();
  }
  const auto abandon = [this](Fault* old) {
    const std::lock_guard later_lock(mutex_);
    abandoned_.push_back(old);
  };
  return {record, abandon};
}

std::shared_ptr<Fault>* FaultRecords::find_own() const {
  return static_cast<std::shared_ptr<Fault>*>(pthread_getspecific(own_));
}

Fault* FaultRecords::of_this_thread() {
  if (find_own() == nullptr) pthread_setspecific(own_, new std::shared_ptr<Fault>(make()));
  return find_own()->get();
}

void FaultRecords::report() {
  Fault found{};
  if (const std::shared_ptr<Fault>* own = find_own()) found = std::exchange(**own, {});
  {
    const std::lock_guard lock(mutex_);
    while (found.kind == Fault::none && !abandoned_.empty()) {
      found = std::exchange(*abandoned_.back(), {});
      unused_.push_back(abandoned_.back());
      abandoned_.pop_back();
    }
  }
  switch (found.kind) {
    case Fault::none: return;
    case Fault::index: fail_for_index(found.value, found.limit);
    case Fault::division: fail("integer division of {} by zero", found.value);
  }
}

}  // namespace tarn::cuda
