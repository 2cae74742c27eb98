#include "framework/data/arrays/rows.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <tarn/ops.hpp>

#include <cstring>
#include <system_error>

#include "backends/support/arithmetic.hpp"
#include "framework/data/fixed_dataset.hpp"

namespace tarn {

/// It is read with pread and not mapped, so that a file that shrinks is an error and not a crash.
class RandomAccessFile {
 public:
  explicit RandomAccessFile(const std::string& path)
      : name_(path), descriptor_(open(path.c_str(), O_RDONLY | O_CLOEXEC)) {
    check(descriptor_ >= 0, "open");
  }

  /// /var/tmp is on a disk, where /tmp may be in memory.
  RandomAccessFile() {
    const char* chosen = std::getenv("TMPDIR");
    const char* fallback = access("/var/tmp", W_OK) == 0 ? "/var/tmp" : "/tmp";
    const std::string folder = chosen != nullptr ? chosen : fallback;
    std::string path = folder + "/tarn-data-XXXXXX";
    name_ = fmt::format("a temporary copy of the data in {} (TMPDIR names another folder)", folder);
    descriptor_ = mkostemp(path.data(), O_CLOEXEC);
    check(descriptor_ >= 0, "make");
    unlink(path.c_str());
  }

  RandomAccessFile(const RandomAccessFile&) = delete;
  RandomAccessFile& operator=(const RandomAccessFile&) = delete;
  ~RandomAccessFile() { close(descriptor_); }

  void append(std::string_view bytes) const {
    while (!bytes.empty()) {
      const ssize_t count = write(descriptor_, bytes.data(), bytes.size());
      check(count >= 0 || errno == EINTR, "write");
      bytes.remove_prefix(std::max<ssize_t>(count, 0));
    }
  }

  void read(int64_t offset, char* data, int64_t bytes) const {
    for (int64_t done = 0; done < bytes;) {
      const ssize_t count = pread(descriptor_, data + done, bytes - done, offset + done);
      check(count >= 0 || errno == EINTR, "read");
      if (count == 0) fail("{}: the file has become shorter since it was opened", name_);
      done += std::max<ssize_t>(count, 0);
    }
  }

 private:
  void check(bool succeeded, const char* action) const {
    if (!succeeded) fail("cannot {} {}: {}", action, name_, std::generic_category().message(errno));
  }

  std::string name_;
  int descriptor_ = -1;
};

namespace {

constexpr size_t chunk_bytes = 1 << 20;

class ColumnData final : public MaybeFixedDataset {
 public:
  explicit ColumnData(Columns columns) : columns_(std::move(columns)) {
    if (columns_.x.empty()) fail("no input data was given");
    for (const auto& [kind, group] :
         {std::pair("x", &columns_.x), {"y", &columns_.y}, {"sample_weight", &columns_.weights}}) {
      for (size_t i = 0; i < group->size(); ++i) {
        const Shape& shape = (*group)[i].spec().shape;
        const std::string name = group->size() == 1 ? kind : fmt::format("{}[{}]", kind, i);
        if (shape.rank() == 0) fail("{} is a single number; expected one row per sample", name);
        if (shape[0] != ColumnData::size()) fail("{} has {} rows, but x has {}", name, shape[0], ColumnData::size());
        is_in_memory_ = is_in_memory_ && (*group)[i].in_memory().defined();
      }
    }
  }

  int64_t size() const override { return columns_.x[0].spec().shape[0]; }
  bool has_fixed_rows() const override { return true; }
  bool is_in_memory() const override { return is_in_memory_; }
  DataFacts facts() const override { return columns_.facts; }
  std::string source_of(int64_t row) const override {
    return columns_.source_of ? columns_.source_of(row) : DatasetImpl::source_of(row);
  }

  Examples get(std::span<const int64_t> rows) const override {
    const auto taken = [&](const std::vector<Rows>& group) {
      Tensors tensors;
      for (const Rows& column : group) tensors.push_back(column.take(rows));
      return tensors;
    };
    return {taken(columns_.x), taken(columns_.y), taken(columns_.weights)};
  }

  Tensors all_targets() const override {
    // A check of all pixels at once would take many times their memory.
    if (columns_.facts.targets != TargetKind::labels) return {};
    Tensors targets;
    for (const Rows& column : columns_.y) {
      if (!column.in_memory().defined()) return {};
      targets.push_back(column.in_memory());
    }
    return targets;
  }

 private:
  Columns columns_;
  bool is_in_memory_ = true;
};

}  // namespace

Rows::Rows(TensorSpec spec, const std::string& path, int64_t offset)
    : spec_(std::move(spec)), file_(std::make_shared<RandomAccessFile>(path)), offset_(offset) {}

Tensor Rows::take(std::span<const int64_t> rows) const {
  if (tensor_.defined()) {
    return ops::take(tensor_, Tensor({std::ssize(rows)}, std::vector(rows.begin(), rows.end()), tensor_.device()));
  }
  const int64_t row_bytes = spec_.shape.from(1).size() * size_of(spec_.dtype);
  const auto fill = [&](void* data) {
    for (size_t first = 0, last = 0; first < rows.size(); first = last) {
      // Consecutive rows take one read.
      last = first + 1;
      while (last < rows.size() && rows[last] == rows[last - 1] + 1) ++last;
      file_->read(offset_ + rows[first] * row_bytes, static_cast<char*>(data) + first * row_bytes,
                  static_cast<int64_t>(last - first) * row_bytes);
    }
  };
  return Tensor::generate({spec_.shape.with(0, std::ssize(rows)), spec_.dtype}, fill, Device::host());
}

RowWriter::RowWriter(TensorSpec row, int64_t memory_bytes, int64_t expected_rows)
    : row_(std::move(row)),
      row_bytes_(checked_multiply(row_.shape.size(), size_of(row_.dtype))),
      memory_bytes_(memory_bytes) {
  if (checked_multiply(expected_rows, row_bytes_) > memory_bytes) spill();
}

void RowWriter::spill() {
  if (!file_) file_ = std::make_shared<RandomAccessFile>();
  for (const std::string& chunk : chunks_) file_->append(chunk);
  chunks_.clear();
}

void RowWriter::append(const void* rows, int64_t count) {
  const auto bytes = static_cast<size_t>(count * row_bytes_);
  if (chunks_.empty() || chunks_.back().size() + bytes > chunk_bytes) {
    if (file_ || (count_ + count) * row_bytes_ > memory_bytes_) spill();
    chunks_.emplace_back().reserve(chunk_bytes);
  }
  chunks_.back().append(static_cast<const char*>(rows), bytes);
  count_ += count;
}

Rows RowWriter::finish() {
  const TensorSpec spec{join({count_}, row_.shape), row_.dtype};
  if (file_) {
    spill();
    return {spec, file_};
  }
  const auto fill = [&](void* data) {
    char* next = static_cast<char*>(data);
    for (std::string& chunk : chunks_) {
      next = std::copy(chunk.begin(), chunk.end(), next);
      std::string().swap(chunk);
    }
  };
  return Tensor::generate(spec, fill, Device::host());
}

Dataset dataset_of(Columns columns) { return Dataset(std::make_shared<ColumnData>(std::move(columns))); }

}  // namespace tarn
