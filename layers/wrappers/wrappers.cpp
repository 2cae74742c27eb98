#include <tarn/layers/wrappers.hpp>
#include <tarn/tape.hpp>

#include "layers/activations/logits.hpp"
#include "layers/base/builtin.hpp"
#include "layers/base/masks.hpp"
#include "layers/base/registry.hpp"
#include "layers/normalization/unit_length.hpp"

namespace tarn {
namespace {

CallOptions without_keywords(CallOptions call) {
  call.arguments = {};
  return call;
}

struct WrapperOptions {
  InnerLayer layer;
  std::string name;
};

class TimeDistributedImpl final : public PassesMask<WrapperOptions> {
  void describe(Fields& fields, Options& o) const override { fields.required("layer", o.layer); }
  void validate() override { add_layer("layer", options_.layer.get()); }

  /// Whether all steps may go through the layer as one batch. Nothing says what a user's layer does with its samples.
  bool may_fold_steps(bool training) const {
    return std::ranges::none_of(layers_within(options_.layer.get()), [training](const Layer& part) {
      const LayerState& state = part.impl().state();
      const auto* builtin = dynamic_cast<const BuiltinBase*>(&part.impl());
      return state.is_users || state.activity_regularizer || (builtin != nullptr && builtin->mixes_samples(training));
    });
  }

  Tensor forward(const Tensor& x, const CallOptions& given) const override {
    if (x.rank() < 3) fail("the input has shape {}; expected (batch, steps, ...)", x.shape());
    const Layer& layer = options_.layer.get();
    const Shape steps = x.shape().slice(0, 2);
    Tensor mask = mask_of(x);
    if (mask.defined() && (mask.rank() < 2 || !compatible(mask.shape().slice(0, 2), steps))) {
      fail("the mask has shape {}; expected it to start with the input's batch and steps, {}", mask.shape(), steps);
    }
    // Only a mask of single positions means anything within a step.
    if (mask.defined() && (!is_mask_of_rows(mask, x) || layer.impl().mask_use() == MaskUse::dropped)) mask = {};
    CallOptions call = without_keywords(given);

    if (may_fold_steps(call.training)) {
      const auto folded = [&](const Tensor& t) {
        return t.defined() ? view_as(t, join({steps.size()}, t.shape().from(2))) : t;
      };
      if (call.sample_count == 0) call.sample_count = steps[0];
      const Tensor y = layer(with_mask(folded(x), folded(mask)), call);
      return unfolded(y, join(steps, y.shape().from(1)));
    }
    const auto step = [&](const Tensors& /*carry*/, const Tensors& slices) -> ops::Scanned {
      return {{}, {layer(with_mask(slices[0], mask.defined() ? slices[1] : Tensor()), call)}};
    };
    return ops::scan(step, {}, mask.defined() ? Tensors{x, mask} : Tensors{x}, {.axis = 1}).outputs[0];
  }

  /// A cross-entropy still finds the logits behind a softmax or sigmoid.
  static Tensor unfolded(const Tensor& y, const Shape& shape) {
    for (const LogitActivation kind : {LogitActivation::softmax, LogitActivation::sigmoid}) {
      if (const Tensor logits = logits_behind(kind, y); logits.defined())
        return activate_logits(kind, view_as(logits, shape));
    }
    return view_as(y, shape);
  }
};

struct SpectralOptions : SpectralNormalizationOptions {
  InnerLayer layer;
};

class SpectralNormalizationImpl final : public Builtin<SpectralOptions> {
  void describe(Fields& fields, Options& o) const override {
    fields.required("layer", o.layer);
    fields("power_iterations", o.power_iterations);
  }

  void validate() override {
    constexpr int64_t most_iterations = 1000;
    expect_within("power_iterations", static_cast<double>(options_.power_iterations), 1, most_iterations);
    add_layer("layer", options_.layer.get());
  }

  bool mixes_samples(bool training) const override { return training; }
  MaskUse mask_use() const override { return MaskUse::own; }

  void build(const Specs& inputs) override {
    const Layer& layer = options_.layer.get();
    layer.compute_output_specs(inputs);
    const std::vector<Weight>& weights = layer.impl().state().weights;
    const auto found = std::ranges::find_if(
        weights, [](const Weight& weight) { return weight.name == "kernel" || weight.name == "embeddings"; });
    if (found == weights.end()) fail("{} has neither a kernel nor embeddings", place_of(layer));
    kernel_ = found->variable;
    state().repeated_weights = {kernel_};
    constexpr double first_stddev = 0.02;
    vector_u_ =
        add_weight({"vector_u", {1, kernel_.shape()[-1]}, initializers::TruncatedNormal(0, first_stddev), false});
  }

  void normalize_kernel() const {
    const NoGradient no_gradient;
    const Tensor matrix = ops::reshape(kernel_, {-1, kernel_.shape()[-1]});
    Tensor u = vector_u_;
    Tensor image;  // v . matrix, for the unit vector v on the other side.
    for (int64_t i = 0; i < options_.power_iterations; ++i) {
      image = ops::matmul(with_unit_length(ops::matmul(u, matrix, {.transpose_b = true}), {}), matrix);
      u = with_unit_length(image, {});
    }
    const Tensor sigma = ops::sum(image * u);
    // A kernel of zeros has no direction to find.
    const Tensor has_size = ops::greater(sigma, 0);
    vector_u_.assign(ops::where(has_size, u, vector_u_));
    kernel_.assign(kernel_ / ops::where(has_size, sigma, 1));
  }

  Tensor forward(const Tensor& x, const CallOptions& call) const override {
    if (call.training && trainable()) normalize_kernel();
    return options_.layer.get()(x, without_keywords(call));
  }

  Variable kernel_;
  Variable vector_u_;
};

struct PipelineOptions {
  std::vector<InnerLayer> layers;
  std::string name;
};

class PipelineImpl final : public Builtin<PipelineOptions> {
  void describe(Fields& fields, Options& o) const override { fields.required("layers", o.layers); }
  MaskUse mask_use() const override { return MaskUse::own; }

  void validate() override {
    for (const InnerLayer& inner : options_.layers) add_listed_layer("layers", inner.get());
  }

  /// Keras's constructor refuses these keys.
  void rewrite_for_keras(Config& config) const override {
    config.erase("trainable");
    config.erase("dtype");
  }

  Tensors call(const Tensors& inputs, const CallOptions& call) const override {
    Tensors values = inputs;
    for (const InnerLayer& inner : options_.layers) values = inner.get().call(values, without_keywords(call));
    return values;
  }
};

}  // namespace

Layer TimeDistributed(const Layer& layer, const NameOptions& options) {
  return make_with_options("TimeDistributed", WrapperOptions{{layer}, options.name});
}

Layer SpectralNormalization(const Layer& layer, const SpectralNormalizationOptions& options) {
  return make_with_options("SpectralNormalization", SpectralOptions{options, {layer}});
}

Layer Pipeline(const Layers& layers, const NameOptions& options) {
  PipelineOptions pipeline{{}, options.name};
  for (const Layer& layer : layers) pipeline.layers.push_back({layer});
  return make_with_options("Pipeline", pipeline);
}

void add_wrapper_layers(LayerTable& table) {
  add_builtin<TimeDistributedImpl>(table, "TimeDistributed");
  add_builtin<SpectralNormalizationImpl>(table, "SpectralNormalization");
  add_builtin<PipelineImpl>(table, "Pipeline");
}

}  // namespace tarn
