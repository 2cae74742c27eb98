#pragma once

// What the built-in layers are made of. A layer names its keys in `describe`, checks them in `validate`, and is listed
// by its family's `add_..._layers` function.

#include <tarn/ops.hpp>
#include <tarn/symbol.hpp>

#include <typeinfo>

#include "autograd/ops/common.hpp"
#include "layers/base/layer_state.hpp"
#include "layers/config/names.hpp"

namespace tarn {

struct LayerEntry {
  std::function<Layer(const Config&)> from_config;
  std::function<Layer(const void*)> from_options{};
  const std::type_info* options_type = nullptr;
};
using LayerTable = std::map<std::string, LayerEntry>;

class BuiltinBase : public LayerImpl {
 public:
  std::string class_name() const override { return class_name_; }
  Config get_config() const override { return written().config(); }
  Origin origin() const override;
  /// Hands the one input to `forward`. Layers with several inputs or outputs override it.
  Tensors call(const Tensors& inputs, const CallOptions& options) const override;
  /// Changes the options that Keras needs in another form than `get_config` gives.
  virtual void rewrite_for_keras(Config& /*config*/) const {}

 protected:
  virtual Fields written() const = 0;
  virtual void validate() {}
  virtual Tensor forward(const Tensor& x, const CallOptions& options) const;

  /// The 2 of Conv2D.
  int spatial_rank() const;
  bool class_starts_with(std::string_view prefix) const { return class_name_.starts_with(prefix); }
  /// Checks for a batch axis, this class's spatial axes and channels.
  void expect_spatial(const Shape& input) const;
  /// The size of an axis that weights depend on, which must be known.
  static int64_t known_size(const Shape& input, int64_t axis);
  static void expect_positive(std::string_view key, int64_t value);
  static void expect_within(std::string_view key, double value, double low, double high);

  std::string class_name_;
};

template <class OptionsType>
class Builtin : public BuiltinBase {
 public:
  using Options = OptionsType;

  void initialize(const std::string& class_name, const Options& options) {
    class_name_ = class_name;
    options_ = options;
    state().name = std::exchange(options_.name, {});
    if constexpr (requires { options.activity_regularizer; })
      state().activity_regularizer = options.activity_regularizer;
    adopt_activation();
    validate();
  }

  void initialize(const std::string& class_name, const Config& config) {
    class_name_ = class_name;
    Fields fields(config);
    describe(fields, options_);
    fields.finish();
    adopt_activation();
    validate();
  }

 protected:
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

template <class Impl>
void add_builtin(LayerTable& table, const std::string& class_name) {
  using Options = typename Impl::Options;
  const auto make = [class_name](const auto& source) {
    auto impl = std::make_shared<Impl>();
    impl->initialize(class_name, source);
    return Layer(impl);
  };
  table[class_name] = {make,
                       [=](const void* erased) {
                         const Options& options = *static_cast<const Options*>(erased);
                         const auto place = [&] {
                           return options.name.empty() ? class_name
                                                       : fmt::format("layer '{}' ({})", options.name, class_name);
                         };
                         return at_place(place, [&] { return make(options); });
                       },
                       &typeid(Options)};
}

/// Adds prefix + "1D" + suffix, and so on up to `highest_rank`.
template <class Impl>
void add_ranks(LayerTable& table, std::string_view prefix, std::string_view suffix = "", int highest_rank = 3) {
  for (int rank = 1; rank <= highest_rank; ++rank)
    add_builtin<Impl>(table, fmt::format("{}{}D{}", prefix, rank, suffix));
}

/// The initializer, regularizer and constraint keys of the weight called `name`.
void describe_weight(Fields& fields, const std::string& name, Initializer& initializer, Regularizer& regularizer,
                     Constraint& constraint);

/// "padding", marked as tarn's own when it lists cells, which Keras's layers cannot.
void describe_padding(Fields& fields, Padding& padding);

/// "data_format", for the layers whose 1D form has none in Keras.
void describe_format(Fields& fields, DataFormat& format, int rank);

void add_activation_layers(LayerTable& table);
void add_attention_layers(LayerTable& table);
void add_augmentation_layers(LayerTable& table);
void add_batch_normalization_layers(LayerTable& table);
void add_conv_layers(LayerTable& table);
void add_core_layers(LayerTable& table);
void add_depthwise_conv_layers(LayerTable& table);
void add_derived_pooling_layers(LayerTable& table);
void add_dropout_layers(LayerTable& table);
void add_merging_layers(LayerTable& table);
void add_pooling_layers(LayerTable& table);
void add_reshaping_layers(LayerTable& table);
void add_resizing_layers(LayerTable& table);
void add_sample_normalization_layers(LayerTable& table);
void add_scaling_layers(LayerTable& table);
void add_transposed_conv_layers(LayerTable& table);

}  // namespace tarn
