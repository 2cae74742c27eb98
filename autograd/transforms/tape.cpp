// Reverse-mode differentiation. While it lives, a tape notes each op that reads a tracked tensor. For y = a * b + a:
//
//     recorded:  t = a * b;  y = t + a
//     backward:  y has the seed g;  the sum gives t and a each g;  the product adds g * b to a, and gives b g * a
//
// The gradient rules call ordinary ops, which an outer tape records in turn.

#include <tarn/grad.hpp>
#include <tarn/ops/elementwise.hpp>
#include <tarn/ops/shape.hpp>
#include <tarn/tape.hpp>

#include <algorithm>
#include <numeric>
#include <unordered_map>
#include <unordered_set>

#include "autograd/core/dispatch.hpp"
#include "autograd/core/tensor_data.hpp"
#include "autograd/numerics/sites.hpp"
#include "autograd/ops/common.hpp"

namespace tarn {
namespace {

/// Tapes with a lower serial number are under a NoGradient.
thread_local int64_t oldest_recording = 0;

using TensorId = const TensorData*;
TensorId identity_of(const Tensor& tensor) { return &TensorData::of(tensor); }

struct Node {
  OpPtr op;
  Tensors inputs;
  Tensors outputs;
  numerics::SitePtr site = numerics::current_site();
};

/// The gradients found so far. Each key is kept alive by a node, a watch list or the caller.
class Gradients {
 public:
  void add(const Tensor& tensor, const Tensor& gradient) {
    Tensor& total = totals_[identity_of(tensor)];
    total = total.defined() ? total + gradient : gradient;
  }
  bool has(const Tensor& tensor) const { return totals_.contains(identity_of(tensor)); }
  Tensor of(const Tensor& tensor) const {
    return has(tensor) ? totals_.at(identity_of(tensor)) : ops::zeros_like(tensor);
  }
  void forget(const Tensor& tensor) { totals_.erase(identity_of(tensor)); }

 private:
  std::unordered_map<TensorId, Tensor> totals_;
};

/// Runs one node's gradient rule, checks what it gives, and adds that to the gradients of the node's inputs.
void pull_back(const Node& node, const std::vector<bool>& wanted, Gradients& gradients) {
  const numerics::SiteScope site(node.site, *node.op);
  Tensors upstream;
  for (const Tensor& output : node.outputs) {
    upstream.push_back(is_floating(output.dtype()) ? gradients.of(output) : Tensor());
  }
  in_context([&] { return fmt::format("gradient of {}", node.op->name()); },
             [&] {
               const Tensors results = node.op->vjp({node.inputs, node.outputs, upstream, wanted});
               if (results.size() > node.inputs.size()) {
                 fail("{} gradients for {} inputs", results.size(), node.inputs.size());
               }
               for (size_t i = 0; i < results.size(); ++i) {
                 if (!wanted[i] || !results[i].defined()) continue;
                 if (results[i].spec() != node.inputs[i].spec()) {
                   fail("input {} is {} {}, but its gradient is {} {}", i, node.inputs[i].dtype(),
                        node.inputs[i].shape(), results[i].dtype(), results[i].shape());
                 }
                 gradients.add(node.inputs[i], results[i]);
               }
             });
}

Tensor seed_for(const Tensor& target, const Tensor& upstream) {
  if (!is_floating(target.dtype())) fail("gradient: the target is {}; expected a float type", target.dtype());
  if (!upstream.defined()) return ops::ones_like(target);
  if (upstream.shape() != target.shape()) {
    fail("gradient: the upstream has shape {}; expected the target's, {}", upstream.shape(), target.shape());
  }
  return upstream.to(target.dtype()).to(target.device());
}

}  // namespace

class GradientTape::Recorder final : public Interpreter {
 public:
  explicit Recorder(const TapeOptions& options) : options_(options) {}

