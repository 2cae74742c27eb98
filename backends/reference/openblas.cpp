#include "backends/reference/openblas.hpp"

#include <dlfcn.h>
#include <sys/auxv.h>
#include <sys/resource.h>

#include <initializer_list>

namespace tarn::reference {

#ifdef TARN_OPENBLAS_FOLDER
namespace {

/// OpenBLAS reserves 128 MiB for each thread, its own and its callers', and retries for ever if that is refused.
bool is_memory_capped() {
  rlimit address_space{};
  rlimit data{};
  getrlimit(RLIMIT_AS, &address_space);
  getrlimit(RLIMIT_DATA, &data);
  return address_space.rlim_cur != RLIM_INFINITY || data.rlim_cur != RLIM_INFINITY;
}

Dgemm* load_dgemm() {
  const bool has_dynamic_loader = getauxval(AT_BASE) != 0;
  if (!has_dynamic_loader || is_memory_capped()) return nullptr;
  for (const char* name : {TARN_OPENBLAS_FOLDER "/libopenblas.so.0", "libopenblas.so.0"}) {
    if (void* library = dlopen(name, RTLD_NOW | RTLD_LOCAL)) {
      return reinterpret_cast<Dgemm*>(dlsym(library, "cblas_dgemm"));
    }
  }
  return nullptr;
}

}  // namespace

Dgemm* openblas_dgemm() {
  static Dgemm* const function = load_dgemm();
  return function;
}
#else
Dgemm* openblas_dgemm() { return nullptr; }
#endif

}  // namespace tarn::reference
