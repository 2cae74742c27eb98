#pragma once

#include <stdexcept>

namespace tarn {

/// Every failure that tarn reports. The message names the place first, then the cause.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace tarn
