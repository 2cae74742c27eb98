#include "layers/keras_ops/operation.hpp"

#include <tarn/activation.hpp>

#include <cmath>
#include <numbers>

#include "layers/activations/softmax.hpp"
#include "layers/base/builtin.hpp"
#include "layers/config/arrays.hpp"

namespace tarn {
namespace {

/// One call's arguments, resolved against its inputs.
class Operands {
 public:
  Operands(const Tensors& inputs, const Config& arguments, DType dtype)
      : inputs_(inputs), arguments_(arguments), dtype_(dtype) {}

  /// By position, or else by keyword.
  const Config& value(size_t position, std::string_view keyword) const {
    const Config& given = arguments_["args"];
    if (given.is_list() && position < given.items().size()) {
      positions_read_ = std::max(positions_read_, position + 1);
      return given.items()[position];
    }
    if (!arguments_.contains(keyword)) fail("the argument '{}' is missing", keyword);
    keywords_read_.emplace_back(keyword);
    return arguments_[keyword];
  }

  void require_all_read() const {
    for (const auto& [key, given] : arguments_.members()) {
      if (key == "args" && given.items().size() > positions_read_) {
        fail("the operator takes {} arguments, got {}", positions_read_, given.items().size());
      }
      const bool is_read = std::find(keywords_read_.begin(), keywords_read_.end(), key) != keywords_read_.end();
      if (!is_read && key != "args" && key != "training") fail("the call keyword '{}' is not supported", key);
    }
  }

  Operand operand(const Config& value) const {
    if (value.is_number()) return value.is_integer() ? Operand(value.as_integer()) : Operand(value.as_number());
    return tensor(value);
  }

  Tensor tensor(const Config& value) const {
    if (is_input_reference(value)) return inputs_.at(value["input"].as_integer());
    Numbers numbers;
    from_config(value, numbers);
    return Tensor(array_shape(value), numbers.values, Device::host()).to(dtype_).to(inputs_[0].device());
  }

  Tensor x() const { return tensor(value(0, "x")); }

  Tensors list() const {
    Tensors tensors;
    for (const Config& item : value(0, "xs").items()) tensors.push_back(tensor(item));
    return tensors;
  }

  DType float_type() const { return dtype_; }

