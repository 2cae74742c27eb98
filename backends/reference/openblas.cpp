#include "backends/reference/openblas.hpp"

#include <dlfcn.h>
#include <sys/auxv.h>

namespace tarn::reference {

Dgemm* openblas_dgemm() {
#ifdef TARN_OPENBLAS_FOLDER
  static Dgemm* const function = []() -> Dgemm* {
    const bool has_dynamic_loader = getauxval(AT_BASE) != 0;
    for (const char* name : {TARN_OPENBLAS_FOLDER "/libopenblas.so.0", "libopenblas.so.0"}) {
      void* library = has_dynamic_loader ? dlopen(name, RTLD_NOW | RTLD_LOCAL) : nullptr;
      if (library != nullptr) return reinterpret_cast<Dgemm*>(dlsym(library, "cblas_dgemm"));
    }
    return nullptr;
  }();
  return function;
#else
  return nullptr;
#endif
}

}  // namespace tarn::reference
