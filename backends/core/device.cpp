#include <tarn/device.hpp>

#include <atomic>
#include <charconv>
#include <mutex>
#include <optional>

#include "backends/core/host_backend.hpp"
#include "backends/reference/reference_backend.hpp"
#include "backends/support/fail.hpp"
#include "backends/support/shared_library.hpp"

namespace tarn {
namespace {

/// The N of "cuda:N".
std::optional<int> gpu_number(std::string_view name) {
  constexpr std::string_view prefix = "cuda:";
  if (!name.starts_with(prefix)) return std::nullopt;
  int number = 0;
  const char* end = name.data() + name.size();
  const auto [stop, error] = std::from_chars(name.data() + prefix.size(), end, number);
  if (stop != end || error != std::errc()) return std::nullopt;
  return number;
}

std::string gpu_name(int number) { return number == 0 ? "cuda" : fmt::format("cuda:{}", number); }

}  // namespace

/// Owns every backend of the process.
class BackendRegistry {
 public:
  /// Never destroyed, so that a user's static tensors can outlive main.
  static BackendRegistry& instance() {
    static auto* const registry = new BackendRegistry;
    return *registry;
  }

  std::vector<std::string> names() {
    const std::lock_guard lock(mutex_);
    std::vector<std::string> result;
    result.reserve(backends_.size());
    for (const auto& backend : backends_) result.push_back(backend->name());
    return result;
  }

  Backend* add(std::unique_ptr<Backend> backend) {
    if (!backend) fail("register_backend: the backend is null");
    const std::lock_guard lock(mutex_);
    if (find(backend->name()) != nullptr) fail("a backend named '{}' is already registered", backend->name());
    backend->reference_ = find("reference");
    return backends_.emplace_back(std::move(backend)).get();
  }

  Backend* load(const std::string& path, int index) {
    return add(std::unique_ptr<Backend>(SharedLibrary(path).function<Backend*(int)>("tarn_make_backend")(index)));
  }

  Backend* named(const std::string& name) {
    const std::lock_guard lock(mutex_);
    const std::optional<int> number = gpu_number(name);
    if (Backend* known = find(number ? gpu_name(*number) : name)) return known;
    if (name != "cuda" && name != "cuda-host" && !number) {
      fail("unknown device '{}'; available: {}", name, comma_separated(names()));
    }
    return at_place(fmt::format("device '{}'", name), [&] {
      const char* file = name == "cuda-host" ? "libtarn_cuda_host.so" : "libtarn_cuda.so";
      const std::string path = SharedLibrary::find(file);
      if (path.empty()) {
        fail(
            "{} was not found; build tarn where the CUDA toolkit and cuDNN are installed, or add its folder to "
            "TARN_PLUGIN_PATH",
            file);
      }
      return load(path, number.value_or(0));
    });
  }

  Backend* host;
  std::atomic<Backend*> default_backend;

 private:
  BackendRegistry() {
    add(std::make_unique<reference::ReferenceBackend>());
    host = add(make_host_backend());
    default_backend = host;
    // The reference comes first so that the host can fall back to it, but `devices()` lists the host first.
    std::swap(backends_[0], backends_[1]);
  }

  Backend* find(const std::string& name) const {
    for (const auto& backend : backends_) {
      if (backend->name() == name) return backend.get();
    }
    return nullptr;
  }

  std::recursive_mutex mutex_;
  std::vector<std::unique_ptr<Backend>> backends_;
};

namespace {

BackendRegistry& registry() { return BackendRegistry::instance(); }

}  // namespace

Device::Device() : backend_(registry().default_backend) {}

Device::Device(const std::string& name) : backend_(registry().named(name)) {}

Device Device::host() { return Device(*registry().host); }

std::string Device::name() const { return backend_->name(); }
std::string Device::description() const { return backend_->description(); }

std::vector<Device> devices() {
  const std::vector<std::string> names = registry().names();
  return {names.begin(), names.end()};
}

void set_default_device(Device device) { registry().default_backend = &device.backend(); }

void register_backend(std::unique_ptr<Backend> backend) { registry().add(std::move(backend)); }

Device load_plugin(const std::string& path) { return registry().load(path, 0)->name(); }

}  // namespace tarn
