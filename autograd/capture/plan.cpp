#include "autograd/capture/plan.hpp"

#include <algorithm>
#include <utility>

#include "autograd/core/tensor_data.hpp"
#include "backends/core/communicator.hpp"
#include "backends/ir/profile.hpp"
#include "backends/support/fail.hpp"
#include "backends/support/float_mode.hpp"
#include "backends/support/parallel.hpp"

namespace tarn::capture {
namespace {

void copy_elements(Backend& backend, In from, Out to) {
  const Backend::Transfer transfer{from, to};
  if (from.size() > 0) backend.transfer({&transfer, 1});
}

class CopyKernel final : public ir::Kernel {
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

const ir::Kernel& kernel_of(const ir::Node& node, const Replacements& replacements) {
  const auto found = std::ranges::find(replacements, node.kernel.get(), &Replacement::older);
  return found != replacements.end() ? *found->newer : *node.kernel;
}

int64_t bytes_of_nodes(const ir::Nodes& nodes) {
  // With its op, its attributes and the shapes of its operands.
  constexpr int64_t typical_node_bytes = 1024;
  int64_t total = 0;
  for (const ir::Node& node : nodes) {
    total += typical_node_bytes + node.kernel->table_bytes();
    if (const ir::Nodes* body = node.kernel->body()) total += bytes_of_nodes(*body);
  }
  return total;
}

}  // namespace

struct Plan::Context {
  const ir::Program& program;
  std::vector<void*> pointers;  ///< By value.
  const void* arena = nullptr;  ///< The one that `pointers` lead into.
  Tensors staged_inputs{};      ///< A device's recording needs them in the same place each time.
  /// By segment, once the device has recorded them. One without a replay runs node by node.
  std::vector<std::function<void()>> replays{};
  int failed_recordings = 0;
  std::vector<In> in{};
  std::vector<Out> out{};
  std::vector<Backend::Transfer> transfers{};

  template <class View>
  View view(const ir::Ref& ref) const {
    return {pointers[ref.value], program.values[ref.value].spec.dtype, &ref.shape};
  }

  void select(const ir::Refs& inputs, std::span<const ir::Ref> outputs) {
    in.clear();
    out.clear();
    for (const ir::Ref& input : inputs) in.push_back(view<In>(input));
    for (const ir::Ref& output : outputs) out.push_back(view<Out>(output));
  }

