#include "framework/models/tf_operators.hpp"

#include <map>

#include "layers/config/names.hpp"

namespace tarn {
namespace {

/// A TensorFlow function as a Keras 3 operator: its class, its tensor keywords in order, and its options renamed.
struct Translation {
  const char* class_name;
  std::vector<std::string> operands{};
  std::map<std::string, std::string> options{};
};

const std::map<std::string, Translation>& translations() {
  static const std::map<std::string, Translation> all = [] {
    std::map<std::string, Translation> table{
        {"bias_add", {"Add", {"bias"}}},
        {"getitem", {"GetItem", {"slice_spec"}}},
        {"matmul", {"Matmul", {"b"}}},
        {"cast", {"Cast", {}, {{"dtype", "dtype"}}}},
        {"clip_by_value", {"Clip", {}, {{"clip_value_min", "x_min"}, {"clip_value_max", "x_max"}}}},
        {"reshape", {"Reshape", {}, {{"shape", "newshape"}}}},
        {"transpose", {"Transpose", {}, {{"perm", "axes"}}}},
        {"leaky_relu", {"LeakyRelu", {}, {{"alpha", "negative_slope"}}}},
        {"gelu", {"Gelu", {}, {{"approximate", "approximate"}}}}};
    using Names = std::initializer_list<std::pair<const char*, const char*>>;
    for (const auto& [name, op] : Names{{"add", "Add"},
                                        {"subtract", "Subtract"},
                                        {"multiply", "Multiply"},
                                        {"truediv", "TrueDivide"},
                                        {"divide", "TrueDivide"},
                                        {"floordiv", "FloorDivide"},
                                        {"floormod", "Mod"},
                                        {"pow", "Power"},
                                        {"maximum", "Maximum"},
                                        {"minimum", "Minimum"},
                                        {"greater", "Greater"},
                                        {"less", "Less"}}) {
      table.insert({name, {op, {"y"}}});
    }
    for (const auto& [name, op] : Names{{"abs", "Absolute"},
                                        {"negative", "Negative"},
                                        {"exp", "Exp"},
                                        {"log", "Log"},
                                        {"sqrt", "Sqrt"},
                                        {"square", "Square"},
                                        {"tanh", "Tanh"},
                                        {"sin", "Sin"},
                                        {"cos", "Cos"},
                                        {"relu", "Relu"},
                                        {"relu6", "Relu6"},
                                        {"sigmoid", "Sigmoid"},
                                        {"silu", "Silu"},
                                        {"softplus", "Softplus"},
                                        {"stop_gradient", "StopGradient"}}) {
      table.insert({name, {op}});
    }
    for (const auto& [name, op] : Names{{"reduce_sum", "Sum"},
                                        {"reduce_mean", "Mean"},
                                        {"reduce_max", "Max"},
                                        {"reduce_min", "Min"},
                                        {"reduce_prod", "Prod"},
                                        {"concat", "Concatenate"},
                                        {"stack", "Stack"},
                                        {"expand_dims", "ExpandDims"},
                                        {"squeeze", "Squeeze"},
                                        {"softmax", "Softmax"}}) {
      table.insert({name, {op, {}, {{"axis", "axis"}, {"keepdims", "keepdims"}}}});
    }
    return table;
  }();
  return all;
}

Config as_index(const Config& spec) {
  if (spec.contains("start")) return Config::object({{"class_name", "__slice__"}, {"config", spec}});
  if (spec["class_name"] == "__ellipsis__") {
    return Config::object({{"class_name", "__ellipsis__"}, {"config", Config::object()}});
  }
  if (!spec.is_list()) return spec;
  Config::Items parts;
  for (const Config& part : spec.items()) parts.push_back(as_index(part));
  return Config::list(parts);
}

/// The last part of a function's name. It is empty in other namespaces, where "image.transpose" is another function.
std::string core_function(std::string function) {
  constexpr std::string_view old_api = "compat.v1.";
  if (function.starts_with(old_api)) function.erase(0, old_api.size());
  for (const std::string_view space : {"math.", "nn.", "linalg.", "dtypes.", "__operators__."}) {
    if (function.starts_with(space)) return function.substr(space.size());
  }
  return function.find('.') == std::string::npos ? function : "";
}

}  // namespace

Config as_operator(const Config& layer) {
  const std::string function = layer["config"]["function"].as_string();
  const auto found = translations().find(core_function(function));
  const Config& nodes = layer["inbound_nodes"];
  Config result = layer;
  result.set("class_name", fmt::format("{}({})", layer["class_name"].as_string(), function));
  if (found == translations().end() || !nodes.is_list() || nodes.items().size() != 1) return result;

  const Translation& translation = found->second;
  Config::Items operands = nodes.items()[0]["args"].items();
  Config keywords = nodes.items()[0]["kwargs"];
  Config options = Config::object({{"name", layer["config"]["name"]}});
  if (function.ends_with("gelu")) options.set("approximate", false);
  for (const std::string& key : translation.operands) {
    operands.push_back(as_index(keywords[key]));
    keywords.erase(key);
  }
  for (const auto& [key, value] : keywords.members()) {
    if (value.is_null() || key == "name" || (key == "data_format" && value == "NHWC")) continue;
    if (translation.options.contains(key)) {
      options.set(translation.options.at(key), value);
    } else if (value != false) {
      fail("layer '{}' (TFOpLambda): the argument {}={} of {} is not supported", options["name"].as_string(), key,
           shown(value), function);
    }
  }
  result.set("module", "keras.src.ops");
  result.set("class_name", translation.class_name);
  result.set("config", options);
  result.erase("registered_name");
  result.set("inbound_nodes", Config::list({Config::object({{"args", Config::list(operands)}})}));
  return result;
}

}  // namespace tarn
