// Compares each kernel of a device with the reference, on random data of odd sizes.
#pragma once

#include <tarn/config.hpp>
#include <tarn/tensor.hpp>

namespace tarn::cli {

struct DeviceCheck {
  bool passed = true;
  Config::Items kernels{};  ///< The name, verdict and error of each.
  std::string table{};      ///< The same as text.
};

DeviceCheck check_device(Device device);

}  // namespace tarn::cli
