#pragma once

#include <tarn/layer.hpp>

#include <array>

namespace tarn {

/// The keys of a config that every layer and model has.
struct CommonKeys {
  /// Takes them out of `config`.
  explicit CommonKeys(Config& config);
  void apply_to(const Layer& layer) const;

  std::string name;
  bool trainable = true;
  std::optional<DType> dtype;
  Config activity_regularizer;
};

/// An option that is a layer, as a wrapper has.
struct InnerLayer {
  std::optional<Layer> layer;

  /// Fails if there is none.
  const Layer& get() const;
};
void from_config(const Config& config, InnerLayer& inner);
Config to_config(const InnerLayer& inner);

/// While it lives, this thread's inner layers are read and written by these functions, which also know models.
class InnerLayerForm {
 public:
  using Reader = std::function<Layer(const Config&)>;
  using Writer = std::function<Config(const Layer&)>;

  InnerLayerForm(Reader reader, Writer writer);
  InnerLayerForm(const InnerLayerForm&) = delete;
  InnerLayerForm& operator=(const InnerLayerForm&) = delete;
  ~InnerLayerForm();

 private:
  friend void from_config(const Config& config, InnerLayer& inner);
  friend Config to_config(const InnerLayer& inner);

  Reader reader_;
  Writer writer_;
  const InnerLayerForm* outer_;
};

/// The keys of a wrapper's config that hold a layer, or a list of them.
inline constexpr std::array inner_layer_keys{"layer", "backward_layer", "cell", "cells", "layers"};

bool is_registered_layer(const Config& description);
/// The class name that errors should show.
std::string class_name_in(const Config& description);

}  // namespace tarn
