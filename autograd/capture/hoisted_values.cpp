#include "autograd/capture/hoisted_values.hpp"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "autograd/capture/retrace.hpp"
#include "autograd/core/tensor_data.hpp"
#include "backends/ir/profile.hpp"
#include "backends/support/fail.hpp"

namespace tarn::capture {

struct HoistedNode {
  /// A constant, a variable, or an output of another node.
  struct Operand {
    TensorSpec spec;
    Tensor constant{};
    Variable variable{};
    HoistedNode* node = nullptr;  ///< Any plan that holds this node holds that one too.
    size_t output = 0;

    bool operator==(const Operand& other) const {
      if (spec != other.spec || variable != other.variable || node != other.node || output != other.output)
        return false;
      return !constant.defined() || have_same_bytes(constant, other.constant);
    }

    Tensor value() const {
      if (node != nullptr) return node->results[output];
      return variable.defined() ? VariableData::of(variable).load() : constant;
    }
  };

  Device device;
  ir::Kind kind;
  ir::KernelPtr kernel;
  std::vector<Operand> operands{};
  Specs specs{};
  Variables sources{};  ///< The variables under it, each once.

  bool is_kept = false;  ///< Whether a step reads it. Otherwise its results go as soon as they have been used.
  Tensors results{};
  std::vector<int64_t> versions{};  ///< Those of `sources` that `results` come from.

  bool computes_same_as(const HoistedNode& other) const {
    const auto* lowered = kind.as<ir::Lowered>();
    if (kind.is<ir::Custom>() || (lowered != nullptr && lowered->identity.empty())) return false;
    return device == other.device && kind == other.kind && specs == other.specs && operands == other.operands;
  }

  bool is_current() const {
    const auto is_unchanged = [](const Variable& source, int64_t version) { return source.version() == version; };
    return !results.empty() && std::ranges::equal(sources, versions, is_unchanged);
  }

  void add_source(const Variable& variable) {
    if (std::ranges::find(sources, variable) == sources.end()) sources.push_back(variable);
  }

  void compute() {
    versions.clear();
    for (const Variable& source : sources) versions.push_back(source.version());
    Tensors inputs;
    std::vector<In> in;
    for (const Operand& operand : operands) {
      const Tensor& input = inputs.emplace_back(operand.value());
      in.push_back({TensorData::of(input).values().data(), operand.spec.dtype, &operand.spec.shape});
    }
    Tensors outputs;
    std::vector<Out> out;
    for (const TensorSpec& spec : specs) {
      const Tensor& output = outputs.emplace_back(TensorData::allocate(spec, device));
      out.push_back({TensorData::of(output).values().data(), spec.dtype, &spec.shape});
    }
    in_context(kernel->name(), [&] { run_kernel(*kernel, device.backend(), in, out); });
    results = std::move(outputs);
  }
};

std::shared_ptr<HoistedNode> HoistedPool::intern(HoistedNode node) {
  const HoistedNode::Operand& first = node.operands[0];
  const void* key = first.node;
  if (first.variable.defined()) key = &VariableData::of(first.variable);
  const auto [begin, end] = nodes_.equal_range(key);
  for (auto entry = begin; entry != end; ++entry) {
    std::shared_ptr<HoistedNode> known = entry->second.lock();
    if (known && known->computes_same_as(node)) return known;
  }
  auto added = std::make_shared<HoistedNode>(std::move(node));
  nodes_.emplace(key, added);
  return added;
}

HoistedValues::HoistedValues(const Recording& recording, const std::vector<size_t>& wanted,
                             std::shared_ptr<HoistedPool> pool)
    : device_(recording.device), pool_(std::move(pool)) {
  const std::lock_guard lock(pool_->mutex_);
  std::erase_if(pool_->nodes_, [](const auto& entry) { return entry.second.expired(); });
  std::unordered_map<size_t, Output> outputs;  // By value.
  for (const ir::Node& recorded : recording.program.hoisted) {
    HoistedNode node{device_, recorded.kind, recorded.kernel};
    node.specs = recording.program.specs_of(recorded.outputs);
    for (const ir::Ref& input : recorded.inputs) {
      HoistedNode::Operand operand{recording.program.spec_of(input), recording.constant_of(input),
                                   recording.variable_of(input.value)};
      if (operand.variable.defined()) {
        node.add_source(operand.variable);
      } else if (!operand.constant.defined()) {
        const Output& output = outputs.at(input.value);
        operand.node = nodes_[output.node].get();
        operand.output = output.index;
        for (const Variable& source : operand.node->sources) node.add_source(source);
      }
      node.operands.push_back(std::move(operand));
    }
    for (size_t i = 0; i < recorded.outputs.size(); ++i) outputs[recorded.outputs[i].value] = {nodes_.size(), i};
    nodes_.push_back(pool_->intern(std::move(node)));
  }
  for (const size_t value : wanted) {
    wanted_.push_back(outputs.at(value));
    nodes_[wanted_.back().node]->is_kept = true;
  }
}

Tensors HoistedValues::current() const {
  const std::lock_guard lock(pool_->mutex_);
  if (!std::ranges::all_of(wanted_, [&](const Output& output) { return nodes_[output.node]->is_current(); })) refresh();
  Tensors values;
  values.reserve(wanted_.size());
  for (const Output& output : wanted_) values.push_back(nodes_[output.node]->results[output.index]);
  return values;
}

void HoistedValues::refresh() const {
  std::unordered_set<const HoistedNode*> needed;
  for (const Output& output : wanted_) needed.insert(nodes_[output.node].get());
  for (auto node = nodes_.rbegin(); node != nodes_.rend(); ++node) {
    if (!needed.contains(node->get()) || (*node)->is_current()) continue;
    (*node)->results.clear();  // Before any is computed, so that old and new never take memory together.
    for (const HoistedNode::Operand& operand : (*node)->operands) needed.insert(operand.node);
  }
  for (const auto& node : nodes_) {
    if (needed.contains(node.get()) && node->results.empty()) node->compute();
  }
  for (const auto& node : nodes_) {
    if (!node->is_kept) node->results.clear();
  }
}

std::map<const void*, int64_t> HoistedValues::sizes() const {
  std::map<const void*, int64_t> found;
  for (const Output& output : wanted_) {
    int64_t bytes = 0;
    for (const TensorSpec& spec : nodes_[output.node]->specs) bytes += checked_bytes(spec, device_);
    found[nodes_[output.node].get()] = bytes;
  }
  return found;
}

}  // namespace tarn::capture
