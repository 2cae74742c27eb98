#include "autograd/capture/plan.hpp"

#include <cstring>

#include "autograd/core/profile.hpp"
#include "autograd/core/tensor_data.hpp"
#include "backends/support/float_mode.hpp"

namespace tarn::capture {
namespace {

void copy_elements(Backend& backend, In from, Out to) {
  if (backend.uses_host_memory())
    return static_cast<void>(std::memcpy(to.data, from.data, from.size() * size_of(from.dtype)));
  backend.copy({from.size()}, {0, {1}}, {0, {1}}, from, to);
}

class Copy final : public Op {
 public:
  std::string_view name() const override { return "copy"; }
  Specs infer(const Specs& in) const override { return in; }
  void run(Backend& backend, std::span<const In> in, std::span<const Out> out) const override {
    copy_elements(backend, in[0], out[0]);
  }
};

void* data_of(const Tensor& tensor) { return TensorData::of(tensor).values().data(); }
In view_of(const Tensor& tensor) { return {data_of(tensor), tensor.dtype(), &tensor.shape()}; }

Tensor copy_of(Device device, In values) {
  Tensor copy = TensorData::allocate({values.shape(), values.dtype}, device);
  copy_elements(device.backend(), values, {data_of(copy), values.dtype, values.sizes});
  return copy;
}

}  // namespace

struct Plan::SteadyValues {
  std::vector<int64_t> versions;
  Tensors tensors;  ///< By value.
};

struct Plan::Lease {
  const Program& program;
  Buffer arena;
  std::vector<void*> pointers;  ///< By value.
  Tensors staged_inputs{};      ///< A device's recording needs them in the same place each time.
  std::function<void()> recording{};
  std::vector<In> in{};
  std::vector<Out> out{};

  template <class View>
  View view(const Ref& ref) const {
    return {pointers[ref.value], program.values[ref.value].spec.dtype, &ref.shape};
  }

