# Writes the source that lists the built-in optimizers, and appends it to the list of sources called `list_name`. Each
# file NAME_optimizer.cpp in that list defines the function NAME_optimizer, so a new optimizer needs no list edited.
function(tarn_list_optimizers list_name)
  set(names ${${list_name}})
  list(FILTER names INCLUDE REGEX "^training/optimizers/[a-z0-9_]+_optimizer\\.cpp$")
  list(TRANSFORM names REPLACE "^.*/(.*)\\.cpp$" "\\1")
  set(declarations "")
  foreach(name IN LISTS names)
    string(APPEND declarations "std::unique_ptr<OptimizerImpl> ${name}();  // NOLINT(readability-redundant-declaration)\n")
  endforeach()
  list(JOIN names ", " factories)

  set(source ${CMAKE_CURRENT_BINARY_DIR}/training/optimizers/builtin_optimizers.cpp)
  file(CONFIGURE OUTPUT ${source} @ONLY CONTENT [[
#include "framework/training/optimizers/builtin_optimizer.hpp"

namespace tarn {

@declarations@
std::vector<OptimizerFactory> builtin_optimizers() { return {@factories@}; }

}  // namespace tarn
]])
  set(${list_name} ${${list_name}} ${source} PARENT_SCOPE)
endfunction()
