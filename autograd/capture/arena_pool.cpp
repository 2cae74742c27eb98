#include "autograd/capture/arena_pool.hpp"

namespace tarn::capture {

std::unique_ptr<Buffer> ArenaPool::take(Device device, int64_t bytes) {
  std::unique_ptr<Buffer> arena;
  {
    const std::lock_guard lock(mutex_);
    if (!idle_.empty()) {
      arena = std::move(idle_.back());
      idle_.pop_back();
    }
  }
  if (arena && arena->device() == device && arena->bytes() >= bytes) return arena;
  arena.reset();  // First, so that the two never take memory together.
  return std::make_unique<Buffer>(device, TensorSpec{{bytes}, DType::uint8});
}

void ArenaPool::give_back(std::unique_ptr<Buffer> arena) {
  const std::lock_guard lock(mutex_);
  idle_.push_back(std::move(arena));
}

}  // namespace tarn::capture
