#include "layers/base/registry.hpp"

#include "layers/base/builtin.hpp"
#include "layers/keras_ops/operation.hpp"

namespace tarn {
namespace {

LayerTable table_of(std::initializer_list<void (*)(LayerTable&)> families) {
  LayerTable table;
  for (const auto add : families) add(table);
  return table;
}

Catalog<LayerEntry>& layer_catalog() {
  static Catalog<LayerEntry> layers(
      "layer",
      table_of({add_activation_layers, add_attention_layers, add_augmentation_layers, add_batch_normalization_layers,
                add_conv_layers, add_core_layers, add_depthwise_conv_layers, add_derived_pooling_layers,
                add_dropout_layers, add_merging_layers, add_pooling_layers, add_reshaping_layers, add_resizing_layers,
                add_sample_normalization_layers, add_scaling_layers, add_transposed_conv_layers}),
      table_of({add_bidirectional_layer, add_cell_layers, add_color_layers, add_dot_layer, add_einsum_dense_layer,
                add_encoding_layers, add_image_filter_layers, add_length_normalization_layers, add_recurrent_layers,
                add_regularization_layers, add_score_attention_layers, add_sequence_layers, add_spectrogram_layers,
                add_onnx_operator_layer, add_stacked_cells_layer, add_wrapper_layers}));
  return layers;
}

thread_local const InnerLayerForm* innermost_form = nullptr;

/// Keras exports Conv2D as Convolution2D too, and MaxPooling2D as MaxPool2D.
std::string without_aliases(std::string name) {
  for (const auto& [alias, usual] : {std::pair("Convolution", "Conv"),
                                     {"GroupedQuery", "GroupQuery"},
                                     {"AvgPool", "AveragePool"},
                                     {"Pool1", "Pooling1"},
                                     {"Pool2", "Pooling2"},
                                     {"Pool3", "Pooling3"}}) {
    const size_t place = name.find(alias);
    if (place != std::string::npos) name.replace(place, std::string_view(alias).size(), usual);
  }
  return name;
}

/// How to make the layer or operator that a config describes, if tarn or the user has registered it.
std::optional<LayerEntry> entry_for(const Config& description) {
  const std::string class_name = class_name_in(description);
  // A user's class may share a built-in's name, and must not be taken for it.
  if (describes_users_object(description)) return layer_catalog().find_users(NamedConfig(description).users_name());
  // An operator may have the class name of a layer, as Add has.
  if (describes_operation(description)) {
    return is_known_operation(class_name) ? std::optional(LayerEntry{std::bind_front(make_operation, class_name)})
                                          : std::nullopt;
  }
  if (description[builtin_key] == true) return layer_catalog().find_builtin(class_name);
  for (const std::string& name : {class_name, without_package(class_name), without_aliases(class_name)}) {
    if (std::optional<LayerEntry> entry = layer_catalog().find(name)) return entry;
  }
  return std::nullopt;
}

/// From a name or a policy object. Layers compute in float32 unless they ask for float64.
std::optional<DType> policy_dtype(const Config& policy) {
  const Config& name = policy.is_object() ? policy["config"]["name"] : policy;
  if (policy["config"].contains("mode")) fail("quantized layers are not supported; the dtype is {}", shown(policy));
  if (name.is_null()) return std::nullopt;
  if (name.as_string().find("16") != std::string::npos && name.as_string().find("float") != std::string::npos) {
    warn(fmt::format("dtype {} is computed in float32", name.as_string()));
    return DType::float32;
  }
  return dtype_named(name.as_string());
}

}  // namespace

CommonKeys::CommonKeys(Config& config) : activity_regularizer(config["activity_regularizer"]) {
  Fields fields(config);
  fields("name", name);
  fields("trainable", trainable);
  dtype = in_context("key 'dtype'", [&] { return policy_dtype(config["dtype"]); });
  // The last two give a Sequential its input, which has read them by now.
  for (const char* key :
       {"name", "trainable", "dtype", "activity_regularizer", "autocast", "batch_input_shape", "input_shape"}) {
    config.erase(key);
  }
}

void CommonKeys::apply_to(const Layer& layer) const {
  LayerState& state = layer.impl().state();
  if (!name.empty()) state.name = name;
  if (!trainable) layer.set_trainable(false);
  if (dtype == DType::float64) layer.to(DType::float64);
  if (!activity_regularizer.is_null()) state.activity_regularizer = Regularizer(activity_regularizer);
}

std::string class_name_in(const Config& description) {
  if (!description["class_name"].is_string()) {
    fail("expected a layer with a \"class_name\", got {}", shown(description));
  }
  return description["class_name"].as_string();
}

bool is_registered_layer(const Config& description) { return entry_for(description).has_value(); }

Layer layer_from_config(const Config& description) {
  const std::string class_name = class_name_in(description);
  const std::optional<LayerEntry> entry = entry_for(description);
  if (!entry && describes_users_object(description)) {
    layer_catalog().refuse_users(NamedConfig(description).users_name());
  }
  if (!entry) fail("unknown layer '{}'{}", class_name, suggestion(class_name, layer_catalog().names()));
  Config options = description["config"].is_null() ? Config::object() : description["config"];
  WarningScope warnings;
  warnings.place = options["name"].is_string() ? fmt::format("layer '{}' ({})", options["name"].as_string(), class_name)
                                               : class_name;
  return in_context(warnings.place, [&] {
    Fields outer(description);
    outer.ignore({"class_name", "config", "module", "registered_name", "build_config", "compile_config", "name",
                  "inbound_nodes", "shared_object_id", "__passive_serialization__", builtin_key});
    outer.finish();
    const Config original = options;
    const CommonKeys common(options);
    // The dtype of an input or a cast is an option of its own.
    const bool owns_dtype =
        class_name == "InputLayer" ||
        (describes_operation(description) && !describes_users_object(description) && has_dtype_option(class_name));
    Layer layer = entry->from_config(owns_dtype ? original : options);
    common.apply_to(layer);
    layer.impl().state().warnings = warnings.messages;
    return layer;
  });
}

Config serialize_layer(const Layer& layer) {
  const LayerImpl::Origin origin = layer.impl().origin();
  Config config = layer.get_config();
  if (is_operation(layer)) {
    config.erase("trainable");
    if (!layer.impl().get_config().contains("dtype")) config.erase("dtype");
  }
  if (const auto* builtin = dynamic_cast<const BuiltinBase*>(&layer.impl())) builtin->rewrite_for_keras(config);
  Config description = Config::object({{"module", origin.module.empty() ? Config() : origin.module},
                                       {"class_name", without_package(layer.class_name())},
                                       {"config", config},
                                       {"registered_name", origin.registered_name}});
  const bool is_hidden = origin.module == "keras.layers" && layer_catalog().is_registered(layer.class_name());
  if (is_hidden) description.set(builtin_key, true);
  return description;
}

const Layer& InnerLayer::get() const {
  if (!layer) fail("an inner layer is missing");
  return *layer;
}

InnerLayerForm::InnerLayerForm(Reader reader, Writer writer)
    : reader_(std::move(reader)), writer_(std::move(writer)), outer_(std::exchange(innermost_form, this)) {}

InnerLayerForm::~InnerLayerForm() { innermost_form = outer_; }

void from_config(const Config& config, InnerLayer& inner) {
  const bool has_reader = innermost_form != nullptr && innermost_form->reader_;
  inner.layer = has_reader ? innermost_form->reader_(config) : layer_from_config(config);
}

Config to_config(const InnerLayer& inner) {
  if (!inner.layer) return {};
  return innermost_form != nullptr ? innermost_form->writer_(*inner.layer) : serialize_layer(*inner.layer);
}

void register_layer(const std::string& class_name, std::function<Layer(const Config&)> make) {
  layer_catalog().add(class_name, {std::move(make)});
}

std::vector<std::string> registered_layers() { return layer_catalog().names(); }

void detail::fail_for_repeated_option(const char* class_name, size_t position) {
  fail("{}: argument {} is given twice, by position and among the named options", class_name, position);
}

Layer detail::make_builtin(const char* class_name, const void* options, const std::type_info& options_type) {
  const std::optional<LayerEntry> entry = layer_catalog().find_builtin(class_name);
  if (!entry || *entry->options_type != options_type) fail("no built-in layer {} takes these options", class_name);
  return entry->from_options(options);
}

}  // namespace tarn
