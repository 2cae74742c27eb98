// Samples that are one file each. Every file is decoded once, here, so epochs only copy bytes.
#pragma once

#include <set>

#include "framework/data/arrays/rows.hpp"
#include "framework/data/folders/folder_layout.hpp"

namespace tarn {

/// The files of one split, and what was read of them.
struct FileRows {
  std::vector<std::string> paths{};  ///< Of the files that could be read.
  std::vector<int64_t> places{};     ///< Their places among those that were asked for.
  std::vector<Rows> x{};
  std::vector<Rows> y{};
};

/// Fails with every one of these messages, if there are any.
void report_file_faults(const std::vector<std::string>& faults, std::string_view advice);

/// Reads all the splits of one dataset. It goes on after a bad file, so that one run names them all.
class FileSampleReader {
 public:
  /// Gives the target of the file at a place, from that file's own height and width. Threads call it at once.
  using TargetReader = std::function<Tensor(int64_t place, int64_t height, int64_t width)>;

  FileSampleReader(Media media, DataOptions options);

  FileRows read(const std::vector<std::string>& paths, const TargetReader& read_target = {});
  /// A sample that is bad in another way. The message starts with its file.
  void add_fault(std::string message) { faults_.push_back(std::move(message)); }
  /// Fails if there were faults, unless the options say to skip them. Otherwise it adds its notes.
  void finish(std::vector<std::string>& notes) const;

  /// With the sizes that were free set by the first file.
  const DataOptions& options() const { return options_; }
  /// How the files were read.
  DataFacts facts() const;

 private:
  struct Decoded;

  Decoded decode(const std::string& path, int64_t place, const TargetReader& read_target) const;
  void learn_from(const Decoded& sample, const std::string& path);

  Media media_;
  DataOptions options_;
  int64_t sample_count_ = 0;
  std::vector<std::string> faults_;
  std::vector<std::string> notes_;
  std::set<int64_t> depths_;
  Paths with_more_frames_;
  int64_t cut_sounds_ = 0;
};

/// `labels` has a row for each file that was asked for, or is no tensor if `files` has the targets.
Dataset dataset_of_files(FileRows files, const Tensor& labels, DataFacts facts);

/// Gives a split its place. `name` is its folder or table, for the note if there is no place for it.
void place_split(Split split, const Dataset& data, const std::string& name, DataSplits& splits);

}  // namespace tarn
