// libFuzzer's entry. The program's name, such as fuzz_csv, picks the reader.
#include <tarn/device.hpp>
#include <tarn/error.hpp>

#include "tests/fuzz/readers.hpp"

namespace {

std::string chosen_reader;

}  // namespace

extern "C" int LLVMFuzzerInitialize(int* /*count*/, char*** arguments) {
  const std::string program = (*arguments)[0];
  chosen_reader = program.substr(program.rfind('_') + 1);
  tarn::set_thread_count(1);
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  try {
    tarn::testing::feed_reader(chosen_reader, {data, data + size});
  } catch (const tarn::Error&) {
    return 0;
  }
  return 0;
}
