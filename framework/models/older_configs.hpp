#pragma once

#include <tarn/config.hpp>

namespace tarn {

struct UpgradedModel {
  Config description;
  bool is_keras2 = false;
};

/// The model in a document of Keras 2 or 3, tf.keras or TensorFlow.js, in Keras 3's form. Keras 1 is refused.
/// `version` is what the file around the document says, if anything.
UpgradedModel in_keras3_form(Config document, std::string version = {});

/// Keras 3 allows no slash in a name.
std::string keras3_name(std::string name);

}  // namespace tarn
