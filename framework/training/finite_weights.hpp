#pragma once

#include <tarn/model.hpp>

namespace tarn {

/// Fails, and says that `path` is not written, if a weight holds NaN or an infinity. Only a weight that a user's own
/// layer does not learn may be infinite, as an additive mask is.
void check_finite_before_saving(const Layer& model, const std::string& path);

}  // namespace tarn
