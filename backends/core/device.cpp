#include <tarn/device.hpp>

#include <atomic>
#include <charconv>
#include <mutex>
#include <optional>

#include "backends/core/host_backend.hpp"
#include "backends/core/settings.hpp"
#include "backends/reference/reference_backend.hpp"
#include "backends/support/fail.hpp"
#include "backends/support/shared_library.hpp"

namespace tarn {
namespace {

/// A name such as "cuda:1", taken apart.
struct GpuName {
  std::string family;  ///< "cuda" or "cuda-host".
  std::optional<int> number{};

  static std::optional<GpuName> parse(std::string_view name) {
    const size_t colon = name.find(':');
    GpuName parsed{std::string(name.substr(0, colon))};
    if (parsed.family != "cuda" && parsed.family != "cuda-host") return std::nullopt;
    if (colon == std::string_view::npos) return parsed;
    const char* end = name.data() + name.size();
    const auto [stop, error] = std::from_chars(name.data() + colon + 1, end, parsed.number.emplace());
    return stop == end && error == std::errc() ? std::optional(parsed) : std::nullopt;
  }

  std::string plugin_path() const {
    const char* file = family == "cuda" ? "libtarn_cuda.so" : "libtarn_cuda_host.so";
    std::string path = SharedLibrary::find(file);
    if (path.empty()) {
      fail(
          "{} was not found; build tarn where the CUDA toolkit and cuDNN are installed, or add its folder to "
          "TARN_PLUGIN_PATH",
          file);
    }
    return path;
  }
};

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
    backend->winograd_setting_ = is_winograd_enabled;
    return backends_.emplace_back(std::move(backend)).get();
  }

  Backend* load(const std::string& path, int index) {
    return add(std::unique_ptr<Backend>(SharedLibrary(path).function<Backend*(int)>("tarn_make_backend")(index)));
  }

  Backend* named(const std::string& name) {
    const std::lock_guard lock(mutex_);
    if (Backend* known = find(name)) return known;
    const std::optional<GpuName> gpu = GpuName::parse(name);
    if (!gpu) fail("unknown device '{}'; available: {}", name, comma_separated(names()));
    return in_context(fmt::format("device '{}'", name), [&] {
      const std::string path = gpu->plugin_path();
      // One GPU has the bare name, and its number is a second name for it.
      const int usual = SharedLibrary(path).function<int()>("tarn_default_gpu")();
      const int number = gpu->number.value_or(usual);
      Backend* known = find(number == usual ? gpu->family : fmt::format("{}:{}", gpu->family, number));
      return known != nullptr ? known : load(path, number);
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
