#include <tarn/layers/merging.hpp>

#include "layers/base/builtin.hpp"

namespace tarn {
namespace {

class Merge final : public Builtin<NameOptions> {
  CallStyle call_style() const override { return CallStyle::list; }
  Tensors call(const Tensors& inputs, const CallOptions& /*options*/) const override {
    static const std::map<std::string, Tensor (*)(const Operand&, const Operand&)> steps{
        {"Add", ops::add},           {"Average", ops::add},     {"Subtract", ops::subtract},
        {"Multiply", ops::multiply}, {"Maximum", ops::maximum}, {"Minimum", ops::minimum}};
    if (class_name_ == "Subtract" && inputs.size() != 2) fail("it takes two inputs, got {}", inputs.size());
    int rank = 0;
    for (const Tensor& input : inputs) rank = std::max(rank, input.rank());
    Tensor total;
    for (Tensor input : inputs) {
      while (input.rank() < rank) input = ops::expand_dims(input, 1);
      total = total.defined() ? steps.at(class_name_)(total, input) : input;
    }
    return {class_name_ == "Average" ? total / inputs.size() : total};
  }
};

class ConcatenateImpl final : public Builtin<AxisOptions> {
  CallStyle call_style() const override { return CallStyle::list; }
  void describe(Fields& fields, Options& o) const override { fields("axis", o.axis); }
  Tensors call(const Tensors& inputs, const CallOptions& /*options*/) const override {
    return {ops::concatenate(inputs, options_.axis)};
  }
};

}  // namespace

void add_merging_layers(LayerTable& table) {
  for (const char* name : {"Add", "Average", "Maximum", "Minimum", "Multiply", "Subtract"})
    add_builtin<Merge>(table, name);
  add_builtin<ConcatenateImpl>(table, "Concatenate");
}

}  // namespace tarn