  void select(const Refs& inputs, std::span<const Ref> outputs) {
    in.clear();
    out.clear();
    for (const Ref& input : inputs) in.push_back(view<In>(input));
    for (const Ref& output : outputs) out.push_back(view<Out>(output));
  }
};

Plan::Plan(Program program) : program_(std::move(program)) {
  isolate_results();
  std::vector<int64_t> sizes(program_.values.size());
  for (const Node& node : program_.nodes) {
    for (const Ref& output : node.outputs) sizes[output.value] = program_.values[output.value].bytes();
    if (const auto* ordered = node.as<Ordered>()) ranks_ = &ordered->ranks;
  }
  std::vector<size_t> kept;
  program_.for_each_result([&](const Ref& result) { kept.push_back(result.value); });
  memory_ = plan_memory(program_.nodes, sizes, kept);

  std::vector<int> uses = program_.use_counts();
  for (const Assignment& assignment : program_.assignments) {
    ++uses[assignment.variable];
    assigned_.push_back(program_.values[assignment.variable].variable);
  }
  for (const Node& update : program_.updates) {
    for (size_t i = 0; i < update.outputs.size(); ++i)
      assigned_.push_back(program_.values[update.inputs[i].value].variable);
  }
  for (size_t value = program_.inputs.size(); value < uses.size(); ++value) {
    if (uses[value] > 0 && sizes[value] == 0) outside_.push_back(value);
  }
  for (const Node& node : program_.steady) {
    for (const Ref& input : node.inputs) {
      if (program_.values[input.value].variable.defined())
        steady_sources_.push_back(program_.values[input.value].variable);
    }
  }
}

Plan::~Plan() = default;

/// A result that is just a variable's old value is copied first, since the variable may be about to change.
void Plan::isolate_results() {
  const auto isolate = [&](Ref& ref) {
    if (!program_.values[ref.value].variable.defined()) return;
    const Ref copy = program_.add_value({{ref.shape, program_.values[ref.value].spec.dtype}});
    program_.nodes.push_back({std::make_shared<Copy>(), {ref}, {copy}});
    ref = copy;
  };
  std::for_each(program_.outputs.begin(), program_.outputs.end(), isolate);
  for (Assignment& assignment : program_.assignments) isolate(assignment.source);
  if (program_.guard) isolate(*program_.guard);
}

std::shared_ptr<const Plan::SteadyValues> Plan::steady_values() const {
  const std::lock_guard lock(mutex_);
  const auto is_current = [](const Variable& source, int64_t version) { return source.version() == version; };
  if (steady_ && std::equal(steady_sources_.begin(), steady_sources_.end(), steady_->versions.begin(), is_current))
    return steady_;

  steady_.reset();
  SteadyValues fresh{{}, Tensors(program_.values.size())};
  for (const Variable& source : steady_sources_) fresh.versions.push_back(source.version());
  Tensors all(program_.values.size());
  for (const Node& node : program_.steady) {
    Tensors inputs;
    for (const Ref& input : node.inputs) {
      const Value& value = program_.values[input.value];
      const Tensor tensor = value.constant.defined()   ? value.constant
                            : value.variable.defined() ? value.variable.value()
                                                       : all[input.value];
      inputs.push_back(
          TensorData::make({{input.shape, value.spec.dtype}, program_.device, TensorData::of(tensor).buffer}));
    }
    const Tensors outputs = tarn::apply(node.op, inputs);
    for (size_t i = 0; i < outputs.size(); ++i) all[node.outputs[i].value] = outputs[i];
  }
  for (const size_t value : outside_) fresh.tensors[value] = all[value];
  return steady_ = std::make_shared<const SteadyValues>(std::move(fresh));
}

std::unique_ptr<Plan::Lease> Plan::lease() const {
  {
    const std::lock_guard lock(mutex_);
    if (!idle_.empty()) {
      std::unique_ptr<Lease> idle = std::move(idle_.back());
      idle_.pop_back();
      return idle;
    }
  }
  std::unique_ptr<Lease> fresh(new Lease{program_, {program_.device, {{memory_.bytes}, DType::uint8}}, {}});
  for (const int64_t offset : memory_.offsets)
    fresh->pointers.push_back(static_cast<char*>(fresh->arena.data()) + offset);
  for (size_t i = 0; i < program_.inputs.size() && !program_.device.backend().uses_host_memory(); ++i) {
    fresh->staged_inputs.push_back(TensorData::allocate(program_.values[i].spec, program_.device));
  }
  return fresh;
}

/// Points at what lies outside the arena, and says whether any of it has moved.
bool Plan::bind(Lease& lease, const Tensors& inputs, const SteadyValues& steady, Tensors& held) const {
  for (const Variable& variable : assigned_) {
    VariableData& data = VariableData::of(variable);
    data.load();
    if (!TensorData::is_unshared(data.value)) data.store(copy_of(program_.device, view_of(data.value)));
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    lease.pointers[i] = data_of(lease.staged_inputs.empty() ? inputs[i] : lease.staged_inputs[i]);
    if (!lease.staged_inputs.empty())
      copy_elements(program_.device.backend(), view_of(inputs[i]), lease.view<Out>(program_.inputs[i]));
  }
  bool has_moved = false;
  held.reserve(outside_.size());
  for (const size_t number : outside_) {
    const Value& value = program_.values[number];
    void* data = data_of(value.constant.defined()   ? value.constant
                         : value.variable.defined() ? held.emplace_back(VariableData::of(value.variable).load())
                                                    : steady.tensors[number]);
    has_moved = std::exchange(lease.pointers[number], data) != data || has_moved;
  }
  return has_moved;
}

void Plan::execute(Lease& lease) const {
  Backend& backend = program_.device.backend();
  for (const Node& node : program_.nodes) {
    lease.select(node.inputs, node.outputs);
    at_place(node.op->name(), [&] { run_op(*node.op, backend, lease.in, lease.out); });
    if (ranks_ != nullptr) ranks_->poll();
  }
  commit(lease);
}

void Plan::commit(Lease& lease) const {
  Backend& backend = program_.device.backend();
  const In guard = program_.guard ? lease.view<In>(*program_.guard) : In();
  for (const Node& update : program_.updates) {
    lease.select(update.inputs, std::span(update.inputs).first(update.outputs.size()));
    if (guard) lease.in.push_back(guard);
    run_op(*update.op, backend, lease.in, lease.out);
  }
  for (const Assignment& assignment : program_.assignments) {
    const In source = lease.view<In>(assignment.source);
    const Out target{lease.pointers[assignment.variable], source.dtype, source.sizes};
    if (!guard || !assignment.is_guarded || (backend.uses_host_memory() && *guard.as<bool>())) {
      copy_elements(backend, source, target);
    } else if (!backend.uses_host_memory()) {
      backend.select(guard, source, {target.data, target.dtype, target.sizes}, target);
    }
  }
}

/// A prediction that draws random numbers reads its streams at the start and advances them at the end, so no other may
/// come between. Training steps need no lock, since a model trains on one thread.
std::vector<std::unique_lock<std::mutex>> Plan::lock_assigned() const {
  if (program_.guard || !program_.updates.empty()) return {};
  std::vector<std::mutex*> mutexes;
  for (const Variable& variable : assigned_) mutexes.push_back(&VariableData::of(variable).update_mutex);
  // In one order for all plans, which rules out a deadlock.
  std::ranges::sort(mutexes);
  std::vector<std::unique_lock<std::mutex>> locks;
  for (std::mutex* mutex : mutexes) locks.emplace_back(*mutex);
  return locks;
}

Tensors Plan::run(const Tensors& inputs) const {
  const std::vector<std::unique_lock<std::mutex>> locks = lock_assigned();
  const cpu::FloatMode mode(cpu::FloatMode::without_denormals());
  const std::shared_ptr<const SteadyValues> steady = steady_values();
  std::unique_ptr<Lease> own = lease();
  Tensors held;
  const bool has_moved = bind(*own, inputs, *steady, held);
  if (has_moved) own->recording = nullptr;
  const bool replays = own->recording && Profile::current() == nullptr;
  replays ? own->recording() : execute(*own);
  for (const Variable& variable : assigned_) ++VariableData::of(variable).version;
  // Memory that has stayed put for two calls is worth a recording. Other processes cannot be part of one.
  if (!replays && !has_moved && !own->staged_inputs.empty() && !talks_to_ranks() && Profile::current() == nullptr) {
    own->recording = program_.device.backend().record([&] { execute(*own); });
  }

  Tensors outputs;
  for (const Ref& output : program_.outputs) outputs.push_back(copy_of(program_.device, own->view<In>(output)));
  const std::lock_guard lock(mutex_);
  idle_.push_back(std::move(own));
  return outputs;
}

}  // namespace tarn::capture
