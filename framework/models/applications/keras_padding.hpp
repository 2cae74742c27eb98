// Keras's convolution and pooling pad only by name, so other margins become a layer of their own, with which a saved
// model opens in Keras as it is.
#pragma once

#include <tarn/symbol.hpp>

#include "backends/support/fail.hpp"

namespace tarn {

/// The input for a layer, and the padding that is left to it.
struct KerasPadding {
  Symbol x;
  Padding padding;
};

/// As ZeroPadding and Cropping take them: in 1D, one bare pair.
inline Config margins_config(const std::vector<Margins>& margins) {
  Config::Items pairs;
  for (const Margins& pair : margins) pairs.push_back(Config::list({pair.before, pair.after}));
  return pairs.size() == 1 ? pairs[0] : Config::list(pairs);
}

/// For channels-last x.
inline Symbol zero_padded(const Symbol& x, const std::vector<Margins>& margins, const std::string& name) {
  const Config options = Config::object({{"name", name}, {"padding", margins_config(margins)}});
  return layer_from_config(
      Config::object({{"class_name", fmt::format("ZeroPadding{}D", margins.size())}, {"config", options}}))(x);
}

}  // namespace tarn
