#include "backends/core/threefry.hpp"
#include "backends/reference/arrays.hpp"

namespace tarn::reference {

void ReferenceBackend::unary(Unary code, In x, Out y) {
  with_wide_type(x.dtype, [&]<class T>(T) {
    store(xt::make_lambda_xfunction([code](T value) { return evaluate(code, value); }, load_as<T>(x, x.size())), y);
  });
}

void ReferenceBackend::binary(Binary code, In a, In b, Out y) {
  with_wide_type(a.dtype, [&]<class T>(T) {
    const auto combine = [code](T left, T right) {
      if constexpr (std::is_integral_v<T>) {
        if (divides_by_zero(code, right)) fail("integer division of {} by zero", left);
      }
      return evaluate(code, left, right);
    };
    store(xt::xarray<T>(xt::make_lambda_xfunction(decltype(combine)(combine), load<T>(a), load<T>(b))), y);
  });
}

void ReferenceBackend::select(In condition, In a, In b, Out y) {
  with_wide_type(
      a.dtype, [&]<class T>(T) { store(xt::xarray<T>(xt::where(load<bool>(condition), load<T>(a), load<T>(b))), y); });
}

void ReferenceBackend::random(Distribution distribution, int64_t sample_size, In key, Out y) {
  const RandomStream stream(key.as<int64_t>(), sample_size);
  auto values = zeros(y.size());
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    const WordPair bits = stream.bits(i);
    values(i) = distribution == Distribution::uniform ? unit_interval(bits.low) : standard_normal(bits);
  }
  store(values, y);
}

namespace {

/// `state` is the weight and then its slots, in the order that UpdateRule gives.
void update_weight(const UpdateRule& rule, In rates, In gradient, std::span<const In> state,
                   std::span<const Out> next) {
  const auto rate = load_as(rates, 2);
  const auto gradients = load_as(gradient, gradient.size());
  std::vector<xt::xtensor<double, 1>> values;
  for (const In& view : state) values.push_back(load_as(view, view.size()));

  for (size_t i = 0; i < gradients.size(); ++i) {
    const auto slot = [&](size_t number) -> double& { return values[number + 1](i); };
    const double g = gradients(i);
    double& weight = values[0](i);
    weight -= rate(0) * rule.weight_decay * weight;
    switch (rule.kind) {
      case UpdateRule::Kind::sgd:
        if (rule.momentum == 0) {
          weight -= rate(1) * g;
        } else {
          slot(0) = rule.momentum * slot(0) - rate(1) * g;
          weight += rule.nesterov ? rule.momentum * slot(0) - rate(1) * g : slot(0);
        }
        break;
      case UpdateRule::Kind::adam:
        slot(0) += (g - slot(0)) * (1 - rule.momentum);
        slot(1) += (g * g - slot(1)) * (1 - rule.square_decay);
        if (rule.amsgrad) slot(2) = std::max(slot(2), slot(1));
        weight -= rate(1) * slot(0) / (std::sqrt(slot(rule.amsgrad ? 2 : 1)) + rule.epsilon);
        break;
      case UpdateRule::Kind::rmsprop: {
        slot(0) = rule.square_decay * slot(0) + (1 - rule.square_decay) * g * g;
        double variance = slot(0);
        if (rule.centered) {
          double& mean = values.back()(i);
          mean = rule.square_decay * mean + (1 - rule.square_decay) * g;
          variance -= mean * mean;
        }
        double step = rate(1) * g / std::sqrt(variance + rule.epsilon);
        if (rule.momentum > 0) {
          slot(1) = rule.momentum * slot(1) + step;
          step = slot(1);
        }
        weight -= step;
        break;
      }
      case UpdateRule::Kind::adagrad:
        slot(0) += g * g;
        weight -= rate(1) * g / std::sqrt(slot(0) + rule.epsilon);
        break;
    }
  }
  for (size_t i = 0; i < next.size(); ++i) store(values[i], next[i]);
}

}  // namespace

void ReferenceBackend::optimizer_step(const UpdateRule& rule, In rates, In enabled, std::span<const In> gradients,
                                      std::span<const In> state, std::span<const Out> next) {
  if (enabled && !*enabled.as<bool>()) return;
  const size_t per_weight = state.size() / gradients.size();
  for (size_t i = 0; i < gradients.size(); ++i) {
    update_weight(rule, rates, gradients[i], state.subspan(i * per_weight, per_weight),
                  next.subspan(i * per_weight, per_weight));
  }
}

}  // namespace tarn::reference
