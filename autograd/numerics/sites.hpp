// What layers, losses and tapes tell a NumericsCheck: whose ops are running, and which values must be finite.
// Without a check on the thread, all of this does nothing.
#pragma once

#include <tarn/op.hpp>

namespace tarn::numerics {

/// Whose ops are running.
struct Site {
  std::string layer{};        ///< The path of the innermost layer.
  std::string description{};  ///< "layer 'net/dense' (Dense)", or "the loss".
  /// Set in a built-in layer, which has no use for a weight or a product that is not finite.
  bool is_strict = false;
  /// The op whose gradient rule is running. Empty in the forward pass.
  std::string gradient_of{};
};
using SitePtr = std::shared_ptr<const Site>;

bool is_checking();
/// Null outside every site.
SitePtr current_site();

/// While it lives, the thread's ops belong to a site.
class SiteScope {
 public:
  explicit SiteScope(Site site);
  /// For the gradient rule of an op that ran at `forward`.
  SiteScope(const SitePtr& forward, const Op& op);
  SiteScope(const SiteScope&) = delete;
  SiteScope& operator=(const SiteScope&) = delete;
  ~SiteScope();

 private:
  SitePtr outer_ = current_site();
};

/// Fails if a tensor holds NaN or an infinity, other than a mask's. `destination` names what the tensors are.
void check_allowing_masks(const Tensors& tensors, const std::string& destination);
/// The same, for values in which not even a mask has a place.
void check_finite(const Tensors& tensors, const std::string& destination);
/// For the end of a tape's backward pass. A pass within a gradient rule is left to the outer one.
void check_backward_pass(const Tensors& targets, const Tensors& gradients);

/// Gives compute(), whose ops belong to `description`, such as "the loss", and whose result must be finite.
template <class Compute>
Tensor checked(const char* description, const Compute& compute) {
  if (!is_checking()) return compute();
  const SiteScope scope({.description = description});
  Tensor result = compute();
  check_finite({result}, description);
  return result;
}

}  // namespace tarn::numerics
