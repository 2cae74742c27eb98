// Writes small stand-ins for the data that the examples read: idx/ in Fashion-MNIST's form, and a folder of classes.
#include <tarn/tarn.hpp>

#include <filesystem>
#include <fstream>

namespace {

using namespace tarn;

constexpr int64_t sample_count = 128;
constexpr int64_t side = 28;

/// Two zero bytes, the type's code, the rank, each size as 4 bytes with the highest first, and the elements.
void write_idx(const std::string& path, const Tensor& values) {
  constexpr char unsigned_byte = 8;
  std::ofstream file(path, std::ios::binary);
  file << '\0' << '\0' << unsigned_byte << static_cast<char>(values.rank());
  for (const int64_t size : values.shape()) {
    for (const int shift : {24, 16, 8, 0}) file << static_cast<char>(size >> shift);
  }
  for (const uint8_t value : values.to_vector<uint8_t>()) file << static_cast<char>(value);
}

}  // namespace

int main() {
  std::filesystem::create_directories("idx");
  for (const std::string split : {"train", "t10k"}) {
    write_idx("idx/" + split + "-images-idx3-ubyte", random::uniform({sample_count, side, side}, {.maxval = 255}));
    write_idx("idx/" + split + "-labels-idx1-ubyte", ops::mod(ops::arange(sample_count), 10));
  }
  for (const auto& [name, brightest] : {std::pair("classes/dark/", 60.0), std::pair("classes/bright/", 255.0)}) {
    std::filesystem::create_directories(name);
    for (int i = 0; i < 10; ++i)
      save_png(name + std::to_string(i) + ".png", random::uniform({side, side, 3}, {.maxval = brightest}));
  }
}