 private:
  const Tensors& inputs_;
  const Config& arguments_;
  DType dtype_;
  mutable size_t positions_read_ = 0;
  mutable std::vector<std::string> keywords_read_;
};

using OperationFunction = std::function<Tensor(const Operands&)>;

struct OperationEntry {
  const char* module;
  std::function<OperationFunction(Fields&)> bind;  ///< Reads the operator's own options.
};

template <class T>
T option(Fields& fields, std::string_view key, T value) {
  fields(key, value);
  return value;
}

template <class T>
T required(Fields& fields, std::string_view key) {
  T value{};
  fields.required(key, value);
  return value;
}

OperationEntry plain(const char* module, const OperationFunction& function) {
  return {module, [function](Fields& /*fields*/) { return function; }};
}

OperationEntry binary(Tensor (*op)(const Operand&, const Operand&)) {
  return plain("numpy",
               [op](const Operands& in) { return op(in.operand(in.value(0, "x1")), in.operand(in.value(1, "x2"))); });
}

OperationEntry unary(Tensor (*op)(const Tensor&)) {
  return plain("numpy", [op](const Operands& in) { return op(in.x()); });
}

OperationEntry activation(const char* name) {
  return plain("nn", [function = ActivationFunction(name)](const Operands& in) { return function(in.x()); });
}

/// An operator of one tensor, from a function that reads its options and gives the map.
template <class Bind>
OperationEntry configured(const char* module, Bind bind) {
  return {module, [bind](Fields& fields) -> OperationFunction {
            return [map = bind(fields)](const Operands& in) { return map(in.x()); };
          }};
}

OperationEntry reduction(Tensor (*op)(const Tensor&, const Axes&, bool)) {
  return configured("numpy", [op](Fields& fields) {
    const auto axis = option<std::optional<std::vector<int64_t>>>(fields, "axis", {});
    fields.unsupported("initial", nullptr);
    fields.unsupported("dtype", nullptr);
    return [=, keepdims = option(fields, "keepdims", false)](const Tensor& x) {
      return op(x, axis ? Axes(*axis) : Axes(), keepdims);
    };
  });
}

OperationEntry joining(Tensor (*op)(const Tensors&, int64_t)) {
  return {"numpy", [op](Fields& fields) -> OperationFunction {
            if (fields.config().contains("axis") && fields.config()["axis"].is_null())
              fail("axis=null is not supported");
            return [op, axis = option<int64_t>(fields, "axis", 0)](const Operands& in) { return op(in.list(), axis); };
          }};
}

/// NumPy's basic indexing: integers, slices, None and one ellipsis.
Tensor get_item(const Operands& in) {
  const Config& key = in.value(1, "key");
  const Config::Items parts = key.is_list() ? key.items() : Config::Items{key};
  const auto is_kind = [](const Config& part, const char* kind) { return part["class_name"] == kind; };
  const int64_t consumed = std::count_if(
      parts.begin(), parts.end(), [&](const Config& part) { return part.is_integer() || is_kind(part, "__slice__"); });
  Tensor x = in.x();
  const int64_t skipped = x.rank() - consumed;
  int64_t axis = 0;
  for (const Config& part : parts) {
    if (is_kind(part, "__ellipsis__")) {
      axis += skipped;
    } else if (part.is_null()) {
      x = ops::expand_dims(x, axis++);
    } else if (part.is_integer()) {
      const int64_t index = part.as_integer();
      if (index < 0 && x.shape()[axis] != unknown) {
        x = ops::take(x, Tensor({}, std::vector{index + x.shape()[axis]}, x.device()), axis);
      } else {
        x = ops::take(x, Tensor({}, std::vector{index}, x.device()), axis);
      }
    } else if (is_kind(part, "__slice__")) {
      Slice range;
      Fields bounds(part["config"]);
      bounds("start", range.start);
      bounds("stop", range.stop);
      bounds("step", range.step);
      bounds.finish_strictly();
      x = ops::slice_axis(x, axis++, range);
    } else {
      fail("indexing by {} is not supported; expected integers and slices", shown(part));
    }
  }
  return x;
}

OperationFunction bind_cast(Fields& fields) {
  return [dtype = required<DType>(fields, "dtype")](const Operands& in) {
    return in.x().to(is_floating(dtype) ? in.float_type() : dtype);
  };
}

auto bind_gelu(Fields& fields) {
  return [is_approximate = option(fields, "approximate", true)](const Tensor& x) {
    if (!is_approximate) return ActivationFunction("gelu")(x);
    return 0.5 * x * (1 + ops::tanh(std::numbers::sqrt2 * std::numbers::inv_sqrtpi * (x + 0.044715 * x * x * x)));
  };
}

auto bind_squeeze(Fields& fields) {
  return [axes = option<std::optional<std::vector<int64_t>>>(fields, "axis", {})](Tensor x) {
    const std::vector<bool> is_listed = (axes ? Axes(*axes) : Axes()).mask(x.shape());
    for (int axis = x.rank() - 1; axis >= 0; --axis) {
      if (is_listed[axis] && (axes || x.shape()[axis] == 1)) x = ops::squeeze(x, axis);
    }
    return x;
  };
}

/// A null axis means all axes, the batch among them.
auto bind_softmax(Fields& fields) {
  const bool is_over_all = fields.config().contains("axis") && fields.config()["axis"].is_null();
  return [is_over_all, axes = option<std::vector<int64_t>>(fields, "axis", {-1})](const Tensor& x) {
    return is_over_all ? joint_softmax(x, Axes()) : softmax_over(x, axes);
  };
}

const Catalog<OperationEntry>& operation_catalog() {
  using List = std::vector<int64_t>;
  // A function of x and one option.
  const auto with = [](const char* module, auto op, const char* key, auto usual) {
    return configured(module, [=](Fields& fields) {
      return [op, value = option(fields, key, usual)](const Tensor& x) { return op(x, value); };
    });
  };
  static const Catalog<OperationEntry> operations(
      "operation",
      {{"Add", binary(ops::add)},
       {"Subtract", binary(ops::subtract)},
       {"Multiply", binary(ops::multiply)},
       {"Divide", binary(ops::divide)},
       {"TrueDivide", binary(ops::divide)},
       {"FloorDivide", binary(ops::floor_divide)},
       {"Mod", binary(ops::mod)},
       {"Power", binary(ops::power)},
       {"Maximum", binary(ops::maximum)},
       {"Minimum", binary(ops::minimum)},
       {"Equal", binary(ops::equal)},
       {"NotEqual", binary(ops::not_equal)},
       {"Less", binary(ops::less)},
       {"LessEqual", binary(ops::less_equal)},
       {"Greater", binary(ops::greater)},
       {"GreaterEqual", binary(ops::greater_equal)},
       {"Abs", unary(ops::abs)},
       {"Absolute", unary(ops::abs)},
       {"Negative", unary(ops::negative)},
       {"Exp", unary(ops::exp)},
       {"Log", unary(ops::log)},
       {"Log1p", unary(ops::log1p)},
       {"Sqrt", unary(ops::sqrt)},
       {"Square", unary(ops::square)},
       {"Sin", unary(ops::sin)},
       {"Cos", unary(ops::cos)},
       {"Tanh", unary(ops::tanh)},
       {"Sign", unary(ops::sign)},
       {"Relu", activation("relu")},
       {"Relu6", activation("relu6")},
       {"Sigmoid", activation("sigmoid")},
       {"Silu", activation("silu")},
       {"Softplus", activation("softplus")},
       {"Selu", activation("selu")},
       {"HardSigmoid", activation("hard_sigmoid")},
       {"HardSilu", activation("hard_silu")},
       {"Gelu", configured("nn", bind_gelu)},
       {"LeakyRelu", with(
                         "nn", [](const Tensor& x, double slope) { return ops::where(ops::less(x, 0), slope * x, x); },
                         "negative_slope", 0.2)},
       {"Softmax", configured("nn", bind_softmax)},
       {"Sum", reduction(ops::sum)},
       {"Mean", reduction(ops::mean)},
       {"Prod", reduction(ops::prod)},
       {"Max", reduction(ops::max)},
       {"Min", reduction(ops::min)},
       {"Concatenate", joining(ops::concatenate)},
       {"Stack", joining(ops::stack)},
       {"Reshape", with("numpy", ops::reshape, "newshape", List())},
       {"Transpose", with("numpy", ops::transpose, "axes", List())},
       {"ExpandDims", with("numpy", ops::expand_dims, "axis", int64_t{0})},
       {"Squeeze", configured("numpy", bind_squeeze)},
       {"Clip", configured("numpy",
                           [](Fields& fields) {
                             return [low = option<double>(fields, "x_min", -INFINITY),
                                     high = option<double>(fields, "x_max", INFINITY)](const Tensor& x) {
                               return ops::clip(x, low, high);
                             };
                           })},
       {"Matmul", plain("numpy",
                        [](const Operands& in) {
                          return ops::matmul(in.tensor(in.value(0, "x1")), in.tensor(in.value(1, "x2")));
                        })},
       {"GetItem", plain("numpy", get_item)},
       {"Cast", {"core", bind_cast}},
       {"StopGradient", plain("core", [](const Operands& in) { return stop_gradient(in.x()); })}});
  return operations;
}

class Operation final : public LayerImpl {
 public:
  Operation(std::string class_name, Config options) : class_name_(std::move(class_name)), options_(std::move(options)) {
    if (options_["name"].is_string()) state().name = options_["name"].as_string();
    options_.erase("name");
    Fields fields(options_);
    function_ = operation_catalog().at(class_name_).bind(fields);
    fields.finish_strictly();
  }

