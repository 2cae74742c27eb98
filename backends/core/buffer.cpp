#include "backends/core/buffer.hpp"

#include <unistd.h>
#include <tarn/backend.hpp>

#include "backends/support/fail.hpp"

namespace tarn {

int64_t machine_memory() {
  static const int64_t memory = static_cast<int64_t>(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGESIZE);
  return memory;
}

int64_t checked_bytes(const TensorSpec& spec, Device device) {
  const std::optional<int64_t> own_memory = device.backend().total_memory();
  const int64_t memory = own_memory.value_or(machine_memory());
  const int64_t count = spec.shape.size();
  if (count == unknown) fail("a tensor with values needs every size, got shape {}", spec.shape);
  if (count > memory / size_of(spec.dtype)) {
    fail("a {} tensor of shape {} needs {:.3g} GB, but {} has {:.3g} GB of memory", spec.dtype, spec.shape,
         1e-9 * static_cast<double>(count) * static_cast<double>(size_of(spec.dtype)),
         own_memory ? fmt::format("device '{}'", device.name()) : "the machine", 1e-9 * static_cast<double>(memory));
  }
  return count * size_of(spec.dtype);
}

Buffer::Buffer(Device device, const TensorSpec& spec)
    : device_(device), bytes_(checked_bytes(spec, device)), data_(device.backend().allocate(bytes_)) {}

Buffer::~Buffer() { device_.backend().release(data_, bytes_); }

}  // namespace tarn
