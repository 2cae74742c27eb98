#include "backends/cuda/libraries/dnn.hpp"

#include <algorithm>

#include "backends/support/fail.hpp"

namespace tarn::cuda {
namespace {

/// What cuDNN says of one engine.
class EngineNotes {
 public:
  explicit EngineNotes(const Descriptor& configuration) {
    const Descriptor engine =
        configuration.get_parts(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR).at(0);
    index = engine.get<int64_t>(CUDNN_ATTR_ENGINE_GLOBAL_INDEX, CUDNN_TYPE_INT64).at(0);
    numerical_ = engine.get<cudnnBackendNumericalNote_t>(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE,
                                                         CUDNN_NUMERICAL_NOTE_TYPE_COUNT);
    const auto behavior = engine.get<cudnnBackendBehaviorNote_t>(
        CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, CUDNN_TYPE_BEHAVIOR_NOTE, CUDNN_BEHAVIOR_NOTE_TYPE_COUNT);
    is_compiled_at_run_time = std::ranges::count(behavior, CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION) > 0;
  }

  bool has(cudnnBackendNumericalNote_t note) const { return std::ranges::count(numerical_, note) > 0; }

  int64_t index = 0;
  bool is_compiled_at_run_time = false;

 private:
  std::vector<cudnnBackendNumericalNote_t> numerical_;
};

bool is_acceptable(const EngineNotes& engine, const ConvTask& task, MatmulPrecision precision) {
  if (engine.has(CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC)) return false;
  // These two mean half precision, which has neither the range of TF32 nor its float32 sums.
  if (engine.has(CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS)) return false;
  if (engine.has(CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION)) return false;
  if (engine.has(CUDNN_NUMERICAL_NOTE_TENSOR_CORE) && precision == MatmulPrecision::float32) return false;
  const bool is_transform = engine.has(CUDNN_NUMERICAL_NOTE_WINOGRAD) || engine.has(CUDNN_NUMERICAL_NOTE_FFT);
  if (is_transform && task.must_be_direct) return false;
  // A ReLU that turned NaN into 0 would hide that training has diverged.
  if (task.relu && !engine.has(CUDNN_NUMERICAL_NOTE_STRICT_NAN_PROP)) return false;
  // Fusing saves a few microseconds, which is not worth a second of compiling or a slow engine.
  const bool is_fused = task.has_bias || task.relu;
  return !is_fused || (!engine.is_compiled_at_run_time && engine.index != 0);
}

std::vector<Descriptor> ranked_configurations(const Descriptor& graph, cudnnBackendHeurMode_t mode) {
  constexpr int64_t most_configurations = 64;
  Descriptor heuristics(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
  heuristics.set(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, {graph})
      .set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, mode);
  if (!heuristics.try_finalize()) return {};
  return heuristics.get_parts(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, most_configurations);
}

void check_dnn_version() {
  // Since version 9 the number is 10000 * major + 100 * minor + patch.
  constexpr size_t per_major = 10000;
  const size_t loaded = cudnnGetVersion();
  if (loaded / per_major != CUDNN_MAJOR) {
    fail("tarn was built for cuDNN {}, but version {} was loaded; put the right one first in LD_LIBRARY_PATH",
         CUDNN_MAJOR, loaded);
  }
  constexpr size_t per_cuda_major = 1000;
  const size_t cuda_major = cudnnGetCudartVersion() / per_cuda_major;
  if (cuda_major != CUDART_VERSION / per_cuda_major) {
    fail("the cuDNN that was loaded is for CUDA {}, and tarn was built for CUDA {}; install the cuDNN for that version",
         cuda_major, CUDART_VERSION / per_cuda_major);
  }
}

}  // namespace

Dnn::Dnn(Context& context, KernelLayout layout) : context_(context), layout_(layout) {
  check_dnn_version();
  check_dnn(cudnnCreate(&handle_), "cudnnCreate");
}

DnnPlanPtr Dnn::finalize_plan(const Descriptor& configuration, DnnPlan facts) const {
  constexpr int64_t most_workspace_bytes = int64_t{1} << 30;
  constexpr int64_t workspaces_per_card = 16;
  Descriptor& plan = facts.descriptor;
  plan.set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, handle_)
      .set(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, {configuration});
  if (!plan.try_finalize()) return nullptr;
  facts.workspace_bytes = plan.get<int64_t>(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64).at(0);
  // By the card's size and not by what is free, which would make the results depend on other programs.
  const int64_t limit = std::min(most_workspace_bytes, context_.gpu().memory_bytes() / workspaces_per_card);
  return facts.workspace_bytes <= limit ? std::make_shared<const DnnPlan>(std::move(facts)) : nullptr;
}

DnnPlanPtr Dnn::choose_plan(const ConvTask& task, MatmulPrecision precision) const {
  const std::optional<Descriptor> graph = make_operation_graph(handle_, task, layout_);
  if (!graph) return nullptr;
  const auto try_engine = [&](const Descriptor& configuration, const EngineNotes& engine) {
    return finalize_plan(configuration, {.descriptor = Descriptor(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR),
                                         .engine = engine.index,
                                         .uses_tensor_cores = engine.has(CUDNN_NUMERICAL_NOTE_TENSOR_CORE)});
  };
  std::vector<Descriptor> needing_compilation;
  for (const cudnnBackendHeurMode_t mode : {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK}) {
    for (const Descriptor& configuration : ranked_configurations(*graph, mode)) {
      const EngineNotes engine(configuration);
      if (!is_acceptable(engine, task, precision)) continue;
      if (engine.is_compiled_at_run_time) {
        needing_compilation.push_back(configuration);
      } else if (DnnPlanPtr plan = try_engine(configuration, engine)) {
        return plan;
      }
    }
  }
  for (const Descriptor& configuration : needing_compilation) {
    if (DnnPlanPtr plan = try_engine(configuration, EngineNotes(configuration))) return plan;
  }
  return nullptr;
}

DnnPlanPtr Dnn::plan_for(const ConvTask& task, MatmulPrecision precision) {
  constexpr size_t most_plans = 4096;
  const ConvGeometry& g = task.g;
  std::vector<int64_t> key{static_cast<int64_t>(task.pass),
                           static_cast<int64_t>(precision),
                           int64_t{task.has_bias},
                           int64_t{task.relu},
                           int64_t{task.must_be_direct},
                           g.batch,
                           g.channels,
                           g.filters,
                           g.groups};
  for (const ConvAxis& axis : g.axes) {
    key.insert(key.end(), {axis.input, axis.output, axis.kernel, axis.stride, axis.dilation, axis.pad});
  }
  if (const auto known = plans_.find(key); known != plans_.end()) return known->second;
  if (plans_.size() == most_plans) {
    context_.synchronize();  // A plan may own the code of a kernel that has yet to run.
    plans_.clear();
  }
  return plans_.emplace(key, choose_plan(task, precision)).first->second;
}

void Dnn::run(const DnnPlanPtr& plan, const ConvArrays& arrays, void* workspace) {
  const Descriptor pack = make_variant_pack(arrays, workspace);
  context_.keep_alive(plan);
  check_dnn(cudnnSetStream(handle_, context_.start_launch()), "cudnnSetStream");
  check_dnn(cudnnBackendExecute(handle_, plan->descriptor.handle(), pack.handle()), "cudnnBackendExecute");
}

}  // namespace tarn::cuda
