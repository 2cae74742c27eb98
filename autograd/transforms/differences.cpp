// Central differences that can tell a wrong gradient from a point that has none.

#include <tarn/ops.hpp>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>
#include <unordered_map>

#include "autograd/transforms/objective.hpp"

namespace tarn {
namespace {

/// The two one-sided slopes along a direction, and the analytic one. For relu(x) at 0, `forward` is 1 and `backward`
/// is 0: the point is not smooth, and any analytic slope from 0 to 1 passes. At x = 2 both are 1, and only 1 passes.
struct Probe {
  double analytic = 0;
  double forward = 0;
  double backward = 0;
  double allowed = 0;
  /// The sums over the objective's terms of the lesser and of the greater one-sided slope.
  double lowest = 0;
  double highest = 0;
  /// The sum over the terms of the steeper one-sided slope's magnitude.
  double steepness = 0;

  double central() const { return (forward + backward) / 2; }
  double error() const { return analytic == central() ? 0 : std::abs(analytic - central()); }
  /// NaN on either side is a failure.
  double share_of_tolerance() const { return share_of(error(), allowed); }
  /// A corner within the step moves the central slope by half the gap between the two sides.
  bool is_smooth() const { return !(std::abs(forward - backward) > 2 * allowed); }
  bool agrees() const { return is_smooth() && share_of_tolerance() <= 1; }
  /// How far the analytic slope is from being a subgradient, as a share of the tolerance.
  double share_beyond_sides() const {
    const double excess = std::max({lowest - analytic, analytic - highest, 0.0});
    if (!std::isfinite(analytic)) return INFINITY;
    return excess == 0 ? 0 : excess / allowed;
  }
};

/// Moves one input, and measures how the objective follows.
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
      if (probe.agrees()) break;
    }
    return probe;
  }

  Probe at(int64_t element) const { return along(element, Values{1.0}); }

  /// Whether an analytic slope beyond both one-sided ones can still be right. In min(max(a, b), max(c, d)) with all
  /// four equal, moving one alone changes nothing, and yet the gradient must go to one of them. None of them can get
  /// more than moving them all together gives.
  bool may_hide_in_tie(int64_t element, const Probe& alone) const {
    Values together(values_.size());
    std::ranges::transform(values_, together.begin(), [&](double value) { return value == values_[element] ? 1 : 0; });
    if (std::ranges::count(together, 1) < 2) return false;
    return std::abs(alone.analytic) <=
           alone.steepness + with_step(0, together, options_.step).steepness + alone.allowed;
  }

  /// A direction that moves equal elements alike. Ties survive it, so along it every right way to break them gives the
  /// same slope. Zeros stay unless `moves_zeros`, since they may be at the corner of a ReLU.
  Values keeping_ties(const Values& random, bool moves_zeros) const {
    std::unordered_map<double, double> by_value;
    if (!moves_zeros) by_value[0] = 0;
    Values direction;
    for (size_t i = 0; i < values_.size(); ++i) {
      direction.push_back(by_value.try_emplace(values_[i], random[i]).first->second);
    }
    return direction;
  }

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
      const double forward = (above[i] - centre_[i]) / step;
      const double backward = (centre_[i] - below[i]) / step;
      probe.forward += forward;
      probe.backward += backward;
      probe.lowest += std::min(forward, backward);
      probe.highest += std::max(forward, backward);
      probe.steepness += std::max(std::abs(forward), std::abs(backward));
      changed_squares += centre_[i] * centre_[i];
    }
    // Each term is taken to be off by up to 16 roundings, which dividing by the step magnifies.
    constexpr double term_error = 16 * std::numeric_limits<double>::epsilon();
    const double rounding = term_error * (std::sqrt(changed_squares) + largest) / step;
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

/// The probes of one input at one point, whose findings go into a TensorCheck.
class PointCheck {
 public:
  PointCheck(const Prober& prober, const Shape& shape, const GradcheckOptions& options, int64_t seed,
             TensorCheck& result)
      : prober_(prober), shape_(shape), options_(options), seeds_(seed), result_(result) {}

