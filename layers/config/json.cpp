// Config to and from text: the one file that includes nlohmann_json.

#include <tarn/config.hpp>

#include <nlohmann/json.hpp>

#include "backends/support/fail.hpp"
#include "layers/config/json_text.hpp"

namespace tarn {
namespace {

using Json = nlohmann::ordered_json;

class ConfigBuilder final : public Json::json_sax_t {
 public:
  Config result;

  bool null() override { return add(nullptr); }
  bool boolean(bool value) override { return add(value); }
  bool number_integer(int64_t value) override { return add(value); }
  bool number_unsigned(uint64_t value) override {
    return value > INT64_MAX ? add(static_cast<double>(value)) : add(static_cast<int64_t>(value));
  }
  bool number_float(double value, const std::string& token) override {
    if (token.ends_with(infinity_token)) return add(std::copysign(std::numeric_limits<double>::infinity(), value));
    return add(token.ends_with(nan_token) ? std::numeric_limits<double>::quiet_NaN() : value);
  }
  bool string(std::string& value) override { return add(std::move(value)); }
  bool binary(Json::binary_t& /*value*/) override { return false; }
  bool key(std::string& name) override {
    open_.back().members.emplace_back(std::move(name), nullptr);
    return true;
  }
  bool start_object(size_t /*size*/) override { return open(true); }
  bool start_array(size_t /*size*/) override { return open(false); }
  bool end_object() override { return close(); }
  bool end_array() override { return close(); }

  bool parse_error(size_t /*position*/, const std::string& /*token*/, const Json::exception& error) override {
    const std::string_view message = error.what();
    constexpr size_t longest_cause = 300;  // The library quotes the token, which may be huge.
    const size_t location = message.find(" at line ");
    if (location != std::string_view::npos) fail("malformed JSON{}", message.substr(location, longest_cause));
    fail("malformed JSON: {}", message.substr(message.find("] ") + 2, longest_cause));
  }

 private:
  struct Container {
    bool is_object;
    Config::Items items{};
    Config::Members members{};
  };

  bool add(Config value) {
    if (open_.empty()) {
      result = std::move(value);
    } else if (open_.back().is_object) {
      open_.back().members.back().second = std::move(value);
    } else {
      open_.back().items.push_back(std::move(value));
    }
    return true;
  }

  bool open(bool is_object) {
    constexpr size_t deepest = 200;
    if (open_.size() == deepest) fail("the JSON is nested deeper than {} levels, which is the limit", deepest);
    open_.push_back({is_object});
    return true;
  }

  bool close() {
    Container done = std::move(open_.back());
    open_.pop_back();
    if (!done.is_object) return add(Config::list(std::move(done.items)));
    const Config object = Config::object(std::move(done.members));
    // Keras wraps tuples, which mean the same as lists.
    if (object["class_name"] != "__tuple__") return add(object);
    if (object.contains("items")) return add(object["items"]);
    return add(object["config"].is_list() ? object["config"] : object["config"]["value"]);
  }

  std::vector<Container> open_;
};

std::string quoted(const std::string& text) { return Json(text).dump(-1, ' ', false, Json::error_handler_t::replace); }

std::string scalar_text(const Config& value) {
  if (value.is_string()) return quoted(value.as_string());
  if (value.is_bool()) return value.as_bool() ? "true" : "false";
  if (value.is_integer()) return std::to_string(value.as_integer());
  if (value.is_null()) return "null";
  const double number = value.as_number();
  if (std::isfinite(number)) return Json(number).dump();
  if (std::isnan(number)) return "NaN";
  return number > 0 ? "Infinity" : "-Infinity";
}

/// The library would write null for NaN and Infinity, where Keras writes and reads Python's words.
void write(const Config& value, int indent, int depth, std::string& text) {
  if (!value.is_list() && !value.is_object()) {
    text += scalar_text(value);
    return;
  }
  const size_t count = value.is_list() ? value.items().size() : value.members().size();
  const auto start_line = [&](int level) {
    if (indent >= 0) text.append("\n").append(static_cast<size_t>(indent) * level, ' ');
  };
  text += value.is_list() ? '[' : '{';
  for (size_t i = 0; i < count; ++i) {
    if (i > 0) text += indent >= 0 ? "," : ", ";
    start_line(depth + 1);
    if (value.is_object()) text += quoted(value.members()[i].first) + ": ";
    write(value.is_list() ? value.items()[i] : value.members()[i].second, indent, depth + 1, text);
  }
  if (count > 0) start_line(depth);
  text += value.is_list() ? ']' : '}';
}

}  // namespace

Config Config::parse(std::string_view text) {
  if (text.size() > most_config_bytes) fail("the config is larger than 64 MiB, which is the limit");
  std::string strict = decoded_json(text);
  if (strict.find_first_not_of(" \t\r\n") == std::string::npos) fail("the text is empty; expected JSON");
  make_strict(strict);
  ConfigBuilder builder;
  Json::sax_parse(strict, &builder, Json::input_format_t::json, true, true);
  return builder.result;
}

std::string Config::dump(int indent) const {
  std::string text;
  write(*this, indent, 0, text);
  return text;
}

}  // namespace tarn
