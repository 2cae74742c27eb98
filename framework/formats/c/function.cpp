#include "framework/formats/c/function.hpp"

#include <algorithm>
#include <cmath>

namespace tarn::c99 {

bool fits_floats(const Tensor& constant) {
  const auto is_exact = [](int64_t value) { return value >= -largest_exact_integer && value <= largest_exact_integer; };
  return is_floating(constant.dtype()) || std::ranges::all_of(constant.to_vector<int64_t>(), is_exact);
}

std::string literal(float value) {
  if (std::isnan(value)) return "NAN";
  if (std::isinf(value)) return value > 0 ? "INFINITY" : "-INFINITY";
  // tarn computes without subnormal numbers, and some compilers warn of them.
  std::string text = fmt::format("{}", std::isnormal(value) ? value : 0.0F);
  if (text.find_first_of(".e") == std::string::npos) text += ".0";
  return text + "f";
}

std::string sum_of(const std::vector<Term>& terms, int64_t constant) {
  std::string text = constant != 0 ? std::to_string(constant) : "";
  for (const auto& [variable, step] : terms) {
    if (variable.empty() || variable == "0" || step == 0) continue;
    if (!text.empty() || step < 0) text += step < 0 ? " - " : " + ";
    const bool is_sum = variable.find(' ') != std::string::npos && step != 1;
    text += is_sum ? "(" + variable + ")" : variable;
    if (std::abs(step) != 1) text += fmt::format(" * {}", std::abs(step));
  }
  return text.empty() ? "0" : text;
}

std::string advanced(const std::string& pointer, const std::string& offset) {
  if (offset == "0") return pointer;
  // A pointer must not leave its array even on the way.
  return offset.find('-') != std::string::npos ? fmt::format("{} + ({})", pointer, offset) : pointer + " + " + offset;
}

Function::Scope::~Scope() {
  while (function_.depth_ > depth_) {
    --function_.depth_;
    function_.add_line("}");
  }
}

std::string Function::declare(const char* type, const std::string& name, Argument argument) {
  parameters_.push_back(fmt::format("{}* restrict {}", type, name));
  arguments_.push_back(std::move(argument));
  return name;
}

std::string Function::input(size_t operand, const std::string& name) {
  return declare("const float", name, node_.inputs[operand]);
}
std::string Function::output(size_t number, const std::string& name) {
  return declare("float", name, node_.outputs[number]);
}

std::string Function::table(const Tensor& values, const std::string& name) {
  return declare(values.dtype() == DType::int32 ? "const int" : "const float", name, values);
}

void Function::add_line(const std::string& text) { body_.append(2 * depth_, ' ').append(text).append("\n"); }

void Function::open(const std::string& head) {
  add_line(head.empty() ? "{" : head + " {");
  ++depth_;
}

std::string Function::loop(const std::string& variable, int64_t count) {
  if (count == 1) return {};
  open(fmt::format("for (long {0} = 0; {0} < {1}; ++{0})", variable, count));
  return variable;
}

std::string Function::blocks(const std::string& variable, int64_t count, int64_t width) {
  if (count <= width) return {};
  if (count % width == 0) {
    open(fmt::format("for (long {0} = 0; {0} < {1}; {0} += {2})", variable, count, width));
    return variable;
  }
  open(fmt::format("for (long next_{0} = 0; next_{0} < {1}; next_{0} += {2})", variable, count, width));
  line("const long {0} = next_{0} < {1} ? next_{0} : {1};", variable, count - width);
  return variable;
}

void Function::lanes(int64_t count, const std::string& statement) {
  // GCC unrolls a loop of up to 16 turns before it looks for vectors, and then finds none.
  constexpr int64_t most_turns_unrolled_early = 16;
  const bool needs_hint = count > 4 && count <= most_turns_unrolled_early;
  line("{}for (int j = 0; j < {}; ++j) {}", needs_hint ? "VECTOR_LOOP " : "", count, statement);
}

std::string Function::definition() const {
  constexpr size_t longest_line = 90;
  std::string list = comma_separated(parameters_);
  if (list.size() > longest_line) {
    list.clear();
    for (const std::string& parameter : parameters_) list += (list.empty() ? "\n    " : ",\n    ") + parameter;
  }
  return fmt::format("({}) {{\n{}}}\n", list, body_);
}

}  // namespace tarn::c99
