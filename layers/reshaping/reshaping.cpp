#include <tarn/layers/reshaping.hpp>

#include "layers/builtin.hpp"

namespace tarn {
namespace {

class FlattenImpl final : public Builtin<FlattenOptions> {
  void describe(Fields& fields, Options& o) const override { fields("data_format", o.data_format); }

  Tensor forward(const Tensor& x, const CallOptions& /*options*/) const override {
    const bool moves_channels = options_.data_format.channels_first() && x.rank() > 2;
    return view_as(moves_channels ? ops::move_axis(x, 1, -1) : x, {x.shape()[0], x.shape().from(1).size()});
  }
};

}  // namespace

void add_reshaping_layers(LayerTable& table) { add_builtin<FlattenImpl>(table, "Flatten"); }

}  // namespace tarn
