#include <tarn/layers/core.hpp>

#include "autograd/ops/indices.hpp"
#include "layers/base/builtin.hpp"
#include "layers/core/input_layer.hpp"

namespace tarn {
namespace {

class InputImpl final : public PassesMask<InputLayerOptions> {
 public:
  TensorSpec spec() const { return {options_.batch_shape, is_floating(options_.dtype) ? dtype() : options_.dtype}; }

 private:
  /// Keras's constructor refuses this key.
  void rewrite_for_keras(Config& config) const override { config.erase("trainable"); }

  void describe(Fields& fields, Options& o) const override {
    std::string type(to_string(spec().dtype));
    fields.renamed("batch_input_shape", "batch_shape");
    fields.renamed("input_shape", "shape");
    fields.ignore({"name", "trainable"});
    for (const char* key : {"sparse", "ragged", "optional"}) fields.unsupported(key, false);
    if (fields.config()["dtype"].is_object()) {
      fields.ignore({"dtype"});
    } else {
      fields("dtype", type);
    }
    o.dtype = type.ends_with("float16") ? DType::float32 : dtype_named(type);
    if (!fields.config().contains("shape")) {
      fields.required("batch_shape", o.batch_shape);
      return;
    }
    int64_t batch_size = unknown;
    fields.required("shape", o.batch_shape);
    fields("batch_size", batch_size);
    o.batch_shape = join({batch_size}, o.batch_shape);
  }

  void validate() override {
    const Shape& shape = options_.batch_shape;
    shape.size();  // Refuses negative and overflowing sizes.
    if (shape.rank() == 0) fail("the shape needs a batch axis");
    for (const int64_t size : shape) {
      if (size == 0) fail("shape {} has a size of 0; use None for a free size", shape);
    }
    if (is_floating(options_.dtype)) state().dtype = options_.dtype;
  }

  Tensor forward(const Tensor& x, const CallOptions& /*options*/) const override {
    // A declared batch size is only a hint, since the last batch is usually shorter.
    expect_shape("the data", x.shape(), options_.batch_shape.with(0, unknown));
    const DType type = spec().dtype;
    return type == DType::int32 || type == DType::int64 ? as_indices(x, type) : x.to(type);
  }
};

class DenseImpl final : public PassesMask<DenseOptions> {
  void describe(Fields& fields, Options& o) const override {
    fields.required("units", o.units);
    fields("activation", o.activation);
    fields("use_bias", o.use_bias);
    describe_weight(fields, "kernel", o.kernel_initializer, o.kernel_regularizer, o.kernel_constraint);
    describe_weight(fields, "bias", o.bias_initializer, o.bias_regularizer, o.bias_constraint);
    fields.ignore({"input_dim", "lora_alpha"});
    fields.unsupported("lora_rank", nullptr);
    fields.unsupported("quantization_config", nullptr);
  }

  void validate() override { expect_positive("units", options_.units); }

  void build(const Specs& inputs) override {
    const Options& o = options_;
    if (inputs[0].shape.rank() < 2) fail("the input has shape {}; expected a batch axis and features", inputs[0].shape);
    kernel_ = add_weight({"kernel",
                          {known_size(inputs[0].shape, -1), o.units},
                          o.kernel_initializer,
                          true,
                          o.kernel_regularizer,
                          o.kernel_constraint});
    if (o.use_bias) {
      bias_ = add_weight({"bias", {o.units}, o.bias_initializer, true, o.bias_regularizer, o.bias_constraint});
    }
  }

  Tensor forward(const Tensor& x, const CallOptions& /*options*/) const override {
    const Tensor product = ops::matmul(x, kernel_);
    return options_.activation(bias_.defined() ? product + bias_ : product);
  }

  Variable kernel_;
  Variable bias_;
};

class EmbeddingImpl final : public Builtin<EmbeddingOptions> {
  void describe(Fields& fields, Options& o) const override {
    fields.required("input_dim", o.input_dim);
    fields.required("output_dim", o.output_dim);
    describe_weight(fields, "embeddings", o.embeddings_initializer, o.embeddings_regularizer, o.embeddings_constraint);
    fields.ignore({"input_length", "lora_alpha", "sparse"});
    fields.rare("mask_zero", o.mask_zero, false);
    for (const char* key : {"weights", "lora_rank", "quantization_config"}) fields.unsupported(key, nullptr);
  }

  void validate() override {
    expect_positive("input_dim", options_.input_dim);
    expect_positive("output_dim", options_.output_dim);
  }

  void build(const Specs& /*inputs*/) override {
    const Options& o = options_;
    table_ = add_weight({"embeddings",
                         {o.input_dim, o.output_dim},
                         o.embeddings_initializer,
                         true,
                         o.embeddings_regularizer,
                         o.embeddings_constraint});
  }

  Tensor forward(const Tensor& x, const CallOptions& /*options*/) const override {
    const Tensor indices = as_indices(x);
    const Tensor y = ops::take(table_, indices);
    return options_.mask_zero ? with_mask(y, ops::not_equal(indices, 0)) : y;
  }

  MaskUse mask_use() const override { return options_.mask_zero ? MaskUse::own : MaskUse::dropped; }

  Variable table_;
};

class IdentityImpl final : public Builtin<NameOptions> {
  MaskUse mask_use() const override { return MaskUse::own; }
  Tensors call(const Tensors& inputs, const CallOptions& /*options*/) const override { return inputs; }
};

}  // namespace

TensorSpec input_spec(const Layer& input_layer) { return dynamic_cast<const InputImpl&>(input_layer.impl()).spec(); }

void add_core_layers(LayerTable& table) {
  add_builtin<InputImpl>(table, "InputLayer");
  add_builtin<DenseImpl>(table, "Dense");
  add_builtin<EmbeddingImpl>(table, "Embedding");
  add_builtin<IdentityImpl>(table, "Identity");
}

}  // namespace tarn
