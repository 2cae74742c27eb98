#pragma once

// What the built-in layers are made of. A layer names its keys in `describe`, checks them in `validate`, and is listed
// by its family's `add_..._layers` function.

#include <tarn/mask.hpp>
#include <tarn/ops.hpp>
#include <tarn/symbol.hpp>

#include <typeinfo>

#include "autograd/ops/common.hpp"
#include "layers/base/layer_state.hpp"
#include "layers/config/names.hpp"

namespace tarn {

/// The two ways to make a layer of one class. Only built-in classes have the second.
struct LayerEntry {
  std::function<Layer(const Config&)> from_config;
  std::function<Layer(const void*)> from_options{};
  const std::type_info* options_type = nullptr;
};
using LayerTable = std::map<std::string, LayerEntry>;

/// What the registry tells a built-in layer about its class.
struct LayerClass {
  std::string name;
  int spatial_rank = 0;  ///< The 2 of Conv2D; 0 for a class that has no rank.
};

/// The part of a built-in layer that does not depend on the type of its options.
class BuiltinBase : public LayerImpl {
 public:
  std::string class_name() const override { return class_.name; }
  Config get_config() const override { return written().config(); }
  Origin origin() const override;
  /// Hands the one input to `forward`. Layers with several inputs or outputs override it.
  Tensors call(const Tensors& inputs, const CallOptions& options) const override;
  /// Changes the options that Keras needs in another form than `get_config` gives.
  virtual void rewrite_for_keras(Config& /*config*/) const {}
  /// Whether `call` checks and uses the keywords of its call.
  virtual bool reads_keywords() const { return false; }
  /// Whether a sample's result, or the layer's state, depends on which samples share its call.
  virtual bool mixes_samples(bool /*training*/) const { return false; }

 protected:
  /// The options as config keys.
  virtual Fields written() const = 0;
  /// Checks the options, and derives from them what `forward` needs.
  virtual void validate() {}
  virtual Tensor forward(const Tensor& x, const CallOptions& options) const;

  /// Adds an inner layer under the key that Keras gives an entry of a list: "cells/lstm_cell", "cells/lstm_cell_1", ...
  void add_listed_layer(const std::string& list, const Layer& layer);

  int spatial_rank() const { return class_.spatial_rank; }
  /// Checks for a batch axis, this class's spatial axes and channels.
  void expect_spatial(const Shape& input) const;
  /// The size of an axis that weights depend on, which must be known.
  static int64_t known_size(const Shape& input, int64_t axis);
  static void expect_positive(std::string_view key, int64_t value);
  static void expect_within(std::string_view key, double value, double low, double high);

  LayerClass class_;
};

/// A built-in layer with its options struct, which comes from a constructor or from a config.
template <class OptionsType>
class Builtin : public BuiltinBase {
 public:
  using Options = OptionsType;

  void initialize(const LayerClass& layer_class, const Options& options) {
    class_ = layer_class;
    options_ = options;
    state().name = std::exchange(options_.name, {});
    if constexpr (requires { options.activity_regularizer; }) {
      state().activity_regularizer = options.activity_regularizer;
    }
    adopt_activation();
    validate();
  }

  void initialize(const LayerClass& layer_class, const Config& config) {
    class_ = layer_class;
    Fields fields(config);
    describe(fields, options_);
    fields.finish();
    adopt_activation();
    validate();
  }

 protected:
  /// Names each config key once, for both reading and writing.
  virtual void describe(Fields& /*fields*/, Options& /*options*/) const {}

  Fields written() const final {
    Fields fields;
    Options copy = options_;
    describe(fields, copy);
    return fields;
  }

  Options options_;

