#pragma once

#include <tarn/layer.hpp>

#include "autograd/numerics/sites.hpp"

namespace tarn {

/// Shows one call of a layer to the thread's NumericsCheck, if there is one: the ops that run while it lives are that
/// layer's.
class CheckedCall {
 public:
  CheckedCall(const Layer& layer, const Tensors& inputs);

  void check_outputs(const Tensors& outputs) const;

 private:
  std::optional<numerics::SiteScope> scope_;
  bool checks_outputs_ = false;
};

}  // namespace tarn
