#pragma once

#include <tarn/model.hpp>

#include <unordered_map>

#include "autograd/capture/plan_cache.hpp"
#include "layers/base/layer_state.hpp"

namespace tarn {

struct StepState;

/// What makes a layer a model. Sequential and Functional derive from it, and a CustomModel holds one.
class ModelImpl {
 public:
  /// `layer` is the one that this is a part of.
  explicit ModelImpl(LayerImpl& layer);
  ModelImpl(const ModelImpl&) = delete;
  ModelImpl& operator=(const ModelImpl&) = delete;
  virtual ~ModelImpl() = default;

  virtual Layers layers() const = 0;
  /// These five are empty until the input shape is known.
  virtual Symbols inputs() const = 0;
  virtual Symbols outputs() const = 0;
  virtual Specs input_specs() const;
  virtual Specs output_specs() const;
  virtual std::vector<std::string> output_names() const;
  /// For each of `layers()`, the outputs of its first call. There are none if a CustomModel does not call it.
  virtual std::vector<Symbols> layer_outputs() const = 0;
  /// A model of the same layers, with a new one from `make` behind each input.
  virtual Model with_front_layers(const std::function<Layer()>& make) const = 0;

  std::optional<CompileOptions> compiled;
  DataFacts data_facts;

  /// Adds `message` to the model's `warnings()`, unless it is there already.
  void add_warning(const std::string& message);
  /// Has the model's `warnings()` say why, if a step of `plans` cannot be captured.
  void report_fallbacks(capture::PlanCache& plans, const std::string& step);

  /// The captured steps. `training` belongs to the compile settings, and is made when it is first needed.
  std::shared_ptr<capture::SharedMemory> plan_memory = capture::PlanCache::make_shared_memory();
  capture::PlanCache predictions{plan_memory};
  std::shared_ptr<StepState> training;
  /// Evaluations share the running sums in `training`, so they take turns.
  std::recursive_mutex evaluation_mutex;

  /// Calls of nested models' layers that `output_of` has repeated in this model's graph, by the call of the nested
  /// model and the call within it. Two outputs of one nested model thereby share the layers before them.
  std::map<std::pair<const LayerCall*, const LayerCall*>, Symbols> inlined_calls;

 private:
  LayerImpl& layer_;
  std::mutex warnings_mutex_;
};

/// What Sequential and Functional share. Their layers, inputs included, are `state().inner`, in Keras's order.
class BuiltinModel : public LayerImpl, public ModelImpl {
 public:
  explicit BuiltinModel(const std::string& name = {}) : LayerImpl(name), ModelImpl(static_cast<LayerImpl&>(*this)) {}

  MaskUse mask_use() const override { return MaskUse::own; }

 protected:
  /// Fails if another layer of this model has the same name.
  void check_name(const Layer& layer) const;
  void adopt(const Layer& layer);

 private:
  std::unordered_map<std::string, const LayerImpl*> by_name_;
};

bool is_model(const Layer& layer);
/// Whether it is a Sequential or a Functional, whose config lists its layers.
bool is_builtin_model(const Layer& layer);

/// Whether a user's layer is within, whose code might do something else at each call.
bool has_user_layer(const Model& model);

inline constexpr size_t summary_params_column = 3;
/// A head, and then each layer's name, class, output shapes and parameters, and in a graph also what feeds it.
std::vector<std::vector<std::string>> summary_rows(const Model& model);

/// The input specs; an error that says what to do if they are not known yet.
Specs known_inputs(const Model& model);

/// Whether the model has made its weights. A CustomModel without a `call` has those and no input shape.
bool has_made_weights(const Model& model);
/// Fails as `known_inputs` does unless `has_made_weights`.
void require_weights(const Model& model);

}  // namespace tarn
