#include "framework/training/logged_means.hpp"

#include <tarn/ops.hpp>

#include "framework/training/step_guard.hpp"

namespace tarn {

const Variable& LoggedMeans::totals_of(const std::string& name, Device device) {
  Variable& totals = totals_.entry(name);
  if (!totals.defined() || totals.device() != device) {
    totals = Variable(Tensor({2}, std::vector<double>{0, 0}, device), {name + "/totals", false});
  }
  return totals;
}

void LoggedMeans::add(const std::string& name, const Tensor& value, int64_t samples) {
  const Variable& totals = totals_of(name, value.device());
  totals.assign(totals + ops::stack({value, ops::ones_like(value)}) * samples);
}

void LoggedMeans::append_to(Logs& logs) const {
  for (const auto& [name, totals] : totals_) {
    const std::vector<double> sum_and_count = totals.value().to_vector<double>();
    if (sum_and_count[1] > 0) logs.entry(name) = sum_and_count[0] / sum_and_count[1];
  }
}

void LoggedMeans::reset() {
  for (const auto& [name, totals] : totals_) fill_in_place(totals, 0);
}

std::vector<std::string> LoggedMeans::names() const {
  std::vector<std::string> names;
  for (const auto& [name, totals] : totals_) names.push_back(name);
  return names;
}

Tensors LoggedMeans::state() const {
  Tensors state;
  for (const auto& [name, totals] : totals_) state.push_back(totals);
  return state;
}

void LoggedMeans::restore(const std::vector<std::string>& names, const Tensors& state, Device device) {
  reset();
  for (size_t i = 0; i < names.size(); ++i) totals_of(names[i], device).assign(state.at(i));
}

}  // namespace tarn
