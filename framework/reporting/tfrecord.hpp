#pragma once

#include <string>
#include <string_view>

namespace tarn {

/// One record of a TensorBoard event file: the message's length in 8 bytes and the message, each followed by its
/// masked CRC-32C.
std::string tfrecord(std::string_view message);

}  // namespace tarn
