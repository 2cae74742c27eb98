// Central differences that can tell a wrong gradient from a point that has none.

#include <tarn/ops.hpp>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>

#include "autograd/gradcheck/objective.hpp"

namespace tarn {
namespace {

/// The two one-sided slopes along a direction, and the analytic one.
struct Probe {
  double analytic = 0;
  double forward = 0;
  double backward = 0;
  double allowed = 0;

  double central() const { return (forward + backward) / 2; }
  double error() const { return analytic == central() ? 0 : std::abs(analytic - central()); }
  /// NaN on either side is a failure.
  double share_of_tolerance() const { return error() == 0 ? 0 : std::isfinite(error()) ? error() / allowed : INFINITY; }
  /// A corner within the step moves the central slope by half the gap between the two sides.
  bool is_smooth() const { return !(std::abs(forward - backward) > 2 * allowed); }
};

class Prober {
 public:
  Prober(const Objective& objective, const Tensors& inputs, const Values& centre, size_t number, const Tensor& gradient,
         const GradcheckOptions& options)
      : objective_(objective),
        inputs_(inputs),
        centre_(centre),
        number_(number),
        options_(options),
        values_(inputs[number].to_vector<double>()),
        gradient_(gradient.to_vector<double>()) {
    double squares = 0;
    for (const double value : gradient_) squares += std::isfinite(value) ? value * value : 0;
    typical_gradient_ = std::sqrt(squares / static_cast<double>(gradient_.size()));
  }

  int64_t steepest_element() const {
    const auto is_flatter = [](double a, double b) { return !std::isnan(a) && !(std::abs(a) >= std::abs(b)); };
    return std::max_element(gradient_.begin(), gradient_.end(), is_flatter) - gradient_.begin();
  }

  /// `direction` covers the elements from `first` on. Smaller steps shed curvature and corners that are merely near.
  Probe along(int64_t first, std::span<const double> direction) const {
    const double scale = direction.size() == 1 ? std::max(1.0, std::abs(values_[first])) : 1;
    Probe probe;
    for (const double shrinkage : {1.0, 0.1, 0.01}) {
      probe = with_step(first, direction, options_.step * scale * shrinkage);
      if (probe.is_smooth() && probe.share_of_tolerance() <= 1) break;
    }
    return probe;
  }

  Probe at(int64_t element) const { return along(element, Values{1.0}); }

  /// Follows the half of a failing direction that holds more of its error, down to one element.
  int64_t culprit(std::span<const double> direction) const {
    int64_t first = 0;
    while (direction.size() > 1) {
      const auto half = static_cast<int64_t>(direction.size() / 2);
      const bool is_in_front = !(with_step(first, direction.first(half), options_.step).error() <
                                 with_step(first + half, direction.subspan(half), options_.step).error());
      first += is_in_front ? 0 : half;
      direction = is_in_front ? direction.first(half) : direction.subspan(half);
    }
    return first;
  }

 private:
  Values terms_at(int64_t first, std::span<const double> direction, double distance) const {
    Values moved = values_;
    for (size_t i = 0; i < direction.size(); ++i) moved[first + i] += distance * direction[i];
    Tensors inputs = inputs_;
    inputs[number_] = Tensor(inputs_[number_].shape(), moved, inputs_[number_].device());
    return objective_.terms(inputs);
  }

  Probe with_step(int64_t first, std::span<const double> direction, double step) const {
    const Values above = terms_at(first, direction, step);
    const Values below = terms_at(first, direction, -step);
    Probe probe{std::inner_product(direction.begin(), direction.end(), gradient_.begin() + first, 0.0)};
    double changed_squares = 0;
    double largest = 0;
    for (size_t i = 0; i < centre_.size(); ++i) {
      if (!std::isfinite(centre_[i])) continue;
      largest = std::max(largest, std::abs(centre_[i]));
      if (above[i] == centre_[i] && below[i] == centre_[i]) continue;
      probe.forward += (above[i] - centre_[i]) / step;
      probe.backward += (centre_[i] - below[i]) / step;
      changed_squares += centre_[i] * centre_[i];
    }
    const double rounding = 16 * std::numeric_limits<double>::epsilon() * (std::sqrt(changed_squares) + largest) / step;
    probe.allowed = options_.tolerance * std::max(std::abs(probe.analytic), typical_gradient_) + rounding;
    return probe;
  }

  const Objective& objective_;
  const Tensors& inputs_;
  const Values& centre_;
  size_t number_;
  const GradcheckOptions& options_;
  Values values_;
  Values gradient_;
  double typical_gradient_ = 0;
};

}  // namespace

void check_differences(const Objective& objective, const Tensors& inputs, const Values& centre, size_t number,
                       const Tensor& gradient, const GradcheckOptions& options, TensorCheck& result) {
  const Prober prober(objective, inputs, centre, number, gradient, options);
  const auto counts = [&](const Probe& probe) {
    ++result.probes;
    result.non_smooth += probe.is_smooth() ? 0 : 1;
    return probe.is_smooth();
  };
  const auto note = [&](int64_t element, const Probe& probe, double share) {
    if (share < result.differences.share_of_tolerance) return;
    result.differences = {index_of(gradient.shape(), element), probe.analytic, probe.central(), share};
  };

  const int64_t size = gradient.size();
  const random::SeedGenerator seeds(options.seed + static_cast<int64_t>(number));
  std::vector<int64_t> elements = random::permutation(size, seeds.next()).to_vector<int64_t>();
  std::swap(elements[0], *std::find(elements.begin(), elements.end(), prober.steepest_element()));
  elements.resize(std::min(size, options.samples));
  for (const int64_t element : elements) {
    const Probe probe = prober.at(element);
    if (counts(probe)) note(element, probe, probe.share_of_tolerance());
  }
  for (int64_t i = 0; i < options.directions && size > options.samples && result.passed(); ++i) {
    const double deviation = 1 / std::sqrt(static_cast<double>(size));
    const Values direction = random::normal({size}, {.stddev = deviation, .seed = seeds.next()}).to_vector<double>();
    const Probe probe = prober.along(0, direction);
    if (!counts(probe) || probe.share_of_tolerance() <= 1) continue;
    const int64_t element = prober.culprit(direction);
    const Probe single = prober.at(element);
    if (counts(single)) note(element, single, std::max(single.share_of_tolerance(), probe.share_of_tolerance()));
  }
}

}  // namespace tarn
