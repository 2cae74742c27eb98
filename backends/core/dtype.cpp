#include <tarn/dtype.hpp>

#include "backends/support/fail.hpp"

namespace tarn {

DType dtype_named(std::string_view name) {
  std::vector<std::string> names;
  for (const DTypeInfo& info : dtype_table) {
    if (info.name == name) return info.dtype;
    names.emplace_back(info.name);
  }
  fail("unknown dtype '{}'; expected one of {}", name, comma_separated(names));
}

}  // namespace tarn
