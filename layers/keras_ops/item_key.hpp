// The key of Keras's GetItem node, which is what stood between the brackets of `x[...]`.
#pragma once

#include <tarn/config.hpp>
#include <tarn/index.hpp>

namespace tarn {

/// From one entry or a list of them: integers, `__slice__` and `__ellipsis__` objects, and null for a new axis.
std::vector<TensorIndex> read_item_key(const Config& key);
Config write_item_key(const std::vector<TensorIndex>& indices);

}  // namespace tarn
