// A program as text. A value is named by its origin: in0, const1, var2, or %3 if a node writes it.

#include <tarn/ir/program.hpp>

#include "backends/support/fail.hpp"

namespace tarn::ir {
namespace {

std::string attribute_text(const WindowAxis& axis) {
  std::string text = fmt::format("size {}", axis.size);
  if (axis.stride != 1) text += fmt::format(" stride {}", axis.stride);
  if (axis.dilation != 1) text += fmt::format(" dilation {}", axis.dilation);
  if (axis.ceil_mode) text += " ceil";
  switch (axis.mode) {
    case Padding::Mode::valid: break;
    case Padding::Mode::same: text += " same"; break;
    case Padding::Mode::causal: text += " causal"; break;
    case Padding::Mode::listed: text += fmt::format(" pad {}+{}", axis.listed.before, axis.listed.after); break;
  }
  return text;
}

std::string attribute_text(const WindowRule& rule) {
  const std::string outputs = rule.outputs == keep_size ? "all" : std::to_string(rule.outputs);
  switch (rule.kind) {
    case WindowRule::Kind::adaptive: return "adaptive to " + outputs;
    case WindowRule::Kind::fractional: return fmt::format("size {} fractional to {}", rule.window_axis.size, outputs);
    case WindowRule::Kind::sliding: break;
  }
  return attribute_text(rule.window_axis);
}

template <class Number>
requires std::is_arithmetic_v<Number> std::string attribute_text(Number number) { return fmt::format("{}", number); }

template <class Item>
std::string attribute_text(const std::vector<Item>& items) {
  std::vector<std::string> texts;
  for (const Item& item : items) texts.push_back(attribute_text(item));
  return "(" + comma_separated(texts) + ")";
}

std::string attribute_text(const ConvSpec& spec) {
  return attribute_text(spec.window_axes) + (spec.groups > 1 ? fmt::format(" in {} groups", spec.groups) : "");
}

std::string attribute_text(const PoolSpec& spec) {
  return attribute_text(spec.rules) + (spec.axes.channels_first ? " channels first" : "");
}

/// What a kind's `describe` calls. A flag is listed only if it is set.
struct AttributeList {
  std::vector<std::string> texts;

  void operator()(const char* name, bool is_set) {
    if (is_set) texts.emplace_back(name);
  }
  void operator()(const char* name, const auto& value) {
    texts.push_back(fmt::format("{}={}", name, attribute_text(value)));
  }
};

class Printer {
 public:
  explicit Printer(const Program& program) : program_(program) {}

  std::string print() {
    for (const Ref& input : program_.inputs) text_ += fmt::format("input {}\n", typed(input));
    print_section("hoisted", program_.hoisted);
    print_section("step", program_.nodes);
    if (program_.guard) text_ += fmt::format("guard {}\n", name_of(program_.guard->value));
    print_section("updates in place", program_.updates);
    for (const Assignment& assignment : program_.assignments) {
      text_ += fmt::format("assign {} = {}{}\n", name_of(assignment.variable), name_of(assignment.source.value),
                           assignment.is_guarded ? "" : ", whatever the guard is");
    }
    for (const Ref& output : program_.outputs) text_ += fmt::format("output {}\n", typed(output));
    return text_;
  }

 private:
  std::string name_of(size_t index) const {
    const Value& value = program_.values.at(index);
    switch (value.origin) {
      case Origin::input: return fmt::format("in{}", value.number);
      case Origin::constant: return fmt::format("const{}", value.number);
      case Origin::variable: return fmt::format("var{}", value.number);
      case Origin::node: break;
    }
    return fmt::format("%{}", index);
  }

  std::string typed(const Ref& ref) const {
    return fmt::format("{}: {} {}", name_of(ref.value), program_.spec_of(ref).dtype, ref.shape);
  }

  /// With its shape, if that is not the one it was made with.
  std::string operand(const Ref& ref) const {
    if (ref.shape == program_.values.at(ref.value).spec.shape) return name_of(ref.value);
    return fmt::format("{} as {}", name_of(ref.value), ref.shape);
  }

  void print_section(const char* title, const Nodes& nodes) {
    if (nodes.empty()) return;
    text_ += fmt::format("{}:\n", title);
    print_nodes(nodes, "  ");
  }

  void print_nodes(const Nodes& nodes, const std::string& indent) {
    for (const Node& node : nodes) {
      text_ += indent + line_of(node) + '\n';
      if (const Nodes* body = node.kernel->body()) print_nodes(*body, indent + "  ");
    }
  }

  std::string line_of(const Node& node) const {
    AttributeList attributes;
    std::span<const char* const> names;
    const auto read_kind = [&]<class Attributes>(const Attributes& kind) {
      if constexpr (requires { kind.describe(attributes); }) kind.describe(attributes);
      if constexpr (requires { Attributes::operand_names; }) names = Attributes::operand_names;
    };
    std::visit(read_kind, node.kind);

    std::vector<std::string> inputs;
    for (size_t i = 0; i < node.inputs.size(); ++i)
      inputs.push_back((i < names.size() ? fmt::format("{}=", names[i]) : "") + operand(node.inputs[i]));
    std::vector<std::string> outputs;
    for (const Ref& output : node.outputs) outputs.push_back(typed(output));
    std::string line =
        fmt::format("{} = {}({})", comma_separated(outputs), node.kernel->name(), comma_separated(inputs));
    if (!attributes.texts.empty()) line += fmt::format(" [{}]", comma_separated(attributes.texts));
    return line;
  }

  const Program& program_;
  std::string text_;
};

}  // namespace

std::string to_string(const Program& program) { return Printer(program).print(); }

}  // namespace tarn::ir
