#pragma once

#include <tarn/dtype.hpp>

#include <memory>
#include <string>
#include <vector>

namespace tarn {

class Backend;

/// Where a tensor lives and whose kernels work on it: "cpu", "reference", "cuda", "cuda:N" or a registered backend.
/// The first use of "cuda" loads its plug-in; if that fails, the error says why. The bare name is GPU 0, or under an
/// MPI launcher the GPU of this process's rank on its machine.
class Device {
 public:
  /// The default device.
  Device();
  /// An unknown name is an error that lists the known ones.
  Device(const std::string& name);
  Device(const char* name) : Device(std::string(name)) {}

  /// The device whose memory is the program's own, where files are read and results are shown.
  static Device host();

  /// Such as "cpu" or "cuda:1".
  std::string name() const;
  /// A line for people, with the instruction set in use.
  std::string description() const;
  /// Of convolutions and matrix products, for the whole process. It starts as float32, or on a CUDA device as TF32 if
  /// TARN_TF32=1. Asking a device for one that it lacks is an error.
  MatmulPrecision precision() const;
  void set_precision(MatmulPrecision precision) const;
  /// The device's memory and kernels, which live as long as the process.
  Backend& backend() const { return *backend_; }

  friend bool operator==(const Device&, const Device&) = default;

 private:
  explicit Device(Backend& backend) : backend_(&backend) {}

  Backend* backend_;
};

/// The backends registered so far. "cuda" is among them only after its first use.
std::vector<Device> devices();
/// The device of new tensors and weights; "cpu" at the start.
void set_default_device(Device device);
/// Makes a backend available under its name for the rest of the process.
void register_backend(std::unique_ptr<Backend> backend);

/// Registers the backend of a shared library that was made with <tarn/plugin.hpp>.
Device load_plugin(const std::string& path);

/// The threads that the cpu backend may use; at the start, OpenMP's default. OpenMP's own settings stay as they are.
void set_thread_count(int count);
/// The number that was set, or else OpenMP's default.
int thread_count();

/// This process's number, from 0, and the number of processes in the job.
struct Ranks {
  int rank = 0;
  int size = 1;
};

/// This process's place in an MPI job. The first call loads the plug-in and starts MPI, unless the program has, and
/// limits the threads to the rank's own cores, unless their number was chosen. A distributed `fit` calls it too.
Ranks join_ranks();

/// Whether convolution may use Winograd's algorithm, or on a GPU also the FFT; it may at the start.
void set_winograd_enabled(bool enabled);

}  // namespace tarn
