#include <tarn/config.hpp>

#include <algorithm>
#include <cmath>

#include "layers/config/names.hpp"

namespace tarn {
namespace {

[[noreturn]] void expected(std::string_view kind, const Config& value) {
  fail("expected {}, got {}", kind, shown(value));
}

void append_numbers(const Config& config, std::vector<double>& values) {
  if (!config.is_list()) {
    values.push_back(config.as_number());
    return;
  }
  for (const Config& item : config.items()) append_numbers(item, values);
}

}  // namespace

Config Config::list(Items items) {
  Config config;
  config.value_ = std::make_shared<const Items>(std::move(items));
  return config;
}

Config Config::object(Members members) {
  Config config;
  config.value_ = std::make_shared<const Members>(std::move(members));
  return config;
}

bool Config::as_bool() const {
  if (*this == 0 || *this == 1) return as_integer() == 1;
  if (!is_bool()) expected("true or false", *this);
  return std::get<bool>(value_);
}

int64_t Config::as_integer() const {
  if (is_integer()) return std::get<int64_t>(value_);
  if (!is_number() || std::trunc(as_number()) != as_number()) expected("an integer", *this);
  if (std::abs(as_number()) >= 0x1p63) expected("an integer that fits 64 bits", *this);
  return static_cast<int64_t>(as_number());
}

double Config::as_number() const {
  if (!is_number()) expected("a number", *this);
  return is_integer() ? static_cast<double>(std::get<int64_t>(value_)) : std::get<double>(value_);
}

const std::string& Config::as_string() const {
  if (!is_string()) expected("a string", *this);
  return *std::get<Shared<std::string>>(value_);
}

const Config::Items& Config::items() const {
  if (!is_list()) expected("a list", *this);
  return *std::get<Shared<Items>>(value_);
}

const Config::Members& Config::members() const {
  if (!is_object()) expected("an object", *this);
  return *std::get<Shared<Members>>(value_);
}

bool Config::contains(std::string_view key) const {
  return is_object() &&
         std::any_of(members().begin(), members().end(), [&](const auto& entry) { return entry.first == key; });
}

const Config& Config::operator[](std::string_view key) const {
  static const Config null;
  if (!is_object()) return null;
  // The last of a repeated key counts, as in Python.
  const auto found =
      std::find_if(members().rbegin(), members().rend(), [&](const auto& entry) { return entry.first == key; });
  return found == members().rend() ? null : found->second;
}

void Config::set(std::string_view key, Config value) {
  Members changed = is_null() ? Members() : members();
  const auto found =
      std::find_if(changed.rbegin(), changed.rend(), [&](const auto& entry) { return entry.first == key; });
  if (found == changed.rend()) {
    changed.emplace_back(key, std::move(value));
  } else {
    found->second = std::move(value);
  }
  *this = object(std::move(changed));
}

void Config::erase(std::string_view key) {
  if (!contains(key)) return;
  Members changed = members();
  std::erase_if(changed, [&](const auto& entry) { return entry.first == key; });
  *this = object(std::move(changed));
}

bool Config::operator==(const Config& other) const {
  if (is_number() && other.is_number() && is_integer() != other.is_integer()) return as_number() == other.as_number();
  if (is_string() && other.is_string()) return as_string() == other.as_string();
  if (is_list() && other.is_list()) return items() == other.items();
  if (is_object() && other.is_object()) return members() == other.members();
  return value_ == other.value_;
}

void from_config(const Config& config, bool& value) { value = config.as_bool(); }
void from_config(const Config& config, int64_t& value) { value = config.as_integer(); }
void from_config(const Config& config, double& value) { value = config.as_number(); }
void from_config(const Config& config, std::string& value) { value = config.as_string(); }
void from_config(const Config& config, DType& value) { value = dtype_named(config.as_string()); }
void from_config(const Config& config, DataFormat& value) { value = config.as_string(); }

void from_config(const Config& config, Shape& value) {
  value = {};
  for (const Config& size : config.items()) value.push_back(size.is_null() ? unknown : size.as_integer());
  value.size();  // Refuses negative and overflowing sizes.
}

void from_config(const Config& config, Sizes& value) {
  if (!config.is_list()) {
    value = config.as_integer();
    return;
  }
  std::vector<int64_t> sizes;
  for (const Config& size : config.items()) sizes.push_back(size.is_null() ? keep_size : size.as_integer());
  if (sizes.empty()) expected("at least one size", config);
  value = sizes;
}

void from_config(const Config& config, Numbers& value) {
  const Config& plain = config["config"].contains("value") ? config["config"]["value"] : config;  // A saved array.
  value = {};
  append_numbers(plain, value.values);
  value.is_list = plain.is_list();
}

void from_config(const Config& config, Padding& value) {
  if (config.is_string()) {
    value = snake_case(config.as_string());  // TensorFlow users write "SAME".
  } else if (!config.is_list()) {
    value = config.as_integer();
  } else {
    std::vector<Margins> margins;
    for (const Config& axis : config.items()) {
      const Config::Items pair = axis.is_list() ? axis.items() : Config::Items(2, axis);
      if (pair.size() != 2) expected("a [before, after] pair", axis);
      margins.push_back({pair[0].as_integer(), pair[1].as_integer()});
    }
    value = margins;
  }
}

Config to_config(DType value) { return std::string(to_string(value)); }
Config to_config(const DataFormat& value) { return value.name(); }

Config to_config(const Shape& value) {
  Config::Items sizes;
  for (const int64_t size : value) sizes.push_back(size == unknown ? Config() : size);
  return Config::list(sizes);
}

Config to_config(const Sizes& value) {
  Config::Items sizes;
  for (const int64_t size : value.values()) sizes.push_back(size == keep_size ? Config() : size);
  if (value.listed_axes() > 0) return Config::list(sizes);
  return value.empty() ? Config() : sizes[0];
}

Config to_config(const Numbers& value) {
  if (value.is_list) return to_config(value.values);
  return value.values.empty() ? Config() : value.values[0];
}

Config to_config(const Padding& value) {
  switch (value.mode()) {
    case Padding::Mode::valid: return "valid";
    case Padding::Mode::same: return "same";
    case Padding::Mode::causal: return "causal";
    case Padding::Mode::listed: break;
  }
  if (value.listed_axes() == 0) return value.expanded(1)[0].before;
  Config::Items pairs;
  for (const Margins& margins : value.expanded(value.listed_axes())) {
    pairs.push_back(Config::list({margins.before, margins.after}));
  }
  return Config::list(pairs);
}

}  // namespace tarn
