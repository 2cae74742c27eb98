#include <tarn/layers/merging.hpp>

#include "layers/base/builtin.hpp"
#include "layers/base/masks.hpp"

namespace tarn {
namespace {

/// What an input's masked positions add to the result.
enum class MaskedInput { values, one, nothing };

/// How an elementwise merging layer combines its inputs, from left to right.
struct MergeRule {
  Tensor (*combine)(const Operand&, const Operand&);
  bool takes_two_inputs = false;
  bool divides_by_count = false;
  MaskedInput masked = MaskedInput::values;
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
    Tensor shown;  // Where any input so far is shown; none if one of them has no mask.
    for (Tensor input : inputs) {
      Tensor mask = mask_of(input);
      if (mask.defined()) expect_mask_of_rows(mask, input);
      while (input.rank() < rank) {
        input = ops::expand_dims(input, 1);
        if (mask.defined()) mask = ops::expand_dims(mask, 1);
      }
      if (rule_.masked == MaskedInput::one) input = where_shown(mask, input, 1);
      if (!total.defined()) {
        total = input;
        shown = mask;
        continue;
      }
      if (rule_.masked == MaskedInput::nothing) {
        input = where_shown(mask, input, total);
        total = where_shown(shown, total, input);
      }
      total = rule_.combine(total, input);
      shown = shown.defined() && mask.defined() ? shown || mask : Tensor();
    }
    if (rule_.masked == MaskedInput::one) total = where_shown(shown, total, 0);
    return {with_mask(rule_.divides_by_count ? total / inputs.size() : total, shown)};
  }

  MaskUse mask_use() const override { return MaskUse::own; }

  MergeRule rule_;
};

class ConcatenateImpl final : public Builtin<AxisOptions> {
  CallStyle call_style() const override { return CallStyle::list; }
  void describe(Fields& fields, Options& o) const override { fields("axis", o.axis); }
  Tensors call(const Tensors& inputs, const CallOptions& /*options*/) const override {
    const Tensor y = ops::concatenate(inputs, options_.axis);
    return {has_any_mask(inputs) ? with_mask(y, joint_mask(inputs)) : y};
  }

  MaskUse mask_use() const override { return MaskUse::own; }

  /// A position is shown if any of its features is.
  Tensor joint_mask(const Tensors& inputs) const {
    Tensors columns;
    for (const Tensor& input : inputs) {
      const Tensor mask = mask_of(input);
      if (mask.defined()) expect_mask_of_rows(mask, input);
      columns.push_back(mask.defined() ? ops::expand_dims(mask, -1)
                                       : ops::ones(input.shape().with(-1, 1), DType::boolean, input.device()));
    }
    return any_along(ops::concatenate(columns, options_.axis), -1);
  }
};

}  // namespace

void add_merging_layers(LayerTable& table) {
  add_builtin<ElementwiseMerge>(table, "Add", MergeRule{.combine = ops::add});
  add_builtin<ElementwiseMerge>(table, "Average", MergeRule{.combine = ops::add, .divides_by_count = true});
  add_builtin<ElementwiseMerge>(table, "Maximum", MergeRule{.combine = ops::maximum, .masked = MaskedInput::nothing});
  add_builtin<ElementwiseMerge>(table, "Minimum", MergeRule{.combine = ops::minimum, .masked = MaskedInput::nothing});
  add_builtin<ElementwiseMerge>(table, "Multiply", MergeRule{.combine = ops::multiply, .masked = MaskedInput::one});
  add_builtin<ElementwiseMerge>(table, "Subtract", MergeRule{.combine = ops::subtract, .takes_two_inputs = true});
  add_builtin<ConcatenateImpl>(table, "Concatenate");
}

}  // namespace tarn
