#include <tarn/layers/merging.hpp>

#include "layers/base/builtin.hpp"

namespace tarn {
namespace {

/// How an elementwise merging layer combines its inputs, from left to right.
struct MergeRule {
  Tensor (*combine)(const Operand&, const Operand&);
  bool takes_two_inputs = false;
  bool divides_by_count = false;
};

class ElementwiseMerge final : public Builtin<NameOptions> {
 public:
  explicit ElementwiseMerge(MergeRule rule) : rule_(rule) {}

 private:
  CallStyle call_style() const override { return CallStyle::list; }
  Tensors call(const Tensors& inputs, const CallOptions& /*options*/) const override {
    if (rule_.takes_two_inputs && inputs.size() != 2) fail("expected two inputs, got {}", inputs.size());
    int rank = 0;
    for (const Tensor& input : inputs) rank = std::max(rank, input.rank());
    Tensor total;
    for (Tensor input : inputs) {
      while (input.rank() < rank) input = ops::expand_dims(input, 1);
      total = total.defined() ? rule_.combine(total, input) : input;
    }
    return {rule_.divides_by_count ? total / inputs.size() : total};
  }

  MergeRule rule_;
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
  add_builtin<ElementwiseMerge>(table, "Add", MergeRule{.combine = ops::add});
  add_builtin<ElementwiseMerge>(table, "Average", MergeRule{.combine = ops::add, .divides_by_count = true});
  add_builtin<ElementwiseMerge>(table, "Maximum", MergeRule{.combine = ops::maximum});
  add_builtin<ElementwiseMerge>(table, "Minimum", MergeRule{.combine = ops::minimum});
  add_builtin<ElementwiseMerge>(table, "Multiply", MergeRule{.combine = ops::multiply});
  add_builtin<ElementwiseMerge>(table, "Subtract", MergeRule{.combine = ops::subtract, .takes_two_inputs = true});
  add_builtin<ConcatenateImpl>(table, "Concatenate");
}

}  // namespace tarn
