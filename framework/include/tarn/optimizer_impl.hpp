#pragma once

// The base class of all optimizers, the built-in ones too.

#include <tarn/fields.hpp>
#include <tarn/schedules.hpp>
#include <tarn/variable.hpp>

namespace tarn {

/// What every optimizer takes besides its own options. At most one of the three kinds of clipping may be given.
struct OptimizerOptions {
  std::optional<LearningRate> learning_rate{};  ///< 0.001, unless the class has another default.
  /// Decoupled decay, before the update: weight -= weight * weight_decay * learning_rate.
  std::optional<double> weight_decay{};
  std::optional<double> clipnorm{};         ///< The largest L2 norm of each gradient.
  std::optional<double> clipvalue{};        ///< The largest magnitude of each element.
  std::optional<double> global_clipnorm{};  ///< The largest L2 norm of all gradients together.
  bool use_ema = false;  ///< Keeps a moving average of each weight, which replaces it at the end of `fit`.
  double ema_momentum = 0.99;
  std::optional<int64_t> ema_overwrite_frequency{};      ///< Also replaces it after every so many updates.
  std::optional<int64_t> gradient_accumulation_steps{};  ///< Updates once in so many steps, by their mean gradient.
};

/// An update rule, written in ordinary ops. It holds options and no state: tarn keeps the slots, the step count and the
/// learning rate, and so can capture, save, checkpoint and guard them. It also clips, decays and constrains.
///
///     class Momentum final : public OptimizerImpl {
///      public:
///       std::string class_name() const override { return "Momentum"; }
///       std::vector<Slot> slots(const Shape&) const override { return {{"velocity"}}; }
///       void update(Update& u) const override {
///         u.slots[0] = 0.9 * u.slots[0] + u.gradient;
///         u.weight = u.weight - u.learning_rate * u.slots[0];
///       }
///     };
///     model.compile({.optimizer = Optimizer(Momentum(), {.learning_rate = 0.01}), .loss = "mse"});
///
/// A captured step calls `update` once and replays its ops. A number that changes during training must therefore come
/// from `Update`, or from a Variable.
class OptimizerImpl {
 public:
  /// One tensor of state.
  struct Slot {
    std::string name{};
    double initial_value = 0;
    std::optional<Shape> shape{};  ///< By default the weight's, or a scalar's for a shared slot.
    /// The place in saved files, which list one group after another, and within a group one weight after another. With
    /// the groups 0, 0, 1, the slots of two weights are in the order a1 b1 a2 b2 c1 c2. A group is one call of Keras's
    /// `add_optimizer_variables`.
    int group = 0;
    bool starts_as_weight = false;  ///< In the place of `initial_value`.
  };

  /// One step for one weight. Every tensor has the weight's type and device.
  struct Update {
    Tensor weight;               ///< After weight decay. Replace it with the new value.
    Tensors slots;               ///< In the order of `slots`. Replace them too.
    const Tensor gradient;       ///< After clipping.
    const Tensor learning_rate;  ///< A scalar.
    const Tensor iteration;      ///< A scalar: the number of earlier steps.
    const Tensors shared;        ///< The shared slots, after `update_shared`.
  };

  virtual ~OptimizerImpl() = default;

  /// The name in configs and saved files, such as "Lion" or "my_package>Lion".
  virtual std::string class_name() const = 0;
  /// Binds each of the class's own options to its key, and checks it. It serves both reading and writing.
  virtual void describe(Fields& /*fields*/) {}
  /// The values of the options that are not given.
  virtual OptimizerOptions defaults() const { return {}; }

  /// The state that a weight of this shape has.
  virtual std::vector<Slot> slots(const Shape& /*weight*/) const { return {}; }
  /// The same, for a rule that also goes by the weight's name.
  virtual std::vector<Slot> slots_for(const Variable& weight) const { return slots(weight.shape()); }
  /// One weight's decay, where `usual` is the option `weight_decay`.
  virtual double weight_decay_for(const Variable& /*weight*/, double usual) const { return usual; }
  virtual void update(Update& u) const = 0;

  /// The state that all weights share, such as Nadam's product of momenta. Files list it after the weights' slots.
  virtual std::vector<Slot> shared_slots() const { return {}; }
  /// Replaces the shared slots, once in each step and before any `update`.
  virtual void update_shared(Tensors& /*shared*/, const Tensor& /*iteration*/) const {}
};

/// Makes an instance with its default options.
using OptimizerFactory = std::function<std::unique_ptr<OptimizerImpl>()>;

/// Lets `compile`, configs and saved models name the class by its `class_name`, which must not be SGD, Adam, AdamW,
/// RMSprop or Adagrad. It wins over any other built-in class of its name.
void register_optimizer(const OptimizerFactory& make);

template <std::derived_from<OptimizerImpl> Impl>
void register_optimizer() {
  register_optimizer([] { return std::make_unique<Impl>(); });
}

}  // namespace tarn
