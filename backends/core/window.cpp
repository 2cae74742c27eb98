#include <tarn/window.hpp>

#include "backends/support/fail.hpp"

namespace tarn {

std::vector<int64_t> Sizes::expanded(int rank, std::string_view key) const {
  if (empty()) fail("{} is required", key);
  if (!per_axis_) return std::vector<int64_t>(rank, values_[0]);
  if (listed_axes() != rank) fail("{} has {} entries; expected one integer or {}", key, listed_axes(), rank);
  return values_;
}

std::vector<int64_t> Sizes::positive(int rank, std::string_view key) const {
  std::vector<int64_t> sizes = expanded(rank, key);
  for (const int64_t size : sizes) {
    if (size < 1) fail("{} must be at least 1, got {}", key, size == keep_size ? "null" : std::to_string(size));
  }
  return sizes;
}

Padding::Padding(const std::string& name) {
  if (name == "same") {
    mode_ = Mode::same;
  } else if (name == "causal") {
    mode_ = Mode::causal;
  } else if (name != "valid") {
    fail("unknown padding '{}'; expected 'valid', 'same', 'causal', an integer, or [before, after] pairs", name);
  }
}

Padding::Padding(std::initializer_list<int64_t> elements) : mode_(Mode::listed), per_axis_(true) {
  for (const int64_t count : elements) margins_.push_back({count, count});
}

std::vector<Margins> Padding::expanded(int rank, std::string_view key) const {
  if (mode_ != Mode::listed) return std::vector<Margins>(rank);
  for (const Margins& margins : margins_) {
    if (margins.before < 0 || margins.after < 0) {
      fail("{} must not be negative, got [{}, {}]", key, margins.before, margins.after);
    }
  }
  if (!per_axis_) return std::vector<Margins>(rank, margins_[0]);
  if (listed_axes() != rank) fail("{} has {} entries; expected one per spatial axis, {}", key, listed_axes(), rank);
  return margins_;
}

DataFormat::DataFormat(const std::string& name) : channels_first_(name == "channels_first") {
  if (!channels_first_ && name != "channels_last") {
    fail("unknown data_format '{}'; expected 'channels_last' or 'channels_first'", name);
  }
}

}  // namespace tarn