  std::string class_name() const override { return class_name_; }
  Config get_config() const override { return options_; }
  Origin origin() const override {
    return {std::string("keras.src.ops.") + operation_catalog().at(class_name_).module, class_name_};
  }
  Tensors call(const Tensors& inputs, const CallOptions& options) const override {
    const Operands operands(inputs, options.arguments, dtype());
    Tensor result = function_(operands);
    operands.require_all_read();
    return {result};
  }

 private:
  std::string class_name_;
  Config options_;
  OperationFunction function_;
};

}  // namespace

bool describes_operation(const Config& description) {
  const Config& module = description["module"];
  const auto is_within = [&](const char* package) { return module.as_string().starts_with(package); };
  return module.is_string() &&
         (is_within("keras.src.ops") || is_within("keras.ops") || is_within("keras_core.src.ops"));
}

bool is_known_operation(const std::string& class_name) { return operation_catalog().find(class_name).has_value(); }
bool is_operation(const Layer& layer) { return dynamic_cast<const Operation*>(&layer.impl()) != nullptr; }

Config with_saved_arrays(const Layer& operation, const Config& arguments) {
  if (operation.class_name() == "GetItem") return arguments;  // Its list is a tuple of indices.
  const auto as_array = [&](const Config& numbers) {
    const Config array = Config::object({{"value", numbers}, {"dtype", to_config(operation.dtype())}});
    return Config::object({{"class_name", "__numpy__"}, {"config", array}});
  };
  Config::Items saved = arguments.items();
  for (Config& argument : saved) {
    if (is_list_of_numbers(argument)) {
      argument = as_array(argument);
    } else if (argument.is_list()) {
      argument = with_saved_arrays(operation, argument);
    }
  }
  return Config::list(std::move(saved));
}

Layer make_operation(const std::string& class_name, const Config& options) {
  return Layer(std::make_shared<Operation>(class_name, options));
}

Symbol detail::apply_operator(const char* class_name, const SymbolOperand& a, const SymbolOperand& b) {
  Symbols inputs;
  Config::Items arguments;
  for (const SymbolOperand* operand : {&a, &b}) {
    arguments.push_back(operand->symbol ? input_reference(inputs.size()) : operand->number);
    if (operand->symbol) inputs.push_back(*operand->symbol);
  }
  return make_operation(class_name).connect(inputs, Config::object({{"args", Config::list(arguments)}}))[0];
}

}  // namespace tarn