 private:
  void adopt_activation() {
    if constexpr (requires { options_.activation; }) {
      if (const Layer* layer = options_.activation.layer()) add_layer("activation", *layer);
    }
  }
};

/// A layer that leaves each position where it is, and so its mask too.
template <class Options, template <class> class Base = Builtin>
class PassesMask : public Base<Options> {
  MaskUse mask_use() const override { return MaskUse::passed; }
};

/// For the functions that make wrappers.
template <class Options>
Layer make_with_options(const char* class_name, const Options& options) {
  return detail::make_builtin(class_name, &options, typeid(Options));
}

/// Lists a class. Where one Impl serves several classes, `mode` holds its constructor's arguments.
template <class Impl, class... Mode>
void add_class(LayerTable& table, const LayerClass& layer_class, const Mode&... mode) {
  using Options = typename Impl::Options;
  const auto make = [layer_class, mode...](const auto& source) {
    auto impl = std::make_shared<Impl>(mode...);
    impl->initialize(layer_class, source);
    return Layer(impl);
  };
  const auto from_options = [make, class_name = layer_class.name](const void* erased) {
    const Options& options = *static_cast<const Options*>(erased);
    const auto context = [&] {
      return options.name.empty() ? class_name : fmt::format("layer '{}' ({})", options.name, class_name);
    };
    return in_context(context, [&] { return make(options); });
  };
  table[layer_class.name] = {make, from_options, &typeid(Options)};
}

/// Lists a class that has no spatial rank.
template <class Impl, class... Mode>
void add_builtin(LayerTable& table, const std::string& class_name, const Mode&... mode) {
  add_class<Impl>(table, {class_name}, mode...);
}

/// Lists a class for each spatial rank, which takes the place of the braces in a pattern such as "Conv{}D".
template <class Impl, class... Mode>
void add_ranks(LayerTable& table, fmt::format_string<const int&> pattern, std::initializer_list<int> ranks,
               const Mode&... mode) {
  for (const int rank : ranks) add_class<Impl>(table, {fmt::format(pattern, rank), rank}, mode...);
}

/// The initializer, regularizer and constraint keys of the weight called `name`.
void describe_weight(Fields& fields, const std::string& name, Initializer& initializer, Regularizer& regularizer,
                     Constraint& constraint);

/// "padding", marked as tarn's own when it lists numbers, which Keras's layers cannot.
void describe_padding(Fields& fields, Padding& padding);

/// "data_format", for the layers whose 1D form has none in Keras.
void describe_format(Fields& fields, DataFormat& format, int rank);

void add_activation_layers(LayerTable& table);
void add_attention_layers(LayerTable& table);
void add_augmentation_layers(LayerTable& table);
void add_batch_normalization_layers(LayerTable& table);
void add_bidirectional_layer(LayerTable& table);
void add_cell_layers(LayerTable& table);
void add_color_layers(LayerTable& table);
void add_conv_layers(LayerTable& table);
void add_core_layers(LayerTable& table);
void add_depthwise_conv_layers(LayerTable& table);
void add_derived_pooling_layers(LayerTable& table);
void add_dot_layer(LayerTable& table);
void add_dropout_layers(LayerTable& table);
void add_einsum_dense_layer(LayerTable& table);
void add_encoding_layers(LayerTable& table);
void add_image_filter_layers(LayerTable& table);
void add_length_normalization_layers(LayerTable& table);
void add_merging_layers(LayerTable& table);
void add_onnx_operator_layer(LayerTable& table);
void add_pooling_layers(LayerTable& table);
void add_recurrent_layers(LayerTable& table);
void add_regularization_layers(LayerTable& table);
void add_reshaping_layers(LayerTable& table);
void add_resizing_layers(LayerTable& table);
void add_sample_normalization_layers(LayerTable& table);
void add_scaling_layers(LayerTable& table);
void add_score_attention_layers(LayerTable& table);
void add_sequence_layers(LayerTable& table);
void add_spectrogram_layers(LayerTable& table);
void add_stacked_cells_layer(LayerTable& table);
void add_transposed_conv_layers(LayerTable& table);
void add_wrapper_layers(LayerTable& table);

}  // namespace tarn
