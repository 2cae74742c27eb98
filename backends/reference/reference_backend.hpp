#pragma once

#include <tarn/backend.hpp>

namespace tarn::reference {

/// The oracle. Each kernel widens its operands to float64 or int64, computes the definition, and rounds once.
class ReferenceBackend final : public Backend {
 public:
  std::string name() const override { return "reference"; }
  std::string description() const override { return "xtensor and xtensor-blas, computed in float64"; }

#include "backends/core/kernel_overrides.inc"
};

}  // namespace tarn::reference
