// Writes when each kernel of a program ran, those inside CUDA graphs included, without needing Nsight on the machine:
//
//   CUDA_INJECTION64_PATH=libtarn_timeline.so TARN_TIMELINE=kernels.csv tarn bench model.json --device cuda
//
// It appends one row for each kernel: start and duration in microseconds, stream, blocks, and name.

#include <cupti.h>
#include <cxxabi.h>

#include <cstdio>
#include <cstdlib>
#include <memory>

namespace {

/// Later versions of the record only append to this one.
using KernelRecord = CUpti_ActivityKernel9;

std::FILE* output = nullptr;
uint64_t origin = 0;

void require(CUptiResult status, const char* call) {
  if (status == CUPTI_SUCCESS) return;
  const char* text = "";
  cuptiGetResultString(status, &text);
  std::fprintf(stderr, "timeline: %s failed: %s\n", call, text);
  std::_Exit(1);
}

void write_row(const KernelRecord& kernel) {
  const std::unique_ptr<char, void (*)(void*)> readable(abi::__cxa_demangle(kernel.name, nullptr, nullptr, nullptr),
                                                        std::free);
  const double start = 1e-3 * static_cast<double>(kernel.start - origin);
  const double duration = 1e-3 * static_cast<double>(kernel.end - kernel.start);
  const long blocks = long{kernel.gridX} * kernel.gridY * kernel.gridZ;
  std::fprintf(output, "%.2f,%.2f,%u,%ld,\"%.160s\"\n", start, duration, kernel.streamId, blocks,
               readable ? readable.get() : kernel.name);
}

void provide_buffer(uint8_t** buffer, size_t* bytes, size_t* most_records) {
  constexpr size_t buffer_bytes = size_t{4} << 20;
  *buffer = static_cast<uint8_t*>(std::malloc(buffer_bytes));
  *bytes = buffer_bytes;
  *most_records = 0;  // As many as fit.
}

void read_buffer(CUcontext /*context*/, uint32_t /*stream*/, uint8_t* buffer, size_t /*bytes*/, size_t filled) {
  CUpti_Activity* record = nullptr;
  while (cuptiActivityGetNextRecord(buffer, filled, &record) == CUPTI_SUCCESS) {
    if (record->kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL)
      write_row(*reinterpret_cast<const KernelRecord*>(record));
  }
  std::free(buffer);
  std::fflush(output);
}

}  // namespace

/// The driver calls this when it starts.
extern "C" int InitializeInjection() {  // NOLINT(readability-identifier-naming): the name is NVIDIA's.
  const char* path = std::getenv("TARN_TIMELINE");
  output = path != nullptr ? std::fopen(path, "a") : nullptr;
  if (output == nullptr) {
    std::fputs("timeline: TARN_TIMELINE must name a file that can be written\n", stderr);
    std::_Exit(1);
  }
  require(cuptiGetTimestamp(&origin), "cuptiGetTimestamp");
  require(cuptiActivityRegisterCallbacks(provide_buffer, read_buffer), "cuptiActivityRegisterCallbacks");
  require(cuptiActivityEnable(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL), "cuptiActivityEnable");
  std::atexit([] { cuptiActivityFlushAll(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED); });
  return 1;
}
