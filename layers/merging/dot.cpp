#include <tarn/layers/sequence.hpp>

#include "layers/base/builtin.hpp"
#include "layers/normalization/unit_length.hpp"

namespace tarn {
namespace {

class DotImpl final : public Builtin<DotOptions> {
  CallStyle call_style() const override { return CallStyle::list; }
  /// The result has no steps that a mask could be of.
  MaskUse mask_use() const override { return MaskUse::own; }

  void describe(Fields& fields, Options& o) const override {
    fields.required("axes", o.axes);
    fields("normalize", o.normalize);
  }

  void validate() override { axes_ = options_.axes.expanded(2, "axes"); }

  /// With the summed axis last.
  Tensor prepared(const Tensor& x, int64_t axis) const {
    if (x.shape().resolve_axis(axis) == 0) fail("axes must not name the batch axis");
    const Tensor moved = ops::move_axis(x.to(dtype()), axis, -1);
    return options_.normalize ? with_unit_length(moved, -1) : moved;
  }

  Tensors call(const Tensors& inputs, const CallOptions& /*options*/) const override {
    if (inputs.size() != 2) fail("expected two inputs, got {}", inputs.size());
    const Tensor a = prepared(inputs[0], axes_[0]);
    const Tensor b = prepared(inputs[1], axes_[1]);
    const auto kept = [](const Tensor& x) { return x.shape().slice(1, x.rank() - 1); };
    const auto rows = [&](const Tensor& x) { return view_as(x, {x.shape()[0], kept(x).size(), x.shape()[-1]}); };
    const Tensor products = ops::matmul(rows(a), rows(b), {.transpose_b = true});
    const Shape sample = join(kept(a), kept(b));
    return {view_as(products, join({products.shape()[0]}, sample.rank() > 0 ? sample : Shape{1}))};
  }

  std::vector<int64_t> axes_;
};

}  // namespace

void add_dot_layer(LayerTable& table) { add_builtin<DotImpl>(table, "Dot"); }

}  // namespace tarn
