#include <mpi.h>
#include <sched.h>

#include <tarn/plugin.hpp>

#include <cstdlib>
#include <cstring>
#include <optional>
#include <vector>

#include "backends/core/communicator.hpp"
#include "backends/support/fail.hpp"

namespace tarn {
namespace {

/// MPI counts in ints.
constexpr int64_t longest_message = int64_t{1} << 27;

void check(int status, const char* call) {
  if (status == MPI_SUCCESS) return;
  char text[MPI_MAX_ERROR_STRING] = "";
  int length = 0;
  MPI_Error_string(status, text, &length);
  fail("{} failed, perhaps because another rank has died: {}", call, text);
}

/// Training may run on another thread than the one that started MPI, though on only one at a time.
void check_thread_level() {
  int level = 0;
  int is_main = 0;
  check(MPI_Query_thread(&level), "MPI_Query_thread");
  check(MPI_Is_thread_main(&is_main), "MPI_Is_thread_main");
  if (is_main != 0 || level >= MPI_THREAD_SERIALIZED) return;
  fail(
      "MPI may only be called by the thread that started it; train on that thread, or start MPI with MPI_Init_thread "
      "and MPI_THREAD_SERIALIZED");
}

/// What a launcher has told this process about its job.
struct Launch {
  const char* variable;
  int least_size;
};

/// From the first launcher that has left its mark: Open MPI's, MPICH's and Intel's, MVAPICH's, Slurm's, or any that
/// speaks PMIx, which gives only the rank.
std::optional<Launch> find_launch() {
  for (const char* name : {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "MV2_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS"}) {
    if (const char* size = std::getenv(name)) return Launch{name, std::atoi(size)};
  }
  if (const char* rank = std::getenv("PMIX_RANK")) return Launch{"PMIX_RANK", std::atoi(rank) + 1};
  return std::nullopt;
}

/// Under another MPI's launcher, each process would take itself for a whole job, train alone and write the same files.
void check_launcher(const std::optional<Launch>& launch, int size) {
  if (size > 1 || !launch || launch->least_size <= 1) return;
  char library[MPI_MAX_LIBRARY_VERSION_STRING] = "";
  int length = 0;
  MPI_Get_library_version(library, &length);
  const std::string_view name(library, std::strcspn(library, ",\n"));
  fail(
      "{} says that this process is one of several, but MPI finds it alone. tarn was built with {}; start it with that "
      "MPI's own mpirun, or with srun --mpi=pmix",
      launch->variable, name);
}

class MpiCommunicator final : public Communicator {
 public:
  MpiCommunicator() {
    const std::optional<Launch> launch = find_launch();
    int is_started = 0;
    check(MPI_Initialized(&is_started), "MPI_Initialized");
    if (is_started == 0) {
      int provided = 0;
      check(MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &provided), "MPI_Init_thread");
    }
    check_thread_level();
    // Copies keep these messages apart from a host program's, and the two kinds of all-reduce from each other.
    for (MPI_Comm* group : {&blocking_, &background_}) {
      check(MPI_Comm_dup(MPI_COMM_WORLD, group), "MPI_Comm_dup");
      check(MPI_Comm_set_errhandler(*group, MPI_ERRORS_RETURN), "MPI_Comm_set_errhandler");
    }
    check(MPI_Comm_rank(blocking_, &rank_), "MPI_Comm_rank");
    check(MPI_Comm_size(blocking_, &size_), "MPI_Comm_size");
    check_launcher(launch, size_);
    cores_ = share_of_cores();
    owns_mpi_ = is_started == 0;
    if (!owns_mpi_) abort_in_finalize_after_failure();
    on_exit(leave, this);
  }

  int rank() const override { return rank_; }
  int size() const override { return size_; }
  int cores() const override { return cores_; }
  void note_failure() override { has_failed_ = true; }

  std::string broadcast(std::string bytes) override {
    check_thread_level();
    int64_t length = std::ssize(bytes);
    check(MPI_Bcast(&length, 1, MPI_INT64_T, 0, blocking_), "MPI_Bcast");
    bytes.resize(length);
    for (int64_t done = 0; done < length; done += longest_message) {
      check(MPI_Bcast(&bytes[done], static_cast<int>(std::min(longest_message, length - done)), MPI_BYTE, 0, blocking_),
            "MPI_Bcast");
    }
    return bytes;
  }

  /// Both kinds of all-reduce send from a copy. With MPI_IN_PLACE, Open MPI takes a binomial tree, in which the busiest
  /// of 8 ranks sends 3 times the message, against 1.75 times.
  void sum(std::span<double> values) override {
    const std::vector<double> own(values.begin(), values.end());
    for (int64_t done = 0; done < std::ssize(values); done += longest_message) {
      const auto count = static_cast<int>(std::min(longest_message, std::ssize(values) - done));
      check(MPI_Allreduce(&own[done], &values[done], count, MPI_DOUBLE, MPI_SUM, blocking_), "MPI_Allreduce");
    }
  }

