// Muon (Jordan et al., 2024): Newton and Schulz's iteration brings all singular values of a matrix's step near 1.

#include <algorithm>
#include <cmath>
#include <regex>

#include "framework/training/optimizers/adam_optimizer.hpp"
#include "framework/training/optimizers/builtin_optimizer.hpp"

namespace tarn {
namespace {

std::regex pattern_of(const std::string& text) {
  try {
    return std::regex(text);
  } catch (const std::regex_error& error) {
    fail("exclude_layers holds '{}', which is no regular expression: {}", text, error.what());
  }
}

class MuonImpl final : public OptimizerImpl {
 public:
  explicit MuonImpl(MuonOptions options = {}) : options_(std::move(options)) {}

  std::string class_name() const override { return "Muon"; }
  OptimizerOptions defaults() const override { return {.weight_decay = MuonOptions().weight_decay}; }

  void describe(Fields& fields) override {
    constexpr int64_t most_steps = 100;
    MuonOptions& o = options_;
    // Null turns these off.
    if (fields.is_reading() && fields.config().contains("adam_weight_decay")) o.adam_weight_decay.reset();
    if (fields.is_reading() && fields.config().contains("rms_rate")) o.rms_rate.reset();
    describe_fraction(fields, "adam_beta_1", o.adam_beta_1);
    describe_fraction(fields, "adam_beta_2", o.adam_beta_2);
    fields("adam_weight_decay", o.adam_weight_decay);
    describe_non_negative(fields, "epsilon", o.epsilon);
    fields("exclude_layers", o.exclude_layers);
    fields("exclude_embeddings", o.exclude_embeddings);
    fields("muon_a", o.muon_a);
    fields("muon_b", o.muon_b);
    fields("muon_c", o.muon_c);
    describe_non_negative(fields, "adam_lr_ratio", o.adam_lr_ratio);
    describe_fraction(fields, "momentum", o.momentum);
    fields("ns_steps", o.ns_steps);
    fields("nesterov", o.nesterov);
    fields("rms_rate", o.rms_rate);
    if (o.ns_steps < 0 || o.ns_steps > most_steps)
      fail("ns_steps must be from 0 to {}, got {}", most_steps, o.ns_steps);
    std::ranges::for_each(o.exclude_layers, pattern_of);
  }

  std::vector<Slot> slots_for(const Variable& weight) const override {
    return uses_adam(weight) ? std::vector<Slot>{{"momentum"}, {"velocity"}} : std::vector<Slot>{{"momentum"}};
  }

  double weight_decay_for(const Variable& weight, double usual) const override {
    return uses_adam(weight) ? options_.adam_weight_decay.value_or(0) : usual;
  }

  void update(Update& u) const override {
    const MuonOptions& o = options_;
    const bool has_adams_slots = u.slots.size() > 1;
    if (has_adams_slots) {
      Update scaled{u.weight, u.slots, u.gradient, u.learning_rate * o.adam_lr_ratio, u.iteration, u.shared};
      AdamImpl({.beta_1 = o.adam_beta_1, .beta_2 = o.adam_beta_2, .epsilon = o.epsilon}).update(scaled);
      u.weight = scaled.weight;
      u.slots = scaled.slots;
      return;
    }
    Tensor& momentum = u.slots[0];
    momentum = o.momentum * momentum + u.gradient;
    const Tensor direction = orthogonalized(o.nesterov ? u.gradient + o.momentum * momentum : momentum);
    const auto longer_side = static_cast<double>(std::max(direction.shape()[0], direction.shape()[1]));
    u.weight = u.weight - u.learning_rate * (o.rms_rate ? *o.rms_rate * std::sqrt(longer_side) : 1) * direction;
  }

 private:
  bool uses_adam(const Variable& weight) const {
    if (weight.shape().rank() != 2) return true;
    if (options_.exclude_embeddings && lowered(weight.name()).find("embedding") != std::string::npos) return true;
    return std::ranges::any_of(options_.exclude_layers, [&](const std::string& text) {
      return std::regex_search(weight.name(), pattern_of(text));
    });
  }

  Tensor orthogonalized(const Tensor& matrix) const {
    constexpr double norm_margin = 1e-7;
    // The products are of the shorter side.
    if (matrix.shape()[0] > matrix.shape()[1]) return ops::transpose(orthogonalized(ops::transpose(matrix)));
    Tensor x = matrix / (ops::sqrt(ops::sum(ops::square(matrix))) + norm_margin);
    for (int64_t step = 0; step < options_.ns_steps; ++step) {
      const Tensor gram = ops::matmul(x, x, {.transpose_b = true});
      x = options_.muon_a * x + ops::matmul(options_.muon_b * gram + options_.muon_c * ops::matmul(gram, gram), x);
    }
    return x;
  }

  MuonOptions options_;
};

}  // namespace

std::unique_ptr<OptimizerImpl> muon_optimizer() { return std::make_unique<MuonImpl>(); }

Optimizer Muon(const MuonOptions& options) {
  OptimizerOptions common = common_options(options);
  common.weight_decay = options.weight_decay.value_or(0);
  return {MuonImpl(options), common};
}

}  // namespace tarn
