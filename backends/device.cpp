#include <unistd.h>
#include <tarn/device.hpp>

#include <atomic>
#include <mutex>

#include "backends/buffer.hpp"
#include "backends/cpu/cpu_backend.hpp"
#include "backends/fail.hpp"
#include "backends/reference/reference_backend.hpp"

namespace tarn {
namespace {

struct Registry {
  std::mutex mutex;
  std::vector<std::unique_ptr<Backend>> backends;
  std::atomic<Backend*> chosen;

  Registry() {
    backends.push_back(std::make_unique<cpu::CpuBackend>());
    backends.push_back(std::make_unique<reference::ReferenceBackend>());
    chosen = backends.front().get();
  }

  std::vector<std::string> names() {
    const std::lock_guard lock(mutex);
    std::vector<std::string> result;
    result.reserve(backends.size());
    for (const auto& backend : backends) result.push_back(backend->name());
    return result;
  }

  Backend* find(const std::string& name) {
    const std::lock_guard lock(mutex);
    for (const auto& backend : backends) {
      if (backend->name() == name) return backend.get();
    }
    return nullptr;
  }
};

/// Never destroyed, so that a user's static tensors can outlive main.
Registry& registry() {
  static auto* const instance = new Registry;
  return *instance;
}

}  // namespace

Device::Device() : backend_(registry().chosen) {}

Device::Device(const std::string& name) : backend_(registry().find(name)) {
  if (backend_ == nullptr) fail("unknown device '{}'; available: {}", name, comma_separated(registry().names()));
}

std::string Device::name() const { return backend_->name(); }
std::string Device::description() const { return backend_->description(); }

std::vector<Device> devices() {
  const std::vector<std::string> names = registry().names();
  return {names.begin(), names.end()};
}

void set_default_device(Device device) { registry().chosen = &device.backend(); }

void register_backend(std::unique_ptr<Backend> backend) {
  if (!backend) fail("register_backend: the backend is null");
  if (registry().find(backend->name()) != nullptr) fail("a backend named '{}' is already registered", backend->name());
  const std::lock_guard lock(registry().mutex);
  registry().backends.push_back(std::move(backend));
}

int64_t checked_bytes(const TensorSpec& spec) {
  static const int64_t memory = static_cast<int64_t>(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGESIZE);
  const int64_t count = spec.shape.size();
  if (count == unknown) fail("a tensor with values needs every size, got shape {}", spec.shape);
  if (count > memory / size_of(spec.dtype)) {
    fail("a {} tensor of shape {} needs {:.3g} GB, but the machine has {:.3g} GB of memory", spec.dtype, spec.shape,
         1e-9 * static_cast<double>(count) * static_cast<double>(size_of(spec.dtype)),
         1e-9 * static_cast<double>(memory));
  }
  return count * size_of(spec.dtype);
}

Buffer::Buffer(Device device, const TensorSpec& spec)
    : device_(device), bytes_(checked_bytes(spec)), data_(device.backend().allocate(bytes_)) {}

Buffer::~Buffer() { device_.backend().release(data_, bytes_); }

}  // namespace tarn
