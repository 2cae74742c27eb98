// The choices that only timing on a GPU can settle, from the environment. docs/backends.md lists them.
#pragma once

namespace tarn::cuda {

struct Switches {
  enum class FilterGradient { automatic, own, cudnn };

  /// A value that is not one of the known ones is an error.
  static Switches from_environment();

  bool starts_with_tf32 = false;
  FilterGradient filter_gradient = FilterGradient::automatic;
  bool has_side_branch = true;
  bool packs_kernels = true;
};

}  // namespace tarn::cuda
