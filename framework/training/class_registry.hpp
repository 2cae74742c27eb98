#pragma once

// Finds the classes of optimizers, schedules and metrics by name, and gives a user's class its saved form.

#include <tarn/fields.hpp>

#include <memory>
#include <typeinfo>

#include "layers/config/names.hpp"

namespace tarn {

/// The built-in classes that derive from `Impl`, and those that the user has registered.
template <class Impl>
class ClassRegistry {
 public:
  using Factory = std::function<std::unique_ptr<Impl>()>;
  /// Gives the same key for all spellings of a name, such as "RMSprop" and "rmsprop".
  using Spelling = std::string (*)(std::string_view);

  /// `kind` is what errors call a class. A user's class may take the name of an `open` one, as in Catalog.
  ClassRegistry(const std::string& kind, const std::vector<Factory>& reserved, Spelling spelling,
                const std::vector<Factory>& open = {})
      : kind_(kind), spelling_(spelling), catalog_(kind, by_key(reserved), by_key(open)) {}

  void add(const Factory& make) {
    const std::unique_ptr<Impl> instance = make ? make() : nullptr;
    if (!instance) fail("the function that is registered makes no {}", kind_);
    const std::string name = instance->class_name();
    if (without_package(name).empty()) fail("the {} that is registered has no class name", kind_);
    if (catalog_.is_reserved(key_of(name))) {
      fail("the {} name '{}' is built in; give yours another, such as 'Custom>{}'", kind_, name, name);
    }
    catalog_.add(key_of(name), make);
  }

  /// A new instance with default options, or null. What a file marks as its author's own is never a built-in class.
  std::unique_ptr<Impl> find(const NamedConfig& named) const {
    if (named.is_function) return nullptr;
    const std::string key = key_of(without_package(named.name));
    std::optional<Factory> make = named.is_builtin ? catalog_.find_builtin(key) : catalog_.find(key);
    if (named.is_users) make = catalog_.find_users(key_of(named.users_name()));
    return make ? (*make)() : nullptr;
  }

  /// The same, where an unknown name is an error.
  std::unique_ptr<Impl> make(const NamedConfig& named) const {
    if (std::unique_ptr<Impl> instance = find(named)) return instance;
    if (named.is_users || named.is_function) refuse_users(named);
    const std::vector<std::string> known = catalog_.names();
    fail("unknown {} '{}'{}; expected one of {}", kind_, named.name, suggestion(key_of(named.name), known),
         comma_separated(known));
  }

  /// Fails, and says how to register the class.
  [[noreturn]] void refuse_users(const NamedConfig& named) const { catalog_.refuse_users(named.users_name()); }

  /// False for a user's class, even if it has the name of a built-in one.
  bool is_builtin(const Impl& instance) const {
    const std::optional<Factory> make = catalog_.find_builtin(key_of(instance.class_name()));
    if (!make) return false;
    const std::unique_ptr<Impl> made = (*make)();
    const Impl& builtin = *made;
    return typeid(builtin) == typeid(instance);
  }

  bool is_registered(const std::string& name) const { return catalog_.is_registered(key_of(name)); }
  bool has_builtin(const std::string& name) const { return catalog_.find_builtin(key_of(name)).has_value(); }

 private:
  /// The package in "package>Name" keeps its spelling.
  std::string key_of(const std::string& name) const {
    const std::string own_name = without_package(name);
    return name.substr(0, name.size() - own_name.size()) + spelling_(own_name);
  }

  std::map<std::string, Factory> by_key(const std::vector<Factory>& factories) const {
    std::map<std::string, Factory> entries;
    for (const Factory& factory : factories) entries.emplace(key_of(factory()->class_name()), factory);
    return entries;
  }

  std::string kind_;
  Spelling spelling_;
  Catalog<Factory> catalog_;
};

/// The factory of a class that needs no arguments.
template <class Impl>
std::unique_ptr<Impl> make_default() {
  return std::make_unique<Impl>();
}

/// The options that `describe` writes.
template <class Impl>
Config written_options(Impl& instance) {
  Fields fields;
  in_context(instance.class_name(), [&] { instance.describe(fields); });
  return fields.config();
}

/// The form in which Keras 3 saves an object of the user's.
inline Config users_object(const std::string& class_name, const Config& options) {
  return Config::object({{"module", nullptr},
                         {"class_name", without_package(class_name)},
                         {"config", options},
                         {"registered_name", class_name}});
}

}  // namespace tarn
