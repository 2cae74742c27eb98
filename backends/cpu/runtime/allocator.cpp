#include "backends/cpu/runtime/allocator.hpp"

#include <sys/mman.h>

#include <bit>
#include <cstdlib>
#include <mutex>
#include <unordered_map>

#include "backends/core/buffer.hpp"
#include "backends/cpu/runtime/cpu_backend.hpp"
#include "backends/support/arithmetic.hpp"
#include "backends/support/fork.hpp"

namespace tarn::cpu {
namespace {

#ifdef __SANITIZE_ADDRESS__
constexpr bool keeps_blocks = false;  // Reuse and rounding would hide errors from the sanitizer.
#else
constexpr bool keeps_blocks = true;
#endif
constexpr int64_t huge_page = int64_t{2} << 20;
constexpr int64_t least_cache_limit = int64_t{16} << 20;

/// Rounds up to one of four sizes per doubling, such as 1024, 1280, 1536 and 1792, so that near sizes share blocks.
int64_t size_class(int64_t bytes) {
  const int64_t needed = bytes + readable_slack;
  if (!keeps_blocks) return needed;
  return round_up(needed, std::max<int64_t>(cache_line_bytes, std::bit_floor(static_cast<uint64_t>(needed)) / 4));
}

/// Null if there is no room.
void* fresh_block(int64_t size) {
  const bool is_huge = size >= huge_page;
  void* data = nullptr;
  if (posix_memalign(&data, is_huge ? huge_page : cache_line_bytes, size) != 0) return nullptr;
#ifdef MADV_HUGEPAGE
  if (is_huge) madvise(data, size / huge_page * huge_page, MADV_HUGEPAGE);
#endif
  return data;
}

/// A caching allocator, with one free list for each size class.
class BlockCache {
 public:
  ~BlockCache() { free_idle(); }

  std::mutex& mutex() { return mutex_; }

  void* take(int64_t bytes) {
    const int64_t size = size_class(bytes);
    if (!keeps_blocks) return make_block(size);
    const std::lock_guard lock(mutex_);
    void* data = idle_[size];
    if (data != nullptr) {
      idle_[size] = next_of(data);
      idle_bytes_ -= size;
    } else {
      // Shapes that keep changing would otherwise leave blocks of every size behind.
      if (idle_bytes_ > std::max(least_cache_limit, 2 * peak_bytes_)) free_idle();
      data = make_block(size);
    }
    live_bytes_ += size;
    peak_bytes_ = std::max(peak_bytes_, live_bytes_);
    return data;
  }

  void give(void* data, int64_t bytes) noexcept {
    const int64_t size = size_class(bytes);
    if (!keeps_blocks) {
      std::free(data);
      return;
    }
    const std::lock_guard lock(mutex_);
    void*& head = idle_.find(size)->second;
    next_of(data) = head;
    head = data;
    idle_bytes_ += size;
    live_bytes_ -= size;
  }

 private:
  /// Idle blocks of one size form a list through their first word.
  static void*& next_of(void* block) { return *static_cast<void**>(block); }

  void* make_block(int64_t size) {
    void* data = fresh_block(size);
    if (data == nullptr && keeps_blocks) {
      free_idle();
      data = fresh_block(size);
    }
    if (data == nullptr) fail("out of memory: could not allocate {} bytes", size);
    return data;
  }

  void free_idle() {
    for (auto& entry : idle_) {
      while (entry.second != nullptr) {
        void* block = entry.second;
        entry.second = next_of(block);
        std::free(block);
      }
    }
    idle_bytes_ = 0;
  }

  std::mutex mutex_;
  std::unordered_map<int64_t, void*> idle_;
  int64_t idle_bytes_ = 0;
  int64_t live_bytes_ = 0;
  int64_t peak_bytes_ = 0;
};

/// Never destroyed, so that a user's static tensors can outlive main.
BlockCache& cache() {
  static BlockCache* const instance = [] {
    auto* fresh = new BlockCache;
    hold_across_fork(fresh->mutex());
    return fresh;
  }();
  return *instance;
}

thread_local BlockCache scratch_cache;

}  // namespace

void* allocate_scratch(int64_t bytes) {
  if (bytes > machine_memory()) {
    fail("a kernel needs {:.3g} GB to work in, which is more than the machine's memory",
         1e-9 * static_cast<double>(bytes));
  }
  return scratch_cache.take(bytes);
}
void release_scratch(void* data, int64_t bytes) noexcept { scratch_cache.give(data, bytes); }

void* CpuBackend::allocate(int64_t bytes) { return cache().take(bytes); }
void CpuBackend::release(void* data, int64_t bytes) noexcept { cache().give(data, bytes); }

}  // namespace tarn::cpu
