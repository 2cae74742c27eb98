#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace tarn::cuda::host {

/// Computes the operation graph of a cuDNN plan, from the JSON that cuDNN gives for the plan, with sums in float64.
class PlanInterpreter {
 public:
  /// By the tensor's name, which is its id.
  using Pointers = std::map<std::string, float*>;

  /// With `uses_tf32`, the convolution rounds its operands first.
  PlanInterpreter(const char* json, bool uses_tf32);

  /// Whether these are exactly the tensors that are not virtual, each with the alignment that the plan was promised.
  bool accepts(const Pointers& pointers) const;
  void run(const Pointers& pointers) const;

 private:
  using Axes = std::array<int64_t, 3>;

  /// In cuDNN's order: samples or filters, channels, and three spatial axes, of which a missing one has size 1.
  struct Array {
    std::array<int64_t, 5> sizes{1, 1, 1, 1, 1};
    std::array<int64_t, 5> strides{};
    bool is_virtual = false;
    int64_t alignment = 1;

    int64_t cells() const { return sizes[2] * sizes[3] * sizes[4]; }
    int64_t size() const { return sizes[0] * cells() * sizes[1]; }
    Axes position(int64_t cell) const {
      return {cell / sizes[4] / sizes[3], cell / sizes[4] % sizes[3], cell % sizes[4]};
    }
    /// Calls visit(place in memory) for each element, in the order (first axis, cells, channels).
    template <class Visit>
    void for_each_place(const Visit& visit) const;
  };

  enum class Result { y, x, kernel };
  struct Convolution {
    Result result = Result::y;
    std::string x, kernel, y;
    Axes pads{}, strides{1, 1, 1}, dilations{1, 1, 1};
  };

  /// An addition of a bias, or else a ReLU.
  struct Pointwise {
    std::string x, bias, y;
  };

  std::vector<double> load(const std::string& name, const Pointers& pointers, bool rounds) const;
  std::vector<double> convolve(const Pointers& pointers) const;

  std::map<std::string, Array> arrays_;
  Convolution convolution_;
  std::vector<Pointwise> pointwise_;
  bool uses_tf32_;
};

}  // namespace tarn::cuda::host
