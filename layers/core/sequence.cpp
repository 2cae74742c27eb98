#include <tarn/layers/sequence.hpp>

#include "layers/base/builtin.hpp"
#include "layers/base/masks.hpp"

namespace tarn {
namespace {

class MaskingImpl final : public Builtin<MaskingOptions> {
  void describe(Fields& fields, Options& o) const override { fields("mask_value", o.mask_value); }
  MaskUse mask_use() const override { return MaskUse::own; }

  Tensor forward(const Tensor& x, const CallOptions& /*options*/) const override {
    if (x.rank() < 2) fail("the input has shape {}; expected a batch axis and features", x.shape());
    const Tensor mask = any_along(ops::not_equal(x, options_.mask_value), -1);
    return with_mask(where_shown(mask, x, 0), mask);
  }
};

class RepeatVectorImpl final : public Builtin<RepeatVectorOptions> {
  void describe(Fields& fields, Options& o) const override { fields.required("n", o.n); }
  void validate() override { expect_positive("n", options_.n); }

  Tensor forward(const Tensor& x, const CallOptions& /*options*/) const override {
    if (x.rank() != 2) fail("the input has shape {}; expected (batch, features)", x.shape());
    return ops::broadcast_to(ops::expand_dims(x, 1), {x.shape()[0], options_.n, x.shape()[1]});
  }
};

}  // namespace

void add_sequence_layers(LayerTable& table) {
  add_builtin<MaskingImpl>(table, "Masking");
  add_builtin<RepeatVectorImpl>(table, "RepeatVector");
}

}  // namespace tarn