  Tensors handle(const OpPtr& op, const Tensors& inputs) override {
    Tensors outputs = tarn::apply(op, inputs);
    const auto is_tracked = [this](const Tensor& input) { return tracked_.contains(identity_of(input)); };
    if (!is_recording() || std::none_of(inputs.begin(), inputs.end(), is_tracked)) return outputs;
    const bool has_float_output = track(outputs, tracked_);
    if (has_float_output) nodes_.push_back({op, inputs, outputs});
    return outputs;
  }

  Tensor read(const Variable& variable) override {
    Tensor value = variable.value();
    const auto known = variables_.find(&VariableData::of(variable));
    if (!is_recording() || (known == variables_.end() && !watches_by_default(variable))) return value;
    Tensors& values = watch(variable).values;
    if (values.empty() || identity_of(values.back()) != identity_of(value)) values.push_back(value);
    tracked_.insert(identity_of(value));
    return value;
  }

  bool is_recording() const override { return !is_paused_ && !is_spent_ && serial() >= oldest_recording; }
  bool watches(const Tensor& tensor) const override { return sources_.contains(identity_of(tensor)); }

  void watch(const Tensor& tensor) {
    if (!is_floating(tensor.dtype())) fail("watch: the tensor is {}; only floats have gradients", tensor.dtype());
    sources_.emplace(identity_of(tensor), tensor);
    tracked_.insert(identity_of(tensor));
  }

  struct Reads {
    Variable variable;
    Tensors values;  ///< One per version that was read.
  };
  Reads& watch(const Variable& variable) {
    return variables_.try_emplace(&VariableData::of(variable), Reads{variable, {}}).first->second;
  }

  Tensors of_tensors(const Tensors& targets, const Tensors& sources, const Tensors& upstream) {
    if (is_spent_) fail("gradient: this tape is not persistent, and has given its gradients already");
    if (!upstream.empty() && upstream.size() != targets.size()) {
      fail("gradient: {} upstream tensors for {} targets", upstream.size(), targets.size());
    }
    for (size_t i = 0; i < sources.size(); ++i) {
      if (tracked_.contains(identity_of(sources[i]))) continue;
      fail("gradient: source {}, of shape {}, is not watched; call watch() before using it", i, sources[i].shape());
    }
    const Pause pause(*this);
    is_spent_ = !options_.persistent;
    return backward(targets, sources, upstream);
  }

  Tensors of_variables(const Tensor& target, const Variables& variables, const Tensor& upstream) {
    Tensors values;
    for (const Variable& variable : variables) {
      if (!variables_.contains(&VariableData::of(variable)) && !watches_by_default(variable)) {
        fail("gradient: variable '{}' is not watched; make it trainable, or call watch() before using it",
             variable.name());
      }
      for (const Tensor& value : watch(variable).values) values.push_back(value);
    }
    const Tensors parts = of_tensors({target}, values, {upstream});
    const Pause pause(*this);
    Tensors totals;
    auto part = parts.begin();
    for (const Variable& variable : variables) {
      // A variable that was assigned meanwhile has one part for each value that was read.
      const auto end = part + std::ssize(watch(variable).values);
      if (part == end) {
        totals.push_back(ops::zeros(variable.shape(), variable.dtype(), variable.device()));
      } else {
        totals.push_back(std::accumulate(part + 1, end, *part));
      }
      part = end;
    }
    return totals;
  }

 private:
  /// Keeps the backward pass off its own tape.
  struct Pause {
    Recorder& recorder;
    explicit Pause(Recorder& paused) : recorder(paused) { recorder.is_paused_ = true; }
    ~Pause() { recorder.is_paused_ = false; }
  };

  bool watches_by_default(const Variable& variable) const {
    return options_.watch_accessed_variables && variable.trainable();
  }

  /// Adds the float tensors to `set`, and says whether there were any.
  static bool track(const Tensors& tensors, std::unordered_set<TensorId>& set) {
    bool any = false;
    for (const Tensor& tensor : tensors) {
      if (!is_floating(tensor.dtype())) continue;
      set.insert(identity_of(tensor));
      any = true;
    }
    return any;
  }