  void start_sum(void* values, int64_t count, bool is_double) override {
    const int64_t element_bytes = is_double ? sizeof(double) : sizeof(float);
    char* const totals = static_cast<char*>(values);
    const std::vector<char>& own = sent_.emplace_back(totals, totals + count * element_bytes);
    for (int64_t done = 0; done < count; done += longest_message) {
      const auto length = static_cast<int>(std::min(longest_message, count - done));
      MPI_Request& request = pending_.emplace_back();
      check(MPI_Iallreduce(&own[done * element_bytes], totals + done * element_bytes, length,
                           is_double ? MPI_DOUBLE : MPI_FLOAT, MPI_SUM, background_, &request),
            "MPI_Iallreduce");
    }
  }

  void poll() override {
    int is_done = 0;
    if (!pending_.empty()) {
      check(MPI_Testall(static_cast<int>(pending_.size()), pending_.data(), &is_done, MPI_STATUSES_IGNORE),
            "MPI_Testall");
    }
    if (is_done != 0) pending_.clear();
  }

  void finish_sums() override {
    if (!pending_.empty()) {
      check(MPI_Waitall(static_cast<int>(pending_.size()), pending_.data(), MPI_STATUSES_IGNORE), "MPI_Waitall");
    }
    pending_.clear();
    sent_.clear();
  }

 private:
  /// A host program that catches tarn's error would go on to MPI_Finalize, and wait there for ranks that wait for it.
  /// The first thing that MPI_Finalize does is to delete the attributes of MPI_COMM_SELF.
  void abort_in_finalize_after_failure() {
    const auto on_delete = [](MPI_Comm /*group*/, int /*key*/, void* self, void* /*extra*/) {
      const auto* own = static_cast<const MpiCommunicator*>(self);
      if (!own->has_failed_ || own->size_ == 1) return MPI_SUCCESS;
      std::fflush(nullptr);
      return MPI_Abort(MPI_COMM_WORLD, 1);
    };
    int key = 0;
    check(MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, on_delete, &key, nullptr), "MPI_Comm_create_keyval");
    check(MPI_Comm_set_attr(MPI_COMM_SELF, key, this), "MPI_Comm_set_attr");
  }

  /// Finalizing waits for every rank, so after a failure it would hang. A status above 128 tells of a signal, on which
  /// all ranks have agreed to stop.
  static void leave(int status, void* self) {
    const auto* own = static_cast<MpiCommunicator*>(self);
    int is_finished = 0;
    MPI_Finalized(&is_finished);
    if (is_finished != 0) return;
    std::fflush(nullptr);
    const bool has_failed = own->has_failed_ || (status != 0 && status <= 128);
    if (has_failed && own->size_ > 1) {
      MPI_Abort(MPI_COMM_WORLD, std::max(status, 1));
    } else if (own->owns_mpi_) {
      MPI_Finalize();
    }
  }

  /// The cores that this rank is bound to, divided among the ranks of its machine that share any of them.
  int share_of_cores() const {
    cpu_set_t own;
    CPU_ZERO(&own);
    sched_getaffinity(0, sizeof(own), &own);
    MPI_Comm machine = MPI_COMM_NULL;
    int neighbours = 1;
    check(MPI_Comm_split_type(blocking_, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &machine), "MPI_Comm_split_type");
    check(MPI_Comm_size(machine, &neighbours), "MPI_Comm_size");
    std::vector<cpu_set_t> all(neighbours);
    check(MPI_Allgather(&own, sizeof(own), MPI_BYTE, all.data(), sizeof(own), MPI_BYTE, machine), "MPI_Allgather");
    check(MPI_Comm_free(&machine), "MPI_Comm_free");
    int sharers = 0;
    for (cpu_set_t& other : all) {
      CPU_AND(&other, &other, &own);
      sharers += CPU_COUNT(&other) > 0 ? 1 : 0;
    }
    return std::max(1, CPU_COUNT(&own) / std::max(sharers, 1));
  }

  MPI_Comm blocking_ = MPI_COMM_NULL;
  MPI_Comm background_ = MPI_COMM_NULL;
  int rank_ = 0;
  int size_ = 1;
  int cores_ = 1;
  bool owns_mpi_ = false;
  bool has_failed_ = false;
  std::vector<MPI_Request> pending_;
  std::vector<std::vector<char>> sent_;  ///< What the all-reduces since the last `finish_sums` read.
};

}  // namespace
}  // namespace tarn

extern "C" int tarn_plugin_version() { return tarn::plugin_interface_version; }
extern "C" tarn::Communicator* tarn_make_communicator() { return new tarn::MpiCommunicator; }
