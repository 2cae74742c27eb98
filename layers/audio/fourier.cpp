#include "layers/audio/fourier.hpp"

#include <cmath>
#include <numbers>

#include "layers/config/names.hpp"

namespace tarn {
namespace {

enum class WindowShape { hann, hamming, blackman, bartlett, boxcar };

/// `phase` goes from 0 to 1 over the window.
double window_at(WindowShape shape, double phase) {
  const double angle = 2 * std::numbers::pi * phase;
  switch (shape) {
    case WindowShape::hann: return 0.5 - 0.5 * std::cos(angle);
    case WindowShape::hamming: return 0.54 - 0.46 * std::cos(angle);
    case WindowShape::blackman: return 0.42 - 0.5 * std::cos(angle) + 0.08 * std::cos(2 * angle);
    case WindowShape::bartlett: return 1 - std::abs(2 * phase - 1);
    case WindowShape::boxcar: return 1;
  }
  fail_for_enumerator(shape);
}

template <class Number>
void fill_kernel(const std::vector<double>& window, const std::vector<double>& circle, void* data) {
  auto* next = static_cast<Number*>(data);
  for (size_t tap = 0; tap < window.size(); ++tap) {
    for (size_t frequency = 0; frequency <= circle.size() / 2; ++frequency) {
      *next++ = static_cast<Number>(window[tap] * circle[tap * frequency % circle.size()]);
    }
  }
}

}  // namespace

std::vector<double> window_named(const std::optional<std::string>& name, int64_t length, bool is_periodic) {
  const auto shape = static_cast<WindowShape>(
      choice_of("window", name.value_or("boxcar"), {"hann", "hamming", "blackman", "bartlett", "boxcar"}));
  std::vector<double> window(length, 1);
  const auto period = static_cast<double>(is_periodic ? length : length - 1);
  for (int64_t i = 0; length > 1 && i < length; ++i) window[i] = window_at(shape, static_cast<double>(i) / period);
  return window;
}

Tensor fourier_kernel(const std::vector<double>& window, int64_t length, ComplexPart part, DType dtype) {
  std::vector<double> circle(length);
  for (int64_t i = 0; i < length; ++i) {
    const double angle = -2 * std::numbers::pi * static_cast<double>(i) / static_cast<double>(length);
    circle[i] = part == ComplexPart::real ? std::cos(angle) : std::sin(angle);
  }
  const auto fill = dtype == DType::float64 ? fill_kernel<double> : fill_kernel<float>;
  const TensorSpec spec{{std::ssize(window), 1, length / 2 + 1}, dtype};
  return Tensor::generate(
      spec, [&](void* data) { fill(window, circle, data); }, Device::host());
}

}  // namespace tarn