  /// For each node, the inputs that depend on a source; empty if there are none.
  std::vector<std::vector<bool>> wanted_inputs(std::unordered_set<TensorId> reached) const {
    std::vector<std::vector<bool>> wanted(nodes_.size());
    for (size_t n = 0; n < nodes_.size(); ++n) {
      for (const Tensor& input : nodes_[n].inputs) wanted[n].push_back(reached.contains(identity_of(input)));
      if (std::find(wanted[n].begin(), wanted[n].end(), true) == wanted[n].end()) {
        wanted[n].clear();
      } else {
        track(nodes_[n].outputs, reached);
      }
    }
    return wanted;
  }

  Tensors backward(const Tensors& targets, const Tensors& sources, const Tensors& upstream) {
    std::unordered_set<TensorId> kept;
    track(sources, kept);
    const std::vector<std::vector<bool>> wanted = wanted_inputs(kept);
    Gradients gradients;
    for (size_t i = 0; i < targets.size(); ++i) {
      gradients.add(targets[i], seed_for(targets[i], upstream.empty() ? Tensor() : upstream[i]));
    }
    for (size_t n = nodes_.size(); n-- > 0;) {
      const Node& node = nodes_[n];
      const auto has_gradient = [&](const Tensor& output) { return gradients.has(output); };
      if (!wanted[n].empty() && std::any_of(node.outputs.begin(), node.outputs.end(), has_gradient)) {
        pull_back(node, wanted[n], gradients);
      }
      for (const Tensor& output : node.outputs) {
        if (!kept.contains(identity_of(output))) gradients.forget(output);
      }
      if (is_spent_) nodes_.pop_back();
    }
    Tensors results;
    for (const Tensor& source : sources) results.push_back(gradients.of(source));
    numerics::check_backward_pass(targets, results);
    return results;
  }

  TapeOptions options_;
  bool is_paused_ = false;
  bool is_spent_ = false;
  std::vector<Node> nodes_;
  std::unordered_set<TensorId> tracked_;
  std::unordered_map<TensorId, Tensor> sources_;
  std::unordered_map<const VariableData*, Reads> variables_;
};

GradientTape::GradientTape(const TapeOptions& options) : recorder_(std::make_unique<Recorder>(options)) {}
GradientTape::~GradientTape() = default;

void GradientTape::stop() { recorder_->leave(); }

void GradientTape::watch(const Tensor& tensor) { recorder_->watch(tensor); }
void GradientTape::watch(const Variable& variable) { recorder_->watch(variable); }

Tensor GradientTape::gradient(const Tensor& target, const Tensor& source, const Tensor& upstream) {
  return gradient(target, Tensors{source}, upstream).front();
}

Tensor GradientTape::gradient(const Tensor& target, const Variable& source, const Tensor& upstream) {
  return gradient(target, Variables{source}, upstream).front();
}

Tensors GradientTape::gradient(const Tensor& target, const Tensors& sources, const Tensor& upstream) {
  return gradients({target}, sources, {upstream});
}

Tensors GradientTape::gradient(const Tensor& target, const Variables& sources, const Tensor& upstream) {
  return recorder_->of_variables(target, sources, upstream);
}

Tensors GradientTape::gradients(const Tensors& targets, const Tensors& sources, const Tensors& upstream) {
  return recorder_->of_tensors(targets, sources, upstream);
}

NoGradient::NoGradient() : previous_(std::exchange(oldest_recording, Interpreter::next_serial())) {}
NoGradient::~NoGradient() { oldest_recording = previous_; }

std::pair<Tensor, Tensors> detail::value_and_gradients(const std::function<Tensor(const Tensors&)>& function,
                                                       const Tensors& arguments) {
  // Fresh identities keep an argument apart from the same tensor captured by the function.
  Tensors sources;
  for (const Tensor& argument : arguments) sources.push_back(fresh_identity(argument));
  GradientTape tape({.persistent = false, .watch_accessed_variables = false});
  for (const Tensor& source : sources) tape.watch(source);
  const Tensor value = function(sources);
  if (value.size() != 1) fail("grad: the function gave shape {}; expected one number, such as a sum", value.shape());
  return {value, tape.gradient(value, sources)};
}

}  // namespace tarn
