#include "layers/keras_ops/operation.hpp"

#include "layers/base/layer_state.hpp"
#include "layers/config/arrays.hpp"
#include "layers/config/names.hpp"
#include "layers/keras_ops/operators.hpp"

namespace tarn {
namespace {

keras_ops::Table all_operators() {
  keras_ops::Table table;
  keras_ops::add_math_operators(table);
  keras_ops::add_network_operators(table);
  keras_ops::add_shape_operators(table);
  return table;
}

const Catalog<keras_ops::Entry>& operation_catalog() {
  static const Catalog<keras_ops::Entry> operations("operation", all_operators());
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
    Tensors results = function_(operands);
    operands.require_all_read();
    return results;
  }

 private:
  std::string class_name_;
  Config options_;
  keras_ops::Function function_;
};

}  // namespace

bool describes_operation(const Config& description) {
  const Config& module = description["module"];
  const auto is_within = [&](const char* package) { return module.as_string().starts_with(package); };
  return module.is_string() &&
         (is_within("keras.src.ops") || is_within("keras.ops") || is_within("keras_core.src.ops"));
}

bool is_known_operation(const std::string& class_name) { return operation_catalog().find(class_name).has_value(); }
bool has_dtype_option(const std::string& class_name) { return operation_catalog().at(class_name).has_dtype_option; }
bool is_operation(const Layer& layer) { return dynamic_cast<const Operation*>(&layer.impl()) != nullptr; }

Config with_saved_arrays(const Layer& operation, const Config& arguments) {
  if (operation.class_name() == "GetItem") return arguments;  // Its list is a tuple of indices.
  const bool takes_indices = operation.class_name() == "Take" || operation.class_name() == "TakeAlongAxis";
  const auto as_array = [&](const Config& numbers, DType dtype) {
    const Config array = Config::object({{"value", numbers}, {"dtype", to_config(dtype)}});
    return Config::object({{"class_name", "__numpy__"}, {"config", array}});
  };
  Config::Items saved = arguments.items();
  for (Config& argument : saved) {
    if (is_list_of_numbers(argument)) {
      const bool holds_indices = takes_indices && &argument != &saved.front();
      argument = as_array(argument, holds_indices ? DType::int32 : operation.dtype());
    } else if (argument.is_list()) {
      argument = with_saved_arrays(operation, argument);
    }
  }
  return Config::list(std::move(saved));
}

Layer make_operation(const std::string& class_name, const Config& options) {
  return Layer(std::make_shared<Operation>(class_name, options));
}

}  // namespace tarn
