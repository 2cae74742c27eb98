// Stands in for the calls of cuDNN that need a GPU. All else is the real library, which is given a description of the
// machine in the place of a handle: it ranks the engines and finalizes the plan. A plan is then executed from what the
// library says about it, so a mistake in any descriptor shows in the results.
//
// The linker's --wrap sends the backend's calls of a function here, and gives the real one the prefix __real_.

#include <cudnn.h>

#include <nlohmann/json.hpp>

#include <array>
#include <map>
#include <memory>
#include <mutex>

#include "backends/cuda/host/machine.hpp"
#include "backends/cuda/host/plan_interpreter.hpp"
#include "backends/cuda/host/stream.hpp"
#include "backends/cuda/libraries/dnn_descriptor.hpp"

namespace host = tarn::cuda::host;
using tarn::cuda::Descriptor;

struct cudnnContext {
  cudaStream_t stream = nullptr;
};

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming): the names are the linker's.
extern "C" {
decltype(cudnnBackendSetAttribute) __real_cudnnBackendSetAttribute, __wrap_cudnnBackendSetAttribute;
decltype(cudnnBackendDestroyDescriptor) __real_cudnnBackendDestroyDescriptor, __wrap_cudnnBackendDestroyDescriptor;
}
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)

namespace {

std::string machine_as_json() {
  const host::Machine& machine = host::machine();
  const bool is_turing = machine.capability == 75;
  const bool is_hopper = machine.capability == 90;
  const int threads_per_multiprocessor = is_hopper ? 2048 : 1536;
  return nlohmann::json{{"deviceVer", 10 * machine.capability},
                        {"multiProcessorCount", machine.multiprocessors},
                        {"warpSize", 32},
                        {"maxSharedMemoryPerBlock", 49152},
                        {"maxSharedMemoryPerBlockOptin", machine.shared_bytes_per_block},
                        {"reservedSharedMemoryPerBlock", is_turing ? 0 : 1024},
                        {"maxRegistersPerSM", 65536},
                        {"maxCtasPerSM", is_turing ? 16 : 32},
                        {"maxThreadsPerBlock", 1024},
                        {"maxThreadsPerSM", is_turing ? 1024 : threads_per_multiprocessor},
                        {"regsPerBlock", 65536},
                        {"totalGlobalMem", machine.memory_bytes},
                        {"smClockRateKHz", 1980000},
                        {"l2CacheSize", is_turing ? 4 << 20 : 50 << 20},
                        {"maxBlockSize", {1024, 1024, 64}},
                        {"memClockRateKHz", 2619000},
                        {"maxGridSize", {INT32_MAX, 65535, 65535}},
                        {"supportCoopLaunch", 1},
                        {"pciDeviceId", 0},
                        {"isTccDriver", 0},
                        {"cudaDeviceId", 0},
                        {"driverVer", CUDART_VERSION},
                        {"deviceName", "cuda-host"}}
      .dump();
}

cudnnStatus_t set_machine(cudnnBackendDescriptor_t descriptor, cudnnBackendAttributeName_t name) {
  static const auto* const properties = [] {
    const std::string json = machine_as_json();
    const std::vector<char> text(json.c_str(), json.c_str() + json.size() + 1);
    return new Descriptor(Descriptor(CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR)
                              .set(CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION, CUDNN_TYPE_CHAR, text)
                              .finalize());
  }();
  cudnnBackendDescriptor_t handle = properties->handle();
  return __real_cudnnBackendSetAttribute(descriptor, name, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &handle);
}

template <class T>
std::vector<T> read_attribute(cudnnBackendDescriptor_t descriptor, Descriptor::Name name, Descriptor::Type type,
                              int64_t most) {
  std::vector<T> values(most);
  int64_t count = 0;
  tarn::cuda::check_dnn(cudnnBackendGetAttribute(descriptor, name, type, most, &count, values.data()),
                        "reading a plan");
  values.resize(count);
  return values;
}

struct KnownPlan {
  host::PlanInterpreter interpreter;
  int64_t workspace_bytes;
  bool is_deterministic;
};

std::shared_ptr<const KnownPlan> read_plan(cudnnBackendDescriptor_t plan) {
  Descriptor configuration(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR);
  cudnnBackendDescriptor_t handle = configuration.handle();
  int64_t count = 0;
  tarn::cuda::check_dnn(cudnnBackendGetAttribute(plan, CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG,
                                                 CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &count, &handle),
                        "reading a plan");
  const Descriptor engine = configuration.get_parts(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR).at(0);
  const auto notes = engine.get<cudnnBackendNumericalNote_t>(
      CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE, CUDNN_NUMERICAL_NOTE_TYPE_COUNT);
  const auto has = [&](cudnnBackendNumericalNote_t note) { return std::ranges::count(notes, note) > 0; };

  // It holds the code of an engine that was compiled at run time.
  constexpr int64_t longest_json = int64_t{1} << 22;
  const std::vector<char> json =
      read_attribute<char>(plan, CUDNN_ATTR_EXECUTION_PLAN_JSON_REPRESENTATION, CUDNN_TYPE_CHAR, longest_json);
  return std::make_shared<const KnownPlan>(
      KnownPlan{host::PlanInterpreter(json.data(), has(CUDNN_NUMERICAL_NOTE_TENSOR_CORE)),
                read_attribute<int64_t>(plan, CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64, 1).at(0),
                !has(CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC)});
}

/// The library gives no attribute of a variant pack back.
struct VariantPack {
  std::vector<int64_t> ids;
  std::vector<void*> pointers;
  void* workspace = nullptr;
};

/// By descriptor, until that is destroyed.
struct Known {
  std::recursive_mutex mutex;
  std::map<cudnnBackendDescriptor_t, VariantPack> packs;
  std::map<cudnnBackendDescriptor_t, std::shared_ptr<const KnownPlan>> plans;
};

Known& known() {
  static auto* const instance = new Known;
  return *instance;
}

void remember(cudnnBackendDescriptor_t pack, cudnnBackendAttributeName_t name, int64_t count, const void* values) {
  const std::lock_guard lock(known().mutex);
  const auto* ids = static_cast<const int64_t*>(values);
  const auto* pointers = static_cast<void* const*>(values);
  if (name == CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS) known().packs[pack].ids.assign(ids, ids + count);
  if (name == CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS) known().packs[pack].pointers.assign(pointers, pointers + count);
  if (name == CUDNN_ATTR_VARIANT_PACK_WORKSPACE) known().packs[pack].workspace = pointers[0];
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name, bugprone-reserved-identifier,
// readability-identifier-naming)
cudnnStatus_t __wrap_cudnnBackendSetAttribute(cudnnBackendDescriptor_t descriptor, cudnnBackendAttributeName_t name,
                                              cudnnBackendAttributeType_t type, int64_t count, const void* values) {
  if (name == CUDNN_ATTR_OPERATIONGRAPH_HANDLE) return CUDNN_STATUS_SUCCESS;
  if (name == CUDNN_ATTR_EXECUTION_PLAN_HANDLE) return set_machine(descriptor, CUDNN_ATTR_EXECUTION_PLAN_DEVICEPROP);
  if (name == CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH) set_machine(descriptor, CUDNN_ATTR_ENGINEHEUR_DEVICEPROP);
  remember(descriptor, name, count, values);
  return __real_cudnnBackendSetAttribute(descriptor, name, type, count, values);
}

cudnnStatus_t __wrap_cudnnBackendDestroyDescriptor(cudnnBackendDescriptor_t descriptor) {
  const std::lock_guard lock(known().mutex);
  known().packs.erase(descriptor);
  known().plans.erase(descriptor);
  return __real_cudnnBackendDestroyDescriptor(descriptor);
}

cudnnStatus_t cudnnCreate(cudnnHandle_t* handle) {
  static std::array<cudnnContext, host::gpu_count> handles;
  const std::optional<int> gpu = host::current_gpu();
  if (host::machine().lacks_dnn_library) return CUDNN_STATUS_NOT_SUPPORTED_SUBLIBRARY_UNAVAILABLE;
  if (!gpu) return CUDNN_STATUS_NOT_INITIALIZED;
  *handle = &handles.at(*gpu);
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) {
  handle->stream = stream;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendExecute(cudnnHandle_t handle, cudnnBackendDescriptor_t execution_plan,
                                  cudnnBackendDescriptor_t variant_pack) {
  std::unique_lock lock(known().mutex);
  if (!known().plans.contains(execution_plan)) known().plans.emplace(execution_plan, read_plan(execution_plan));
  const std::shared_ptr<const KnownPlan> plan = known().plans.at(execution_plan);
  const VariantPack pack = known().packs.at(variant_pack);
  lock.unlock();

  host::PlanInterpreter::Pointers pointers;
  for (size_t i = 0; i < pack.ids.size(); ++i)
    pointers[std::to_string(pack.ids[i])] = static_cast<float*>(pack.pointers.at(i));
  if (!plan->is_deterministic || !plan->interpreter.accepts(pointers)) return CUDNN_STATUS_BAD_PARAM;
  const cudaError_t status = host::launch(handle->stream, [plan, pointers, workspace = pack.workspace] {
    if (plan->workspace_bytes > 0) host::poison(workspace, plan->workspace_bytes);
    plan->interpreter.run(pointers);
  });
  return status == cudaSuccess ? CUDNN_STATUS_SUCCESS : CUDNN_STATUS_EXECUTION_FAILED;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name, bugprone-reserved-identifier,
// readability-identifier-naming)
