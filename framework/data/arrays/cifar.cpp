// CIFAR-10 and CIFAR-100 in binary form: records of one or two label bytes, and three planes of 32 by 32.

#include <filesystem>
#include <sstream>

#include "backends/support/fail.hpp"
#include "framework/data/readers.hpp"

namespace tarn {
namespace {

namespace fs = std::filesystem;

constexpr int64_t plane = int64_t{32} * 32;

std::vector<std::string> names_in(const fs::path& file) {
  std::vector<std::string> names;
  std::istringstream text(fs::exists(file) ? read_start(file, 1 << 16) : "");
  for (std::string name; text >> name;) names.push_back(name);
  return names;
}

/// CIFAR-100's second label byte is the fine one.
std::optional<Dataset> read_split(const std::vector<fs::path>& files, int64_t label_bytes, const DataFacts& facts,
                                  const DataOptions& options) {
  if (files.empty()) return std::nullopt;
  const bool keeps_planes = options.images.data_format.channels_first();
  RowWriter images({keeps_planes ? Shape{3, 32, 32} : Shape{32, 32, 3}, DType::uint8}, options.memory_bytes);
  std::vector<uint8_t> labels;
  std::vector<uint8_t> record(label_bytes + 3 * plane);
  std::vector<uint8_t> pixels(3 * plane);
  for (const fs::path& path : files) {
    in_context(path.string(), [&] {
      InputFile file(path);
      for (int64_t number = 0;; ++number) {
        const int64_t count = file.read_some(record.data(), std::ssize(record));
        if (count == 0) break;
        if (count < std::ssize(record)) {
          fail("the file is cut off: record {} has {} of its {} bytes", number, count, record.size());
        }
        labels.push_back(record[label_bytes - 1]);
        if (labels.back() >= (label_bytes == 1 ? 10 : 100)) {
          fail("record {} has the label {}, so this is no CIFAR file", number, labels.back());
        }
        for (int64_t i = 0; i < 3 * plane; ++i) {
          pixels[keeps_planes ? i : i % plane * 3 + i / plane] = record[label_bytes + i];
        }
        images.append(pixels.data(), 1);
      }
    });
  }
  return dataset_of({{images.finish()}, {Tensor({std::ssize(labels)}, labels, Device::host())}, {}, facts});
}

}  // namespace

DataSplits open_cifar_folder(const std::string& path, const DataOptions& options) {
  std::vector<fs::path> training;
  std::vector<fs::path> test;
  int64_t label_bytes = 1;
  for (const fs::path& file : sorted_entries(path)) {
    const std::string name = file.filename();
    if (name == "train.bin" || name == "test.bin") label_bytes = 2;
    if (name == "train.bin" || (name.starts_with("data_batch") && name.ends_with(".bin"))) training.push_back(file);
    if (name == "test.bin" || name == "test_batch.bin") test.push_back(file);
    if (name == "data_batch_1") {
      fail("{} is CIFAR's Python version, whose pickles tarn does not read; use the binary version", file.string());
    }
  }
  DataFacts facts{options.class_names, ImageOptions{32, 32, 3, "stretch", options.images.data_format}};
  if (facts.class_names.empty()) {
    facts.class_names = names_in(fs::path(path) / (label_bytes == 1 ? "batches.meta.txt" : "fine_label_names.txt"));
  }
  return {read_split(training, label_bytes, facts, options), read_split(test, label_bytes, facts, options)};
}

}  // namespace tarn
