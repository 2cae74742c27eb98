#pragma once

#include <tarn/config.hpp>

namespace tarn {

/// The config of one Functional model, with Keras 2's lists of connections as Keras 3's nodes. So the call
///   [["dense", 0, 0, {"training": false}]]
/// becomes
///   {"args": [[<the tensor ["dense", 0, 0]>]], "kwargs": {"training": false}}.
/// A config without such lists stays as it is, and so do those of nested models.
Config with_keras3_nodes(Config config);

}  // namespace tarn
