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

}  // namespace

void add_scaling_layers(LayerTable& table) { add_builtin<RescalingImpl>(table, "Rescaling"); }

}  // namespace tarn
