#include <tarn/layers/preprocessing.hpp>

#include "layers/builtin.hpp"

namespace tarn {
namespace {

Tensor as_tensor(const Numbers& numbers, const Tensor& like) {
  const Shape shape = numbers.is_list ? Shape{std::ssize(numbers.values)} : Shape{};
  return Tensor(shape, numbers.values, "cpu").to(like.dtype()).to(like.device());
}

class RescalingImpl final : public Builtin<RescalingOptions> {
  void describe(Fields& fields, Options& o) const override {
    fields.required("scale", o.scale);
    fields("offset", o.offset);
  }

  void validate() override {
    if (options_.scale.values.empty() || options_.offset.values.empty()) fail("scale and offset each need a value");
  }

  Tensor forward(const Tensor& input, const CallOptions& /*options*/) const override {
    const Tensor x = input.to(dtype());
    const Tensor scaled = x * as_tensor(options_.scale, x);
    return options_.offset.values == std::vector{0.0} ? scaled : scaled + as_tensor(options_.offset, x);
  }
};

void append_numbers(const Config& config, std::vector<double>& values) {
  if (config.is_object()) return append_numbers(config["config"]["value"], values);  // A saved array.
  if (!config.is_list()) return values.push_back(config.as_number());
  for (const Config& item : config.items()) append_numbers(item, values);
}

}  // namespace

void from_config(const Config& config, Numbers& value) {
  value = {};
  append_numbers(config, value.values);
  value.is_list = (config.is_object() ? config["config"]["value"] : config).is_list();
}

Config to_config(const Numbers& value) {
  return value.is_list ? to_config(value.values) : value.values.empty() ? Config() : value.values[0];
}

void add_scaling_layers(LayerTable& table) { add_builtin<RescalingImpl>(table, "Rescaling"); }

}  // namespace tarn
