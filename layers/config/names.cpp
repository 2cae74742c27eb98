#include "layers/config/names.hpp"

#include <algorithm>
#include <numeric>
#include <set>
#include <utility>

namespace tarn {
namespace {

thread_local WarningScope* innermost_scope = nullptr;

// Not <cctype>, whose answers depend on the host program's locale.
bool is_upper(char letter) { return letter >= 'A' && letter <= 'Z'; }
bool is_lower(char letter) { return letter >= 'a' && letter <= 'z'; }
char to_lower(char letter) { return is_upper(letter) ? static_cast<char>(letter - 'A' + 'a') : letter; }

/// Insertions, deletions, replacements and swaps of neighbours, ignoring case.
size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<size_t> older;
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  const auto same = [&](size_t i, size_t j) { return to_lower(a[i - 1]) == to_lower(b[j - 1]); };
  for (size_t i = 1; i <= a.size(); ++i) {
    std::vector<size_t> next(row.size(), i);
    for (size_t j = 1; j <= b.size(); ++j) {
      next[j] = std::min({row[j] + 1, next[j - 1] + 1, row[j - 1] + (same(i, j) ? 0 : 1)});
      if (i > 1 && j > 1 && same(i, j - 1) && same(i - 1, j)) next[j] = std::min(next[j], older[j - 2] + 1);
    }
    older = std::exchange(row, std::move(next));
  }
  return row.back();
}

bool has_users_package(const Config& name) {
  return name.is_string() && name.as_string().find('>') != std::string::npos && !name.as_string().starts_with("tarn>");
}

bool is_keras_module(const std::string& module) {
  const std::string package = module.substr(0, module.find('.'));
  return package == "keras" || package == "keras_core" || package == "tf_keras" || package == "tensorflow" ||
         package == "tarn_keras";
}

}  // namespace

std::string snake_case(std::string_view name) {
  std::string result;
  for (size_t i = 0; i < name.size(); ++i) {
    const bool starts_word = i + 1 < name.size() && is_lower(name[i + 1]);
    if (i > 0 && is_upper(name[i]) && (starts_word || is_lower(name[i - 1]))) result += '_';
    result += to_lower(name[i]);
  }
  return result;
}

std::string without_package(const std::string& name) { return name.substr(name.rfind('>') + 1); }

std::string closest(std::string_view word, const std::vector<std::string>& known) {
  constexpr size_t long_word = 7;  // Two edits would turn a shorter word into too many others.
  size_t allowed = word.size() < long_word ? 1 : 2;
  std::string best;
  for (const std::string& candidate : known) {
    if (word.size() > candidate.size() + allowed) continue;
    const size_t distance = edit_distance(word, candidate);
    if (distance < allowed || (distance == allowed && best.empty())) {
      best = candidate;
      allowed = distance;
    }
  }
  return best;
}

std::string suggestion(std::string_view word, const std::vector<std::string>& known) {
  const std::string best = closest(word, known);
  return best.empty() ? "" : fmt::format(" (did you mean '{}'?)", best);
}

std::string shown(const Config& value) {
  constexpr size_t longest = 80;
  std::string text = value.dump();
  if (text.size() <= longest) return text;
  text.resize(longest);
  while (static_cast<unsigned char>(text.back()) >= 0x80) text.pop_back();  // Never half a character.
  return text + "...";
}

int choice_of(std::string_view key, std::string_view value, const std::vector<std::string>& choices) {
  const auto found = std::find(choices.begin(), choices.end(), value);
  if (found == choices.end()) fail("{} is '{}'; expected one of {}", key, value, comma_separated(choices));
  return static_cast<int>(found - choices.begin());
}

void check_options_are_nested(const Config& description) {
  static const std::set<std::string> outer{"class_name", "module", "registered_name", "shared_object_id"};
  if (!description.is_object() || description.contains("config")) return;
  for (const auto& [key, value] : description.members()) {
    if (!outer.contains(key) && !value.is_null()) {
      fail("the key '{}' stands beside class_name; options belong in an object under the key 'config'", key);
    }
  }
}

bool describes_users_object(const Config& description) {
  if (description.is_string()) return has_users_package(description);
  if (description["class_name"] == "function") return has_users_package(description["config"]);
  const Config& module = description["module"];
  if (module.is_string() && !module.as_string().empty()) return !is_keras_module(module.as_string());
  // Keras leaves the module null for a class of the main script, and gives no public class a registered name.
  const Config& registered = description["registered_name"];
  if (registered.is_string()) return !registered.as_string().starts_with("tarn>");
  return has_users_package(description["class_name"]);
}

NamedConfig::NamedConfig(const Config& description)
    : is_users(describes_users_object(description)), is_builtin(description[builtin_key] == true) {
  if (description.is_string()) {
    name = description.as_string();
  } else if (description["class_name"] == "function" && description["config"].is_string()) {
    name = description["config"].as_string();
    is_function = true;
  } else if (description["class_name"].is_string()) {
    const bool is_registered = is_users && has_users_package(description["registered_name"]);
    name = description[is_registered ? "registered_name" : "class_name"].as_string();
    check_options_are_nested(description);
    if (!description["config"].is_null()) options = description["config"];
  } else {
    fail("expected a name or an object with a class_name, got {}", shown(description));
  }
}

std::string NamedConfig::users_name() const { return name.find('>') == std::string::npos ? "Custom>" + name : name; }

void NamedConfig::require_keras_class(std::string_view kind) const {
  if (is_users || is_function) {
    fail("the {} '{}' is the model author's own, and its code is not in the file", kind, name);
  }
}

Config keras_function(const std::string& name) {
  return Config::object(
      {{"module", "builtins"}, {"class_name", "function"}, {"config", name}, {"registered_name", "function"}});
}

Config keras_object(std::string_view module, std::string_view class_name, const Config& options) {
  return Config::object({{"module", std::string(module)},
                         {"class_name", std::string(class_name)},
                         {"config", options},
                         {"registered_name", nullptr}});
}

WarningScope::WarningScope() : outer_(std::exchange(innermost_scope, this)) {}

WarningScope::~WarningScope() {
  innermost_scope = outer_;
  for (const std::string& message : messages) warn(place.empty() ? message : place + ": " + message);
}

bool WarningScope::is_open() { return innermost_scope != nullptr; }

void warn(const std::string& message) {
  if (innermost_scope != nullptr) innermost_scope->messages.push_back(message);
}

}  // namespace tarn
