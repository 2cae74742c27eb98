// Arrays that are read by their rows, from memory or from a file.
#pragma once

#include <tarn/dataset.hpp>

namespace tarn {

class RandomAccessFile;

/// An array whose first axis counts samples.
class Rows {
 public:
  Rows(Tensor tensor) : spec_(tensor.spec()), tensor_(std::move(tensor)) {}
  /// An array that lies at `offset` of the file, just as it would in memory.
  Rows(TensorSpec spec, const std::string& path, int64_t offset);

  const TensorSpec& spec() const { return spec_; }
  /// No tensor if it is on disk.
  const Tensor& in_memory() const { return tensor_; }
  Tensor take(std::span<const int64_t> rows) const;

 private:
  friend class RowWriter;
  Rows(TensorSpec spec, std::shared_ptr<const RandomAccessFile> file)
      : spec_(std::move(spec)), file_(std::move(file)) {}

  TensorSpec spec_;
  Tensor tensor_;
  std::shared_ptr<const RandomAccessFile> file_;
  int64_t offset_ = 0;
};

/// Collects rows, and moves them to a temporary file without a name once they outgrow `memory_bytes`.
class RowWriter {
 public:
  /// `expected_rows`, if known, spares the detour through memory.
  RowWriter(TensorSpec row, int64_t memory_bytes, int64_t expected_rows = 0);

  void append(const void* rows, int64_t count);
  Rows finish();

 private:
  void spill();

  TensorSpec row_;
  int64_t row_bytes_;
  int64_t memory_bytes_;
  int64_t count_ = 0;
  std::vector<std::string> chunks_;
  std::shared_ptr<RandomAccessFile> file_;
};

/// The arrays of a dataset. `source_of` names a row for messages, such as by its file or line.
struct Columns {
  std::vector<Rows> x;
  std::vector<Rows> y{};
  std::vector<Rows> weights{};
  DataFacts facts{};
  std::function<std::string(int64_t)> source_of{};
};

/// Checks that all have as many rows.
Dataset dataset_of(Columns columns);

}  // namespace tarn
