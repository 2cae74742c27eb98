#pragma once

#include <tarn/dtype.hpp>

#include <algorithm>
#include <vector>

#include "backends/support/arithmetic.hpp"

namespace tarn::cpu {

inline constexpr int64_t cache_line_bytes = 64;
/// Also the lanes of the widest vector, so it is a multiple of every instruction set's lanes.
inline constexpr int64_t cache_line_floats = cache_line_bytes / sizeof(float);

/// Every block can be read this far past its end. Kernels load whole vectors, and mask only their stores.
inline constexpr int64_t readable_slack = 64;

/// Aligned to a cache line. Released blocks are kept and handed out again, newest first, while they are still in cache.
/// Each thread has its own blocks, so they stay in its core's cache; it must release what it allocates.
void* allocate_scratch(int64_t bytes);
void release_scratch(void* data, int64_t bytes) noexcept;

/// A kernel's uninitialised working memory.
template <class T>
class Scratch {
 public:
  explicit Scratch(int64_t count)
      : count_(count), data_(static_cast<T*>(allocate_scratch(checked_multiply(count, sizeof(T))))) {}
  Scratch(int64_t count, T value) : Scratch(count) { std::fill_n(data_, count + readable_slack / sizeof(T), value); }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() { release_scratch(data_, count_ * sizeof(T)); }

  T* data() const { return data_; }
  T& operator[](int64_t index) const { return data_[index]; }

 private:
  int64_t count_;
  T* data_;
};

template <class T>
struct ScratchAllocator {
  using value_type = T;

  ScratchAllocator() = default;
  template <class Other>
  ScratchAllocator(const ScratchAllocator<Other>& /*other*/) {}

  T* allocate(size_t count) { return static_cast<T*>(allocate_scratch(bytes_of(count))); }
  void deallocate(T* data, size_t count) noexcept { release_scratch(data, bytes_of(count)); }
  bool operator==(const ScratchAllocator&) const = default;

 private:
  // NOLINTNEXTLINE(bugprone-sizeof-expression): T may well be a pointer.
  static int64_t bytes_of(size_t count) { return static_cast<int64_t>(count * sizeof(T)); }
};

/// For the tables that a kernel makes in each call, since a Predictor's calls must not reach malloc.
template <class T>
using ScratchVector = std::vector<T, ScratchAllocator<T>>;

}  // namespace tarn::cpu
