#include "autograd/capture/retrace.hpp"

#include <cstring>

#include "autograd/core/tensor_data.hpp"

namespace tarn::capture {
namespace {

/// Pairs the values of a newer recording with those of an older one, node by node.
class Matcher {
 public:
  Matcher(const Recording& older, const Recording& newer, Replacements& replacements)
      : older_(older), newer_(newer), replacements_(replacements), partners_(newer.program.values.size()) {}

  /// Whether the newer program is the older one's `nodes`, from `inputs` to `outputs`.
  bool matches(const ir::Refs& inputs, std::span<const ir::Node> nodes, const ir::Refs& outputs) {
    const ir::Program& program = newer_.program;
    if (!pair_up(inputs, program.inputs) || nodes.size() != program.nodes.size()) return false;
    for (size_t i = 0; i < nodes.size(); ++i) {
      const ir::Node& node = program.nodes[i];
      const bool is_custom = nodes[i].kind.is<ir::Custom>() && node.kind.is<ir::Custom>();
      if (!is_custom && nodes[i].kind != node.kind) return false;
      if (!same_values(nodes[i].inputs, node.inputs) || !pair_up(nodes[i].outputs, node.outputs)) return false;
      if (is_custom) replacements_.push_back({nodes[i].kernel.get(), node.kernel});
    }
    return same_values(outputs, program.outputs);
  }

  /// After `matches`.
  bool has_same_effects() {
    const ir::Program& older = older_.program;
    const ir::Program& newer = newer_.program;
    if (older.assignments.size() != newer.assignments.size()) return false;
    for (size_t i = 0; i < older.assignments.size(); ++i) {
      const ir::Assignment& before = older.assignments[i];
      const ir::Assignment& now = newer.assignments[i];
      if (older_.variable_of(before.variable) != newer_.variable_of(now.variable)) return false;
      if (before.is_guarded != now.is_guarded || !same_value(before.source, now.source)) return false;
    }
    if (!older.guard || !newer.guard) return !older.guard && !newer.guard;
    return same_value(*older.guard, *newer.guard);
  }

 private:
  bool same_spec(const ir::Ref& older, const ir::Ref& newer) const {
    return older.shape == newer.shape &&
           older_.program.values[older.value].spec.dtype == newer_.program.values[newer.value].spec.dtype;
  }

  bool pair_up(const ir::Refs& older, const ir::Refs& newer) {
    if (older.size() != newer.size()) return false;
    for (size_t i = 0; i < older.size(); ++i) {
      if (!same_spec(older[i], newer[i])) return false;
      partners_[newer[i].value] = older[i].value;
    }
    return true;
  }

  bool same_value(const ir::Ref& older, const ir::Ref& newer) {
    if (!same_spec(older, newer)) return false;
    if (partners_[newer.value] == older.value) return true;
    const ir::Value& before = older_.program.values[older.value];
    const ir::Value& now = newer_.program.values[newer.value];
    if (before.origin != now.origin) return false;
    bool is_same = false;
    switch (now.origin) {
      case ir::Origin::constant:
        is_same = have_same_bytes(older_.constants[before.number], newer_.constants[now.number]);
        break;
      case ir::Origin::variable: is_same = older_.variables[before.number] == newer_.variables[now.number]; break;
      case ir::Origin::input:
      case ir::Origin::node: break;
    }
    if (is_same) partners_[newer.value] = older.value;
    return is_same;
  }

  bool same_values(const ir::Refs& older, const ir::Refs& newer) {
    return std::equal(older.begin(), older.end(), newer.begin(), newer.end(),
                      [&](const ir::Ref& before, const ir::Ref& now) { return same_value(before, now); });
  }

  const Recording& older_;
  const Recording& newer_;
  Replacements& replacements_;
  std::vector<std::optional<size_t>> partners_;  ///< By the newer value.
};

std::vector<char> downloaded(const Tensor& tensor) {
  std::vector<char> bytes(TensorData::of(tensor).values().bytes());
  tensor.read(tensor.dtype(), bytes.data());
  return bytes;
}

}  // namespace

bool have_same_bytes(const Tensor& a, const Tensor& b) {
  const Buffer& first = TensorData::of(a).values();
  const Buffer& second = TensorData::of(b).values();
  if (a.dtype() != b.dtype() || first.bytes() != second.bytes() || a.device() != b.device()) return false;
  if (&first == &second) return true;
  if (a.device().backend().uses_host_memory()) return std::memcmp(first.data(), second.data(), first.bytes()) == 0;
  return downloaded(a) == downloaded(b);
}

std::optional<Replacements> compare_recordings(const Recording& older, const Recording& newer) {
  Replacements replacements;
  Matcher matcher(older, newer, replacements);
  const ir::Program& program = older.program;
  if (!matcher.matches(program.inputs, program.nodes, program.outputs) || !matcher.has_same_effects())
    return std::nullopt;
  return replacements;
}

std::optional<Replacements> compare_user_calls(const Recording& recording) {
  if (!recording.user_calls) return std::nullopt;
  Replacements replacements;
  for (const UserCall& call : *recording.user_calls) {
    std::optional<Recording> again;
    try {
      again = trace(call.repeat, recording.program.specs_of(call.inputs), recording.device);
    } catch (const Error&) {
      return std::nullopt;  // The whole step is traced next, and a real fault comes up there, with its place.
    }
    const auto nodes = std::span(recording.program.nodes).subspan(call.first_node, call.end_node - call.first_node);
    if (!again->program.assignments.empty()) return std::nullopt;
    if (!Matcher(recording, *again, replacements).matches(call.inputs, nodes, call.outputs)) return std::nullopt;
  }
  return replacements;
}

}  // namespace tarn::capture
