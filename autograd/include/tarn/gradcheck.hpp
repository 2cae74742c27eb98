#pragma once

// Checks gradients in two ways: the float64 gradient against central differences, and the device's float32 gradient
// against the float64 one, so that the kernels used in training are the ones checked.

#include <tarn/tree.hpp>

#include <optional>

namespace tarn {

/// The tolerances and the effort of `gradcheck`.
struct GradcheckOptions {
  /// Errors are relative to the larger of the element and the root mean square of its tensor's gradient.
  double tolerance = 1e-5;
  /// Errors are relative to the largest element of the tensor's gradient.
  double float32_tolerance = 1e-3;
  double step = 1e-6;
  /// The elements to probe in each tensor; 0 picks from 4 to 512 by the cost of the function. A tensor with more
  /// elements is also probed along random directions, which involve all of them.
  int64_t samples = 0;
  int64_t directions = 2;
  int64_t seed = 0;
  std::optional<Device> device{};  ///< That of the inputs or the layer by default.
  bool training = true;            ///< For layers.
  int order = 1;  ///< With 2, the function's gradient takes its place, which checks second derivatives.
  /// In the place of `float32_tolerance` on a device that is set to TF32.
  double tf32_tolerance = 2e-2;
};

/// The element that used the largest share of the error allowed to it.
struct WorstElement {
  std::vector<int64_t> index{};
  double value = 0;
  double expected = 0;
  double share_of_tolerance = 0;  ///< Above 1 is a failure.
};

/// The findings for one input or weight.
struct TensorCheck {
  std::string name{};
  Shape shape{};
  int64_t probes = 0;
  /// Probes at a tie or a corner, where no derivative exists. There the gradient must lie between the one-sided slopes,
  /// be right when tied elements move together, and be right at a point nearby.
  int64_t non_smooth = 0;
  WorstElement differences{};  ///< The float64 gradient, against central differences.
  WorstElement float32{};      ///< The device's gradient, against the float64 one.

  bool passed() const { return differences.share_of_tolerance <= 1 && float32.share_of_tolerance <= 1; }
};

/// The findings for all inputs and weights.
struct GradcheckReport {
  std::vector<TensorCheck> tensors{};
  std::string device{};
  /// Whether rounding to float32 fell on the other side of a corner, so that a point nearby was compared instead.
  bool moved_off_corner = false;

  bool passed() const;
  int64_t non_smooth() const;
};

/// The verdict, and each tensor's worst element with both of its values.
std::ostream& operator<<(std::ostream& stream, const GradcheckReport& report);

namespace detail {

GradcheckReport check_function(const TensorFunction& function, const Tensors& inputs, const GradcheckOptions& options,
                               const std::vector<std::string>& names = {});

}  // namespace detail

/// `function` takes `inputs`, which is a Tensor or a vector of them, and gives one tensor or several.
/// Integer inputs are passed on as they are.
template <class Function, class Inputs = Tensors>
requires(!requires(const Function& layer) { layer.weights(); }) GradcheckReport
    gradcheck(const Function& function, const Inputs& inputs, const GradcheckOptions& options = {}) {
  const auto tree = std::get<0>(detail::as_trees(inputs));
  const auto flat_function = [&](const Tensors& leaves) {
    return detail::leaves_of(function(detail::with_leaves(tree, leaves)));
  };
  return detail::check_function(flat_function, detail::leaves_of(tree), options);
}

}  // namespace tarn
