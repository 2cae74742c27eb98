#include <tarn/fields.hpp>

#include <algorithm>

#include "layers/config/names.hpp"

namespace tarn {

Fields::Fields(const Config& config) : config_(Config::object(config.members())), is_reading_(true) {}

void Fields::read(std::string_view key, bool is_required, const std::function<void(const Config&)>& convert) {
  known_.emplace_back(key);
  const Config& value = config_[key];
  if (!value.is_null()) {
    in_context([&] { return fmt::format("key '{}'", key); }, [&] { convert(value); });
  } else if (is_required) {
    missing_.emplace_back(key);
  }
}

void Fields::renamed(std::string_view old_key, std::string_view key) {
  if (!is_reading_ || !config_.contains(old_key)) return;
  if (!config_[key].is_null() && !config_[old_key].is_null() && config_[key] != config_[old_key]) {
    fail("keys '{}' and '{}' name the same option, but differ", old_key, key);
  }
  if (config_[key].is_null()) config_.set(key, config_[old_key]);
  config_.erase(old_key);
}

void Fields::ignore(std::initializer_list<std::string_view> keys) {
  known_.insert(known_.end(), keys.begin(), keys.end());
}

void Fields::unsupported(std::string_view key, const Config& usual) {
  known_.emplace_back(key);
  const Config& value = config_[key];
  if (is_reading_ && !value.is_null() && value != usual) fail("option {}={} is not supported", key, shown(value));
}

void Fields::finish_strictly() const {
  for (const auto& [key, value] : config_.members()) {
    if (value.is_null() || std::find(known_.begin(), known_.end(), key) != known_.end()) continue;
    fail("unknown key '{}'{}", key, suggestion(key, known_));
  }
  finish();
}

void Fields::finish() const {
  std::vector<std::string> expected = known_;
  expected.insert(expected.end(), {"name", "trainable", "dtype"});
  for (const auto& [key, value] : config_.members()) {
    if (std::find(known_.begin(), known_.end(), key) != known_.end()) continue;
    const std::string meant = closest(key, expected);
    if (!meant.empty() && meant != key) fail("unknown key '{}'; did you mean '{}'?", key, meant);
    if (!value.is_null() && !WarningScope::is_open()) fail("unknown key '{}'", key);
    if (!value.is_null()) warn(fmt::format("unknown key '{}' is ignored; its value is {}", key, shown(value)));
  }
  if (!missing_.empty()) fail("key '{}' is required", missing_.front());
}

}  // namespace tarn
