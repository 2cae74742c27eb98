// A program's own malloc takes the place of glibc's in all its libraries, operator new included.

#include "tests/deploy/allocations.hpp"

#include <atomic>
#include <cerrno>
#include <cstddef>

namespace {

std::atomic<int64_t> counted_allocations;

}  // namespace

int64_t tarn::testing::allocation_count() { return counted_allocations; }

#if !TARN_IS_SANITIZED
// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming, readability-inconsistent-*)
extern "C" {

void* __libc_malloc(size_t bytes);
void* __libc_calloc(size_t count, size_t bytes);
void* __libc_realloc(void* data, size_t bytes);
void* __libc_memalign(size_t alignment, size_t bytes);

void* malloc(size_t bytes) noexcept {
  ++counted_allocations;
  return __libc_malloc(bytes);
}

void* calloc(size_t count, size_t bytes) noexcept {
  ++counted_allocations;
  return __libc_calloc(count, bytes);
}

void* realloc(void* data, size_t bytes) noexcept {
  ++counted_allocations;
  return __libc_realloc(data, bytes);
}

void* aligned_alloc(size_t alignment, size_t bytes) noexcept {
  ++counted_allocations;
  return __libc_memalign(alignment, bytes);
}

int posix_memalign(void** data, size_t alignment, size_t bytes) noexcept {
  *data = aligned_alloc(alignment, bytes);
  return *data != nullptr ? 0 : ENOMEM;
}
}
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming, readability-inconsistent-*)
#endif
