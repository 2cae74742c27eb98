// libFuzzer's entry. The program's name, such as fuzz_csv, picks the reader.
#include <tarn/model.hpp>

#include <random>

#include "tests/fuzz/readers.hpp"

namespace {

std::string chosen_reader;

/// Random bytes seldom leave JSON whole, so this puts an awkward value in place of one number or word.
std::string with_other_value(std::string text, std::minstd_rand& random) {
  static const std::vector<std::string> values{"0",
                                               "1",
                                               "2",
                                               "3",
                                               "7",
                                               "-1",
                                               "-3",
                                               "0.5",
                                               "1e-30",
                                               "1e30",
                                               "NaN",
                                               "65536",
                                               "1073741823",
                                               "2147483647",
                                               "4294967296",
                                               "4611686018427387904",
                                               "9223372036854775807",
                                               "-9223372036854775808",
                                               "null",
                                               "true",
                                               "false",
                                               "[]",
                                               "[1, 2]",
                                               "[[0, 3], [2, 1]]",
                                               "\"same\""};
  std::vector<size_t> starts;
  for (size_t i = 1; i < text.size(); ++i) {
    if (std::string_view(" [").find(text[i - 1]) != std::string_view::npos &&
        std::string_view("-0123456789ntf").find(text[i]) != std::string_view::npos)
      starts.push_back(i);
  }
  if (starts.empty()) return text;
  const size_t start = starts[random() % starts.size()];
  return text.replace(start, text.find_first_of(",]}", start) - start, values[random() % values.size()]);
}

/// With every key written out, so that each can be changed.
std::string spelled_out(const std::string& text) {
  try {
    return tarn::model_from_json(text).to_json();
  } catch (const tarn::Error&) {
    return text;
  }
}

}  // namespace

extern "C" int LLVMFuzzerInitialize(int* /*count*/, char*** arguments) {
  const std::string program = (*arguments)[0];
  chosen_reader = program.substr(program.rfind('_') + 1);
  tarn::set_thread_count(1);
  return 0;
}

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t most);

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t most, unsigned seed) {
  std::minstd_rand random(seed);
  if (size == 0 || data[0] != '{' || random() % 4 == 0) return LLVMFuzzerMutate(data, size, most);
  const std::string text(data, data + size);
  const std::string changed = with_other_value(random() % 32 == 0 ? spelled_out(text) : text, random).substr(0, most);
  std::copy(changed.begin(), changed.end(), data);
  return changed.size();
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  try {
    tarn::testing::feed_reader(chosen_reader, {data, data + size});
  } catch (const tarn::Error&) {
    return 0;
  }
  return 0;
}
