#pragma once

#include <tarn/model.hpp>

#include <unordered_map>

#include "autograd/capture/plan_cache.hpp"
#include "layers/base/layer_state.hpp"

namespace tarn {

struct StepState;

/// What Sequential and Functional share. Their layers, inputs included, are `state().inner`, in Keras's order.
class ModelImpl : public LayerImpl {
 public:
  explicit ModelImpl(const std::string& name = {});

  virtual Layers layers() const = 0;
  /// These four are empty until the input shape is known.
  virtual Symbols inputs() const = 0;
  virtual Symbols outputs() const = 0;
  virtual std::vector<std::string> output_names() const;
  /// For each of `layers()`, the outputs of its first call.
  virtual std::vector<Symbols> layer_outputs() const = 0;
  /// A model of the same layers, with a new one from `make` behind each input.
  virtual Model with_front_layers(const std::function<Layer()>& make) const = 0;

  std::optional<CompileOptions> compiled;
  DataFacts data_facts;

  /// Has the model's `warnings()` say why, if a step of `plans` cannot be captured.
  void report_fallbacks(capture::PlanCache& plans, const std::string& step);

  /// The captured steps. `training` belongs to the compile settings, and is made when it is first needed.
  std::shared_ptr<capture::SharedMemory> plan_memory = capture::PlanCache::make_shared_memory();
  capture::PlanCache predictions{plan_memory};
  std::shared_ptr<StepState> training;
  /// Evaluations share the running sums in `training`, so they take turns.
  std::recursive_mutex evaluation_mutex;

 protected:
  /// Fails if another layer of this model has the same name.
  void check_name(const Layer& layer) const;
  void adopt(const Layer& layer);

 private:
  std::unordered_map<std::string, const LayerImpl*> by_name_;
  std::mutex warnings_mutex_;
};

inline bool is_model(const Layer& layer) { return dynamic_cast<const ModelImpl*>(&layer.impl()) != nullptr; }

/// Whether a user's layer is within, whose code might do something else at each call.
bool has_user_layer(const Model& model);

inline constexpr size_t summary_params_column = 3;
/// A head, and then each layer's name, class, output shapes and parameters, and in a graph also what feeds it.
std::vector<std::vector<std::string>> summary_rows(const Model& model);

/// The input specs; an error that says what to do if they are not known yet.
Specs known_inputs(const Model& model);

}  // namespace tarn