  void run() {
    const int64_t size = shape_.size();
    std::vector<int64_t> elements = random::permutation(size, seeds_.next()).to_vector<int64_t>();
    std::swap(elements[0], *std::ranges::find(elements, prober_.steepest_element()));
    elements.resize(std::min(size, options_.samples));
    for (const int64_t element : elements) probe_element(element, 0);
    for (int64_t i = 0; i < options_.directions && size > options_.samples && result_.passed(); ++i) probe_direction();
    if (result_.non_smooth == 0) return;
    for (const bool moves_zeros : {false, true}) probe_keeping_ties(moves_zeros);
  }

 private:
  Values random_direction() const {
    const double deviation = 1 / std::sqrt(static_cast<double>(shape_.size()));
    return random::normal({shape_.size()}, {.stddev = deviation, .seed = seeds_.next()}).to_vector<double>();
  }

  void note(int64_t element, const Probe& probe, double share) {
    if (share < result_.differences.share_of_tolerance) return;
    result_.differences = {index_of(shape_, element), probe.analytic, probe.central(), share};
  }

  /// `least_share` is that of a direction whose error this element holds.
  void probe_element(int64_t element, double least_share) {
    const Probe probe = prober_.at(element);
    ++result_.probes;
    const bool is_hidden = !probe.agrees() && probe.share_beyond_sides() > 1 && prober_.may_hide_in_tie(element, probe);
    if (probe.is_smooth() && !is_hidden) {
      note(element, probe, std::max(probe.share_of_tolerance(), least_share));
      return;
    }
    ++result_.non_smooth;
    if (!is_hidden && probe.share_beyond_sides() > 1) note(element, probe, probe.share_beyond_sides());
  }

  void probe_direction() {
    const Values direction = random_direction();
    const Probe probe = prober_.along(0, direction);
    ++result_.probes;
    if (!probe.is_smooth()) {
      ++result_.non_smooth;
    } else if (!probe.agrees()) {
      probe_element(prober_.culprit(direction), probe.share_of_tolerance());
    }
  }

  /// No single element is to blame for a failure here, so the report names the steepest.
  void probe_keeping_ties(bool moves_zeros) {
    const Probe probe = prober_.along(0, prober_.keeping_ties(random_direction(), moves_zeros));
    if (probe.is_smooth() && !probe.agrees()) note(prober_.steepest_element(), probe, probe.share_of_tolerance());
  }

  const Prober& prober_;
  const Shape& shape_;
  const GradcheckOptions& options_;
  random::SeedGenerator seeds_;
  TensorCheck& result_;
};

/// Each element raised by a random amount that parts ties by far more than the step. Raising keeps a root or a
/// logarithm within its domain.
Tensor off_ties(const Tensor& x, double step, int64_t seed) {
  constexpr double steps_away = 1000;
  const Tensor amounts = random::uniform(x.shape(), {1, 10, x.dtype(), seed, x.device()}) * (steps_away * step);
  return x + amounts * ops::maximum(ops::abs(x), 1);
}

}  // namespace

void check_differences(const Objective& objective, const Tensors& inputs, const Values& centre, size_t number,
                       const Tensor& gradient, const GradcheckOptions& options, TensorCheck& result) {
  const int64_t seed = options.seed + static_cast<int64_t>(number);
  const Prober prober(objective, inputs, centre, number, gradient, options);
  PointCheck(prober, gradient.shape(), options, seed, result).run();
  if (result.non_smooth == 0 || !result.passed()) return;

  // Ties and corners leave the gradient much freedom, which a point nearby does not.
  Tensors nearby = inputs;
  nearby[number] = off_ties(inputs[number], options.step, seed);
  const Values nearby_centre = objective.terms(nearby);
  const Prober nearby_prober(objective, nearby, nearby_centre, number, objective.gradients(nearby)[number], options);
  TensorCheck nearby_result;
  PointCheck(nearby_prober, gradient.shape(), options, seed, nearby_result).run();
  if (!nearby_result.passed()) result.differences = nearby_result.differences;
}

}  // namespace tarn
