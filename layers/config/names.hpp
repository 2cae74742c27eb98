#pragma once

// Names in configs: looking them up, suggesting them, and reporting those that are not understood.

#include <tarn/config.hpp>

#include <algorithm>
#include <map>
#include <mutex>
#include <set>

#include "backends/support/fail.hpp"

namespace tarn {

/// Keras's rule, with its oddities: ReLU gives re_lu, and Conv2DTranspose conv2d_transpose.
std::string snake_case(std::string_view name);
/// "tarn>MinPooling2D" gives "MinPooling2D".
std::string without_package(const std::string& name);
/// The known word that `word` is most likely a typo for, or an empty string.
std::string closest(std::string_view word, const std::vector<std::string>& known);
/// " (did you mean 'x'?)", or an empty string.
std::string suggestion(std::string_view word, const std::vector<std::string>& known);
/// A value for an error message, cut short if it is long.
std::string shown(const Config& value);
/// Which of `choices` the option `key` holds; anything else is an error.
int choice_of(std::string_view key, std::string_view value, const std::vector<std::string>& choices);

/// Refuses {"class_name": "SGD", "momentum": 0.9}, whose option would be lost.
void check_options_are_nested(const Config& description);

/// A Keras object, given as a bare name, a function object or {"class_name": ..., "config": ...}.
struct NamedConfig {
  explicit NamedConfig(const Config& description);

  /// The name under which a C++ program registers its version of a user's object: Keras's "package>name", in which
  /// the package is "Custom" unless the author chose one.
  std::string users_name() const;
  /// Refuses a user's object, for a kind that Keras has only as classes and of which a C++ program can register none.
  void require_keras_class(std::string_view kind) const;

  std::string name;
  Config options = Config::object();
  bool is_function = false;
  /// Whether the description says that this is the work of the model's author, whatever its name. Keras marks every
  /// such class, but a function only if it was registered.
  bool is_users = false;
  /// Whether it says that the built-in class is meant, even if the program has registered one of that name.
  bool is_builtin = false;
};

/// Stands beside "class_name", where Keras ignores it, and sets `NamedConfig::is_builtin`.
inline constexpr const char* builtin_key = "tarn_is_builtin";

inline Config marked_as_builtin(Config description) {
  description.set(builtin_key, true);
  return description;
}

/// `NamedConfig::is_users`, for any value.
bool describes_users_object(const Config& description);

/// The form in which Keras 3 saves an object of its own.
Config keras_object(std::string_view module, std::string_view class_name, const Config& options);
/// The form in which it saves any function.
Config keras_function(const std::string& name);

/// Collects this thread's warnings while it lives.
class WarningScope {
 public:
  WarningScope();
  WarningScope(const WarningScope&) = delete;
  WarningScope& operator=(const WarningScope&) = delete;
  /// Passes the messages on to the enclosing scope, behind `place` if that is set.
  ~WarningScope();

  /// Without one, a warning would reach nobody.
  static bool is_open();

  std::vector<std::string> messages;
  std::string place;

 private:
  WarningScope* outer_;
};

/// Adds a message to the innermost WarningScope of this thread.
void warn(const std::string& message);

/// Entries by name, safe to use from many threads.
template <class Entry>
class Catalog {
 public:
  using Entries = std::map<std::string, Entry>;

  /// `kind` is what errors call an entry. The first release had the `reserved` names built in. A program may have
  /// registered any other, so its entry wins over the built-in one among the `open` names.
  Catalog(std::string kind, Entries reserved, Entries open = {})
      : kind_(std::move(kind)), reserved_(std::move(reserved)), open_(std::move(open)) {}

  /// A user's entry may replace an earlier one of theirs.
  void add(const std::string& name, Entry entry) {
    if (is_reserved(name)) {
      fail("the {} name '{}' is built in; register yours under another, such as 'Custom>{}'", kind_, name, name);
    }
    const std::lock_guard lock(mutex_);
    users_.insert_or_assign(name, std::move(entry));
  }

  bool is_reserved(const std::string& name) const { return reserved_.contains(name); }
  bool is_registered(const std::string& name) const { return find_registered(name).has_value(); }
  /// Whether `find` gives a built-in entry.
  bool is_builtin(const std::string& name) const { return find_builtin(name) && !is_registered(name); }

  std::optional<Entry> find_builtin(const std::string& name) const {
    return is_reserved(name) ? find_in(reserved_, name) : find_in(open_, name);
  }

  std::optional<Entry> find(const std::string& name) const {
    std::optional<Entry> entry = find_registered(name);
    return entry ? entry : find_builtin(name);
  }

  Entry at(const std::string& name) const {
    if (std::optional<Entry> entry = find(name)) return *entry;
    fail("unknown {} '{}'{}", kind_, name, suggestion(name, names()));
  }

  /// What a user registered as "package>name", or as the bare name. It is never a built-in entry.
  std::optional<Entry> find_users(const std::string& full_name) const {
    std::optional<Entry> entry = find_registered(full_name);
    return entry ? entry : find_registered(without_package(full_name));
  }

  Entry users_entry(const std::string& full_name) const {
    if (std::optional<Entry> entry = find_users(full_name)) return *entry;
    refuse_users(full_name);
  }

  [[noreturn]] void refuse_users(const std::string& full_name) const {
    fail("the {} '{}' is the model author's own, and its code is not in the file; in C++, register yours as '{}'",
         kind_, without_package(full_name), full_name);
  }

  /// Sorted.
  std::vector<std::string> names() const {
    const std::lock_guard lock(mutex_);
    std::set<std::string> all;
    for (const Entries* entries : {&reserved_, &open_, &users_}) {
      for (const auto& entry : *entries) all.insert(entry.first);
    }
    return {all.begin(), all.end()};
  }

 private:
  static std::optional<Entry> find_in(const Entries& entries, const std::string& name) {
    const auto entry = entries.find(name);
    return entry == entries.end() ? std::nullopt : std::optional(entry->second);
  }

  std::optional<Entry> find_registered(const std::string& name) const {
    const std::lock_guard lock(mutex_);
    return find_in(users_, name);
  }

  std::string kind_;
  const Entries reserved_;
  const Entries open_;
  mutable std::mutex mutex_;  ///< Guards `users_`.
  Entries users_;
};

}  // namespace tarn
