#include <algorithm>
#include <set>

#include "framework/formats/c/writers.hpp"

namespace tarn::c99 {
namespace {

using Runs = ir::Expression::Runs;

std::string unary_text(Unary code, const std::string& x) {
  const auto call = [&](const char* name) { return fmt::format("{}({})", name, x); };
  switch (code) {
    case Unary::negative: return "-" + x;
    case Unary::abs: return call("fabsf");
    case Unary::sign: return call("sign");
    case Unary::floor: return call("floorf");
    case Unary::round: return call("rintf");
    case Unary::relu: return call("relu");
    case Unary::sqrt: return call("sqrtf");
    case Unary::rsqrt: return "1.0f / " + call("sqrtf");
    case Unary::exp: return call("expf");
    case Unary::expm1: return call("expm1f");
    case Unary::log: return call("logf");
    case Unary::log1p: return call("log1pf");
    case Unary::tanh: return call("hyperbolic_tangent");
    case Unary::sigmoid: return call("sigmoid");
    case Unary::softplus: return call("softplus");
    case Unary::erf: return call("error_function");
    case Unary::sin: return call("sinf");
    case Unary::cos: return call("cosf");
  }
  fail_for_enumerator(code);
}

std::string binary_text(Binary code, const std::string& a, const std::string& b) {
  const auto call = [&](const char* name) { return fmt::format("{}({}, {})", name, a, b); };
  const auto between = [&](const char* sign) { return fmt::format("{} {} {}", a, sign, b); };
  const auto compared = [&](const char* sign) { return fmt::format("(float)({})", between(sign)); };
  switch (code) {
    case Binary::add: return between("+");
    case Binary::subtract: return between("-");
    case Binary::multiply: return between("*");
    case Binary::divide: return between("/");
    case Binary::floor_divide: return call("floor_divide");
    case Binary::mod: return call("floor_mod");
    case Binary::power: return call("powf");
    case Binary::maximum: return call("maximum");
    case Binary::minimum: return call("minimum");
    case Binary::keep_where_positive: return fmt::format("choose({} > 0.0f, {}, 0.0f)", b, a);
    case Binary::equal: return compared("==");
    case Binary::not_equal: return compared("!=");
    case Binary::less: return compared("<");
    case Binary::less_equal: return compared("<=");
  }
  fail_for_enumerator(code);
}

struct InstructionText {
  const std::vector<std::string>& in;

