#include "backends/core/communicator.hpp"

#include <tarn/device.hpp>

#include <cstdlib>

#include "backends/core/settings.hpp"
#include "backends/support/fail.hpp"
#include "backends/support/shared_library.hpp"

namespace tarn {

Communicator& communicator() {
  static Communicator* const joined = in_context("distributed training", [] {
    const std::string path = SharedLibrary::find("libtarn_mpi.so");
    if (path.empty()) {
      fail("libtarn_mpi.so was not found; build tarn where MPI is installed, or add its folder to TARN_PLUGIN_PATH");
    }
    Communicator* made = SharedLibrary(path).function<Communicator*()>("tarn_make_communicator")();
    if (!is_thread_count_chosen() && std::getenv("OMP_NUM_THREADS") == nullptr) set_thread_count(made->cores());
    return made;
  });
  return *joined;
}

Ranks join_ranks() { return {communicator().rank(), communicator().size()}; }

}  // namespace tarn
