#pragma once

#include <tarn/numbers.hpp>
#include <tarn/shape.hpp>
#include <tarn/window.hpp>

#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

namespace tarn {

/// A JSON value. Objects keep their order, and copies are cheap.
///
///     Config config = Config::parse(R"({"units": 10})");
///     config.set("activation", "relu");
///     const int64_t units = config["units"].as_integer();
class Config {
 public:
  using Items = std::vector<Config>;
  using Members = std::vector<std::pair<std::string, Config>>;

  Config() = default;
  Config(std::nullptr_t) {}
  template <std::integral T>
  Config(T value) : value_(static_cast<std::conditional_t<std::is_same_v<T, bool>, bool, int64_t>>(value)) {}
  Config(std::floating_point auto value) : value_(static_cast<double>(value)) {}
  Config(std::string value) : value_(std::make_shared<const std::string>(std::move(value))) {}
  Config(const char* value) : Config(std::string(value)) {}
  /// A JSON array and a JSON object.
  static Config list(Items items = {});
  static Config object(Members members = {});

  /// Reads JSON as people save it: UTF-8 or UTF-16, with comments, trailing commas, NaN and Infinity.
  static Config parse(std::string_view text);
  /// On one line unless `indent` is 0 or more.
  std::string dump(int indent = -1) const;

  bool is_null() const { return value_.index() == 0; }
  bool is_bool() const { return std::holds_alternative<bool>(value_); }
  bool is_number() const { return is_integer() || std::holds_alternative<double>(value_); }
  bool is_integer() const { return std::holds_alternative<int64_t>(value_); }
  bool is_string() const { return std::holds_alternative<Shared<std::string>>(value_); }
  bool is_list() const { return std::holds_alternative<Shared<Items>>(value_); }
  bool is_object() const { return std::holds_alternative<Shared<Members>>(value_); }

  /// A value of another kind is an error that shows it. 3.0 counts as an integer.
  bool as_bool() const;
  int64_t as_integer() const;
  double as_number() const;
  const std::string& as_string() const;
  const Items& items() const;
  const Members& members() const;

  /// Whether this is an object with that key.
  bool contains(std::string_view key) const;
  /// Null if this is not an object or has no such key.
  const Config& operator[](std::string_view key) const;
  /// A null Config becomes an object first.
  void set(std::string_view key, Config value);
  /// A missing key is no error.
  void erase(std::string_view key);

  /// Numbers are equal by value, whether integer or not.
  bool operator==(const Config& other) const;

 private:
  template <class T>
  using Shared = std::shared_ptr<const T>;
  std::variant<std::monostate, bool, int64_t, double, Shared<std::string>, Shared<Items>, Shared<Members>> value_;
};

// Conversions for Fields. Overload this pair for your own types.
void from_config(const Config& config, bool& value);
void from_config(const Config& config, int64_t& value);
void from_config(const Config& config, double& value);
void from_config(const Config& config, std::string& value);
void from_config(const Config& config, DType& value);
void from_config(const Config& config, Shape& value);
void from_config(const Config& config, Sizes& value);
void from_config(const Config& config, Numbers& value);  ///< Nested lists are flattened.
void from_config(const Config& config, Padding& value);
void from_config(const Config& config, DataFormat& value);
inline void from_config(const Config& config, Config& value) { value = config; }

inline Config to_config(const Config& value) { return value; }
Config to_config(std::same_as<std::string> auto const& value) { return value; }
Config to_config(std::integral auto value) { return value; }
Config to_config(std::floating_point auto value) { return value; }
Config to_config(DType value);
Config to_config(const Shape& value);
Config to_config(const Sizes& value);
Config to_config(const Numbers& value);
Config to_config(const Padding& value);
Config to_config(const DataFormat& value);

template <class T>
void from_config(const Config& config, std::optional<T>& value) {
  from_config(config, value.emplace());
}

/// A single value counts as a list of one.
template <class T>
void from_config(const Config& config, std::vector<T>& values) {
  values.clear();
  if (!config.is_list()) {
    from_config(config, values.emplace_back());
    return;
  }
  for (const Config& item : config.items()) from_config(item, values.emplace_back());
}

template <class T>
Config to_config(const std::vector<T>& values) {
  Config::Items items;
  items.reserve(values.size());
  for (const T& value : values) items.push_back(to_config(value));
  return Config::list(std::move(items));
}

template <class T>
Config to_config(const std::optional<T>& value) {
  return value ? to_config(*value) : Config();
}

}  // namespace tarn
