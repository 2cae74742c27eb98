// The table of Keras's operators. An entry binds a node's options, such as "axis", and gives the function of its call.
#pragma once

#include <tarn/fields.hpp>
#include <tarn/ops.hpp>

#include <map>

#include "layers/keras_ops/operands.hpp"

namespace tarn::keras_ops {

using Function = std::function<Tensors(const Operands&)>;

struct Entry {
  const char* module;  ///< Within keras.src.ops.
  std::function<Function(Fields&)> bind;
  bool has_dtype_option = false;  ///< Whether "dtype" in its config is its own option, and not a layer's policy.
};
using Table = std::map<std::string, Entry>;

void add_math_operators(Table& table);
void add_network_operators(Table& table);
void add_shape_operators(Table& table);

using Integers = std::vector<int64_t>;
using OptionalAxis = std::optional<int64_t>;

/// The option `key`, or `usual` if it is missing or null.
template <class T>
T option(Fields& fields, std::string_view key, T usual) {
  fields(key, usual);
  return usual;
}

template <class T>
T required(Fields& fields, std::string_view key) {
  T value{};
  fields.required(key, value);
  return value;
}

/// Whether the option is given as null, which for an axis differs from leaving it out.
inline bool is_given_as_null(const Fields& fields, std::string_view key) {
  return fields.config().contains(key) && fields.config()[key].is_null();
}

/// An operator with one output. `bind` reads the options, and gives a function of the Operands.
template <class Bind>
Entry of_operands(const char* module, Bind bind) {
  return {module, [bind](Fields& fields) -> Function {
            return [function = bind(fields)](const Operands& in) { return Tensors{function(in)}; };
          }};
}

/// The same, where `bind` gives a function of one tensor.
template <class Bind>
Entry of_tensor(const char* module, Bind bind) {
  return of_operands(module, [bind](Fields& fields) {
    return [function = bind(fields)](const Operands& in) { return function(in.x()); };
  });
}

/// An operator without options.
inline Entry plain(const char* module, const std::function<Tensor(const Operands&)>& function) {
  return of_operands(module, [function](Fields& /*fields*/) { return function; });
}

inline Entry with_dtype_option(Entry entry) {
  entry.has_dtype_option = true;
  return entry;
}

}  // namespace tarn::keras_ops