  /// Makes the transfers that have been listed.
  void flush_transfers(Backend& backend) {
    std::erase_if(transfers, [](const Backend::Transfer& transfer) { return transfer.from.size() == 0; });
    if (!transfers.empty()) backend.transfer(transfers);
    transfers.clear();
  }
};

Plan::Plan(Recording recording, const SharedMemory& shared) : recording_(std::move(recording)), arenas_(shared.arenas) {
  copy_variables_in_results();
  split_into_segments();
  const ir::Program& program = recording_.program;
  std::vector<int64_t> sizes(program.values.size());
  for (const ir::Node& node : program.nodes) {
    for (const ir::Ref& output : node.outputs) {
      sizes[output.value] = program.values[output.value].bytes();
      arena_values_.push_back(output.value);
    }
  }
  std::vector<size_t> kept;
  for (const ir::Ref* result : program.results()) kept.push_back(result->value);
  memory_ = ir::plan_memory(program.nodes, sizes, kept);
  find_outside_values(sizes);
  hoisted_.emplace(recording_, hoisted_values_, shared.hoisted);
}

Plan::~Plan() = default;

/// A result that is just a variable's old value is copied first, since the variable may be about to change.
void Plan::copy_variables_in_results() {
  ir::Program& program = recording_.program;
  const auto copy_if_variable = [&](ir::Ref& ref) {
    if (program.values[ref.value].origin != ir::Origin::variable) return;
    const ir::Ref copy = program.add_value({program.spec_of(ref)});
    program.nodes.push_back({ir::Copy{}, std::make_shared<CopyKernel>(), {ref}, {copy}});
    ref = copy;
  };
  for (ir::Ref& output : program.outputs) copy_if_variable(output);
  for (ir::Assignment& assignment : program.assignments) copy_if_variable(assignment.source);
  if (program.guard) copy_if_variable(*program.guard);
}

void Plan::split_into_segments() {
  const ir::Nodes& nodes = recording_.program.nodes;
  size_t first = 0;
  for (size_t n = 0; n < nodes.size(); ++n) {
    if (!nodes[n].kind.is<ir::AllReduce>()) continue;
    if (n > first) segments_.push_back({first, n});
    segments_.push_back({n, n + 1, true});
    first = n + 1;
  }
  segments_.push_back({first, nodes.size()});
}

/// `sizes` is 0 for each value that is not in the arena.
void Plan::find_outside_values(const std::vector<int64_t>& sizes) {
  const ir::Program& program = recording_.program;
  std::vector<int> uses = program.use_counts();
  for (const size_t value : program.changed_variables()) {
    ++uses[value];
    changed_.push_back(recording_.variable_of(value));
  }
  for (size_t value = 0; value < uses.size(); ++value) {
    if (uses[value] == 0 || sizes[value] > 0) continue;
    if (program.values[value].origin == ir::Origin::variable) variable_values_.push_back(value);
    if (program.values[value].origin == ir::Origin::node) hoisted_values_.push_back(value);
  }
}

int64_t Plan::own_bytes() const {
  int64_t total = bytes_of_nodes(recording_.program.hoisted) + bytes_of_nodes(recording_.program.nodes);
  for (const Tensor& constant : recording_.constants) total += checked_bytes(constant.spec(), recording_.device);
  return total;
}

std::unique_ptr<Plan::Context> Plan::take_context() const {
  {
    const std::lock_guard lock(mutex_);
    if (!idle_contexts_.empty()) {
      std::unique_ptr<Context> idle = std::move(idle_contexts_.back());
      idle_contexts_.pop_back();
      return idle;
    }
  }
  const ir::Program& program = recording_.program;
  auto context = std::make_unique<Context>(Context{program, {}});
  // Kernels only read a constant, through an In.
  for (const ir::Value& value : program.values) context->pointers.push_back(const_cast<void*>(value.data));
  if (!recording_.device.backend().uses_host_memory()) {
    for (const ir::Ref& input : program.inputs)
      context->staged_inputs.push_back(TensorData::allocate(program.spec_of(input), recording_.device));
  }
  return context;
}

void Plan::stage_inputs(Context& context, const Tensors& inputs) const {
  const bool is_staged = !context.staged_inputs.empty();
  for (size_t i = 0; i < inputs.size(); ++i) {
    const ir::Ref& input = recording_.program.inputs[i];
    context.pointers[input.value] = data_of(is_staged ? context.staged_inputs[i] : inputs[i]);
    if (is_staged) context.transfers.push_back({view_of(inputs[i]), context.view<Out>(input)});
  }
  context.flush_transfers(recording_.device.backend());
}

/// Points each value at its memory, and says whether any that a device's recording uses has moved. `held` gets the
/// tensors that must outlive the call.
bool Plan::bind(Context& context, const Buffer& arena, const Tensors& inputs, Tensors& held) const {
  const ir::Program& program = recording_.program;
  // A variable is written in place, so its memory must not be that of a tensor that someone has read from it.
  for (const Variable& variable : changed_) {
    VariableData& data = VariableData::of(variable);
    data.load();
    if (!TensorData::is_unshared(data.value)) data.store(copy_of(recording_.device, view_of(data.value)));
  }
  stage_inputs(context, inputs);

  bool has_moved = context.arena != arena.data();
  if (has_moved) {
    context.arena = arena.data();
    for (const size_t value : arena_values_)
      context.pointers[value] = static_cast<char*>(arena.data()) + memory_.offsets[value];
  }
  const auto point_at = [&](size_t value, const Tensor& tensor) {
    has_moved = has_moved || context.pointers[value] != data_of(tensor);
    context.pointers[value] = data_of(tensor);
  };
  held = hoisted_->current();
  for (size_t i = 0; i < hoisted_values_.size(); ++i) point_at(hoisted_values_[i], held[i]);
  held.reserve(held.size() + variable_values_.size());
  for (const size_t value : variable_values_) {
    held.push_back(VariableData::of(recording_.variables[program.values[value].number]).load());
    point_at(value, held.back());
  }
  return has_moved;
}

void Plan::execute(Context& context, const Segment& segment, const Replacements& replacements) const {
  Backend& backend = recording_.device.backend();
  std::optional<SerialScope> serial;
  if (recording_.program.runs_on_one_thread) serial.emplace();
  for (const ir::Node& node :
       std::span(recording_.program.nodes).subspan(segment.first, segment.last - segment.first)) {
    const ir::Kernel& kernel = kernel_of(node, replacements);
    context.select(node.inputs, node.outputs);
    in_context([&] { return kernel.name(); }, [&] { run_kernel(kernel, backend, context.in, context.out); });
    if (recording_.ranks != nullptr) recording_.ranks->poll();
  }
  if (&segment == &segments_.back()) commit(context);
}

void Plan::commit(Context& context) const {
  const ir::Program& program = recording_.program;
  Backend& backend = recording_.device.backend();
  const In guard = program.guard ? context.view<In>(*program.guard) : In();
  for (const ir::Node& update : program.updates) {
    context.select(update.inputs, std::span(update.inputs).first(update.outputs.size()));
    if (guard) context.in.push_back(guard);
    run_kernel(*update.kernel, backend, context.in, context.out);
  }
  for (const ir::Assignment& assignment : program.assignments) {
    const In source = context.view<In>(assignment.source);
    const Out target{context.pointers[assignment.variable], source.dtype, source.sizes};
    context.transfers.push_back({source, target, assignment.is_guarded ? guard : In()});
  }
  context.flush_transfers(backend);
}

/// The step has just run, so a failure here must not end it.
void Plan::record_on_device(Context& context) const {
  // A backend may decline once, if something that the kernels need has been dropped since they ran.
  constexpr int most_attempts = 3;
  if (context.failed_recordings == most_attempts || !why_unrecorded().empty()) return;
  Backend& backend = recording_.device.backend();
  std::vector<std::function<void()>> replays(segments_.size());
  try {
    for (size_t i = 0; i < segments_.size(); ++i) {
      if (segments_[i].needs_host) continue;
      replays[i] = backend.record([&] { execute(context, segments_[i], {}); });
      if (replays[i]) continue;
      ++context.failed_recordings;
      // A backend that declines even to record nothing has no graphs, and loses nothing.
      if (context.failed_recordings == most_attempts && backend.record([] {})) {
        fail("the device declined {} times", most_attempts);
      }
      return;
    }
    context.replays = std::move(replays);
  } catch (const Error& error) {
    context.transfers.clear();
    const std::lock_guard lock(mutex_);
    why_unrecorded_ =
        fmt::format("device '{}' could not make a graph of it: {}", recording_.device.name(), error.what());
  }
}

std::string Plan::why_unrecorded() const {
  const std::lock_guard lock(mutex_);
  return why_unrecorded_;
}

Tensors Plan::copy_outputs(Context& context) const {
  Tensors outputs;
  for (const ir::Ref& output : recording_.program.outputs) {
    const In values = context.view<In>(output);
    outputs.push_back(TensorData::allocate(recording_.program.spec_of(output), recording_.device));
    context.transfers.push_back({values, {data_of(outputs.back()), values.dtype, values.sizes}});
  }
  context.flush_transfers(recording_.device.backend());
  return outputs;
}

/// A prediction that draws random numbers reads its streams at the start and advances them at the end, so no other may
/// come between. Training steps need no lock, since a model trains on one thread.
std::vector<std::unique_lock<std::mutex>> Plan::lock_changed_variables() const {
  if (recording_.program.guard || !recording_.program.updates.empty()) return {};
  std::vector<std::mutex*> mutexes;
  for (const Variable& variable : changed_) mutexes.push_back(&VariableData::of(variable).update_mutex);
  // In one order for all plans, which rules out a deadlock.
  std::ranges::sort(mutexes);
  std::vector<std::unique_lock<std::mutex>> locks;
  for (std::mutex* mutex : mutexes) locks.emplace_back(*mutex);
  return locks;
}

Tensors Plan::run(const Tensors& inputs, const Replacements& replacements) const {
  const std::vector<std::unique_lock<std::mutex>> locks = lock_changed_variables();
  const FloatMode mode(FloatMode::without_denormals());
  std::unique_ptr<Buffer> arena = arenas_->take(recording_.device, memory_.bytes);
  std::unique_ptr<Context> context = take_context();
  Tensors held;
  const bool has_moved = bind(*context, *arena, inputs, held);
  if (has_moved) context->replays.clear();

  // An op that may be replaced cannot be part of a device's recording.
  const bool may_replay = replacements.empty() && Profile::current() == nullptr;
  const bool is_replayed = may_replay && !context->replays.empty();
  for (size_t i = 0; i < segments_.size(); ++i) {
    if (is_replayed && context->replays[i]) {
      context->replays[i]();
    } else {
      execute(*context, segments_[i], replacements);
    }
  }
  for (const Variable& variable : changed_) ++VariableData::of(variable).version;
  // Memory that has stayed put for two calls is worth a recording.
  if (may_replay && !is_replayed && !has_moved && !context->staged_inputs.empty()) record_on_device(*context);

  Tensors outputs = copy_outputs(*context);
  arenas_->give_back(std::move(arena));
  const std::lock_guard lock(mutex_);
  idle_contexts_.push_back(std::move(context));
  return outputs;
}

Plan::Session::Session(const Plan& plan)
    : plan_(plan), arena_(plan.recording_.device, {{plan.memory_.bytes}, DType::uint8}), context_(plan.take_context()) {
  const Recording& recording = plan.recording_;
  for (const ir::Ref& input : recording.program.inputs) {
    inputs_.push_back(TensorData::allocate(recording.program.spec_of(input), recording.device));
  }
  const std::vector<std::unique_lock<std::mutex>> locks = plan.lock_changed_variables();
  plan.bind(*context_, arena_, inputs_, held_);
  for (const size_t value : recording.program.changed_variables()) {
    const Tensor first = recording.variable_of(value).value();
    states_.push_back({first, copy_of(recording.device, view_of(first))});
    context_->pointers[value] = data_of(states_.back().current);
  }
}

Plan::Session::~Session() = default;

Out Plan::Session::input(size_t number) const { return context_->view<Out>(plan_.recording_.program.inputs[number]); }
In Plan::Session::output(size_t number) const { return context_->view<In>(plan_.recording_.program.outputs[number]); }

void Plan::Session::run() {
  const FloatMode mode(FloatMode::without_denormals());
  for (const Segment& segment : plan_.segments_) plan_.execute(*context_, segment, {});
}

void Plan::Session::reset_state() {
  for (const auto& [first, current] : states_) {
    copy_elements(plan_.recording_.device.backend(), view_of(first),
                  {data_of(current), current.dtype(), &current.shape()});
  }
}

}  // namespace tarn::capture
