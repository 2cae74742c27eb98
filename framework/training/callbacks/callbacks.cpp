#include <tarn/callbacks.hpp>

#include <algorithm>

#include "framework/models/model_impl.hpp"

namespace tarn {

void Training::warn(const std::string& message) {
  if (std::ranges::count(warnings, message) > 0) return;
  warnings.push_back(message);
  std::vector<std::string>& kept = model.impl().state().warnings;
  if (std::ranges::count(kept, message) == 0) kept.push_back(message);
  if (on_warning && is_chief) on_warning(message);
}

}  // namespace tarn
