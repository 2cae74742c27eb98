#pragma once

#include <tarn/config.hpp>

#include <functional>

namespace tarn {

/// Binds options to the keys of a config. One function that names each key serves both reading and writing, so the two
/// cannot drift apart. When reading, a missing or null key leaves the option as it is.
///
///     void describe(Fields& fields, MyOptions& options) {
///       fields.required("units", options.units);
///       fields("use_bias", options.use_bias);
///     }
class Fields {
 public:
  /// For writing.
  Fields() = default;
  /// For reading.
  explicit Fields(const Config& config);

  /// A key that may be missing. T needs `from_config` and `to_config`.
  template <class T>
  void operator()(std::string_view key, T& value) {
    if (!is_reading_) {
      config_.set(key, to_config(value));
      return;
    }
    read(key, false, [&](const Config& config) { from_config(config, value); });
  }

  /// A key whose absence `finish` reports.
  template <class T>
  void required(std::string_view key, T& value) {
    if (!is_reading_) {
      config_.set(key, to_config(value));
      return;
    }
    read(key, true, [&](const Config& config) { from_config(config, value); });
  }

  /// A key that is written only when it differs from `usual`, for those that some versions of Keras lack.
  template <class T>
  void rare(std::string_view key, T& value, const Config& usual) {
    if (is_reading_ || to_config(value) != usual) (*this)(key, value);
  }

  /// A key that Keras lacks. Writing it marks the config as tarn's own.
  template <class T>
  void extension(std::string_view key, T& value, const Config& usual) {
    rare(key, value, usual);
    if (!is_reading_ && config_.contains(key)) mark_as_extended();
  }

  /// Says that Keras cannot read this config without the tarn_keras module.
  void mark_as_extended() { is_extended_ = true; }
  /// Reads `old_key` as `key`. Call it before `key` is read.
  void renamed(std::string_view old_key, std::string_view key);
  /// Keys that change no result.
  void ignore(std::initializer_list<std::string_view> keys);
  /// An option that tarn lacks: any value but null and `usual` is refused by name.
  void unsupported(std::string_view key, const Config& usual);

  /// Ends reading. An unread key close to a known one is an error with a suggestion, and another is a warning.
  void finish() const;
  /// The same, where every key bears on the result, so that any unread one is an error unless it is null.
  void finish_strictly() const;

  bool is_reading() const { return is_reading_; }
  bool is_extended() const { return is_extended_; }
  /// The object that is being read, or what has been written so far.
  const Config& config() const { return config_; }

 private:
  void read(std::string_view key, bool is_required, const std::function<void(const Config&)>& convert);

  Config config_ = Config::object();
  bool is_reading_ = false;
  bool is_extended_ = false;
  std::vector<std::string> known_;
  std::vector<std::string> missing_;
};

}  // namespace tarn