  std::string operator()(const ir::UnaryFunction& kind) const { return unary_text(kind.code, in[0]); }
  std::string operator()(const ir::BinaryFunction& kind) const { return binary_text(kind.code, in[0], in[1]); }
  std::string operator()(const ir::Select& /*kind*/) const {
    return fmt::format("choose({} != 0.0f, {}, {})", in[0], in[1], in[2]);
  }
  std::string operator()(const ir::Cast& /*kind*/) const { return fmt::format("(float)({} != 0.0f)", in[0]); }
  std::string operator()(const ir::BatchNorm& /*kind*/) const { fail("batch normalization has been lowered"); }
};

/// Calls visit(size, the result's elements within one of its steps, the input's step) for each run that an input has.
template <class Visit>
void for_each_own_run(const Runs& runs, const Visit& visit) {
  int64_t inner = 1;
  int64_t step = 1;
  for (auto run = runs.rbegin(); run != runs.rend(); ++run) {
    if (!run->is_broadcast) {
      visit(run->size, inner, step);
      step *= run->size;
    }
    inner *= run->size;
  }
}

/// The numbers of elements at which some input's run starts or ends, in rising order.
std::vector<int64_t> run_boundaries(const ir::Expression& expression) {
  std::set<int64_t> boundaries{1, expression.spec.shape.size()};
  for (const Runs& runs : expression.inputs) {
    for_each_own_run(runs, [&](int64_t size, int64_t inner, int64_t /*step*/) {
      boundaries.insert({inner, inner * size});
    });
  }
  return {boundaries.begin(), boundaries.end()};
}

void write_cast_to_integer(Function& f, DType dtype) {
  f.kind = "cast";
  f.description = fmt::format("to {}", to_string(dtype));
  f.input(0, "x");
  f.output(0, "y");
  const std::string i = sum_of({{f.loop("i", f.output_shape().size())}});
  const float highest = dtype == DType::uint8 ? UINT8_MAX : dtype == DType::int32 ? 0x1p31F : 0x1p63F;
  f.line("y[{0}] = to_integer(x[{0}], {1}, {2});", i, literal(dtype == DType::uint8 ? 0 : -highest), literal(highest));
}

}  // namespace

ExpressionWriter::ExpressionWriter(Function& f, const FusedExpression& fused) : f_(f), fused_(fused) {
  size_t operand = fused.host ? fused.host->input_count : 0;
  int parameters = 0;
  for (size_t i = 0; i < fused.expression.inputs.size(); ++i) {
    const bool is_product = fused.host && i == fused.host->place;
    const Tensor constant = is_product ? Tensor() : f.constant(operand);
    is_number_.push_back(constant.defined() && constant.size() == 1 && fits_floats(constant));
    if (is_product) {
      inputs_.emplace_back();
      continue;
    }
    const std::string number = is_number_.back() ? literal(constant.item()) : "";
    inputs_.push_back(number.empty()            ? f.input(operand, fmt::format("x{}", parameters++))
                      : number.starts_with('-') ? "(" + number + ")"
                                                : number);
    ++operand;
  }
}

std::string ExpressionWriter::write(const std::function<std::string(const Runs&)>& index_of,
                                    const std::string& product) const {
  const ir::Expression& expression = fused_.expression;
  std::vector<std::string> values;
  for (size_t i = 0; i < inputs_.size(); ++i) {
    if (inputs_[i].empty()) {
      values.push_back(product);
    } else {
      values.push_back(is_number_[i] ? inputs_[i] : fmt::format("{}[{}]", inputs_[i], index_of(expression.inputs[i])));
    }
  }
  for (const ir::Expression::Instruction& instruction : expression.instructions) {
    std::vector<std::string> operands;
    for (const size_t operand : instruction.operands) operands.push_back(values[operand]);
    values.push_back(fmt::format("t{}", values.size() - inputs_.size()));
    f_.line("const float {} = {};", values.back(), std::visit(InstructionText{operands}, instruction.function));
  }
  return values[expression.result];
}

void write_expression(Function& f, const FusedExpression& fused) {
  f.kind = "elementwise";
  f.description = fused.expression.name;
  const ExpressionWriter writer(f, fused);
  f.output(0, "y");
  // One loop from each boundary to the next. Inputs that saw the result in different shapes may leave no such nesting.
  std::vector<int64_t> boundaries = run_boundaries(fused.expression);
  const bool is_nested = std::ranges::adjacent_find(boundaries, [](int64_t inner, int64_t outer) {
                           return outer % inner != 0;
                         }) == boundaries.end();
  if (!is_nested) boundaries = {1, boundaries.back()};
  std::vector<Term> loops;
  for (size_t i = boundaries.size() - 1; i > 0; --i) {
    loops.push_back({f.loop(fmt::format("i{}", loops.size()), boundaries[i] / boundaries[i - 1]), boundaries[i - 1]});
  }
  const std::string result = writer.write([&](const Runs& runs) {
    std::vector<Term> terms;
    for_each_own_run(runs, [&](int64_t size, int64_t inner, int64_t step) {
      if (!is_nested) terms.push_back({fmt::format("i0 / {} % {}", inner, size), step});
      for (auto loop = loops.rbegin(); is_nested && loop != loops.rend(); ++loop) {
        if (loop->step >= inner && loop->step < inner * size)
          terms.insert(terms.begin(), {loop->variable, loop->step / inner * step});
      }
    });
    return sum_of(terms);
  });
  f.line("y[{}] = {};", sum_of(loops), result);
}

void write_elementwise(Function& f) {
  const ir::Node& node = f.node();
  const DType dtype = f.dtype_of(node.outputs[0]);
  const bool gives_integers = !is_floating(dtype) && dtype != DType::boolean;
  if (node.kind.is<ir::Cast>() && gives_integers && is_floating(f.dtype_of(node.inputs[0]))) {
    write_cast_to_integer(f, dtype);
    return;
  }
  ir::Expression expression;
  expression.spec = {f.output_shape(), dtype};
  expression.name = node.kernel->name();
  std::vector<size_t> operands;
  for (const ir::Ref& input : node.inputs) {
    operands.push_back(operands.size());
    expression.inputs.push_back(ir::Expression::runs_of(input.shape, f.output_shape()));
  }
  const auto add = [&](const auto& function) {
    expression.instructions.push_back({function, operands});
    expression.result = expression.inputs.size() + expression.instructions.size() - 1;
    operands = {expression.result};
  };
  if (const auto* unary = node.kind.as<ir::UnaryFunction>()) add(*unary);
  if (const auto* binary = node.kind.as<ir::BinaryFunction>()) add(*binary);
  if (node.kind.is<ir::Select>()) add(ir::Select{});
  if (dtype == DType::boolean) add(ir::Cast{});
  write_expression(f, FusedExpression(expression));
}

}  // namespace tarn::c99
