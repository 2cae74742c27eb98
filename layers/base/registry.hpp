#pragma once

#include <tarn/layer.hpp>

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

bool is_registered_layer(const Config& description);
/// The class name that errors should show.
std::string class_name_in(const Config& description);

}  // namespace tarn
