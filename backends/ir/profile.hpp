#pragma once

#include <tarn/ir/program.hpp>

#include <map>

namespace tarn {

/// While it lives, the ops that this thread runs are timed, whether captured or not.
class Profile {
 public:
  struct Row {
    double seconds = 0;
    double flops = 0;  ///< Those of the plain definition, whatever the algorithm.
    double bytes = 0;  ///< Of inputs and outputs.
  };

  Profile();
  Profile(const Profile&) = delete;
  Profile& operator=(const Profile&) = delete;
  ~Profile();

  static Profile* current();

  /// Runs `work`, and books its time, less that of the ops inside it, on `kernel`.
  void time(const ir::Kernel& kernel, Backend& backend, std::span<const In> inputs, std::span<const Out> outputs,
            const std::function<void()>& work);

  /// By the op's name and the shapes of one row of its first input and output.
  std::map<std::string, Row> rows;
  /// The threads that are doing what this one does.
  int threads = 1;

 private:
  Profile* outer_;
  double booked_ = 0;
};

inline void run_kernel(const ir::Kernel& kernel, Backend& backend, std::span<const In> inputs,
                       std::span<const Out> outputs) {
  if (Profile::current() == nullptr) {
    kernel.run(backend, inputs, outputs);
  } else {
    Profile::current()->time(kernel, backend, inputs, outputs, [&] { kernel.run(backend, inputs, outputs); });
  }
}

}  // namespace tarn
