#pragma once

// Finding and naming the place of a bad value in the user's arrays.

#include <tarn/ops.hpp>

#include <algorithm>
#include <optional>

#include "autograd/ops/common.hpp"

namespace tarn {

/// "x" for the only array of its kind, and else "x[1]".
inline std::string array_name(std::string_view kind, size_t index, size_t count) {
  return count == 1 ? std::string(kind) : fmt::format("{}[{}]", kind, index);
}

struct FoundElement {
  int64_t row;
  double value;
};

/// The first element that `is_bad`. The array is read a piece at a time, so that no copy of all of it is made.
template <class IsBad>
std::optional<FoundElement> find_element(const Tensor& array, const IsBad& is_bad) {
  constexpr int64_t elements_at_once = 1 << 16;
  const Tensor flat = view_as(array, {array.size()});
  for (int64_t start = 0; start < array.size(); start += elements_at_once) {
    const std::vector<double> values = ops::slice(flat, {{start, start + elements_at_once}}).to_vector<double>();
    const auto bad = std::find_if(values.begin(), values.end(), is_bad);
    if (bad == values.end()) continue;
    return FoundElement{(start + (bad - values.begin())) / array.shape().from(1).size(), *bad};
  }
  return std::nullopt;
}

}  // namespace tarn
