#pragma once

#include <tarn/tensor.hpp>
#include <tarn/window.hpp>

#include <functional>
#include <optional>
#include <span>

namespace tarn {

/// Some samples: one tensor for each input and output of a model, with the samples along the first axis.
struct Examples {
  Tensors x{};
  Tensors y{};
  Tensors sample_weight{};  ///< None, one for all outputs, or one for each.
};

/// How an image of any size becomes a model's input.
struct ImageOptions {
  int64_t height = 0;  ///< With 0 for both, an image keeps its size.
  int64_t width = 0;
  int64_t channels = 3;         ///< 1 for grey, 3 for colour, or 4 for colour and alpha.
  std::string fit = "stretch";  ///< Or "crop", to the central window of that shape, or "pad", with black.
  DataFormat data_format{};
  /// "antialias" is a triangle, and "bicubic" Keys's cubic as in Pillow. Both widen as an image shrinks.
  std::string interpolation = "antialias";
  /// Below 1, the image is fitted to a size that is larger by that factor, and its center is cut out, as timm does.
  double crop_share = 1;
};

/// What a model remembers of its training data, and saves.
struct DataFacts {
  std::vector<std::string> class_names{};
  std::optional<ImageOptions> images{};
  std::vector<std::string> columns{};  ///< The names of a CSV file's inputs, in order.
};

/// A source of samples. Derive from it, and wrap an instance in a Dataset.
class DatasetImpl {
 public:
  virtual ~DatasetImpl() = default;

  /// The number of samples.
  virtual int64_t size() const = 0;
  /// The samples with these numbers, in that order. Training calls it ahead of need, from one thread of its own.
  /// In a distributed job, each rank asks only for its own shard.
  virtual Examples get(std::span<const int64_t> rows) const = 0;

  /// Whether `get` is so quick that a thread would only slow it.
  virtual bool is_in_memory() const { return false; }
  /// Each sample's targets, if they are at hand, so that they can be checked before training. Otherwise none.
  virtual Tensors all_targets() const { return {}; }
  /// What a model that is trained on this data should remember of it.
  virtual DataFacts facts() const { return {}; }
  /// Where a sample came from, for messages and reports.
  virtual std::string source_of(int64_t row) const { return "row " + std::to_string(row); }
};

/// A handle to a DatasetImpl. What the methods derive from it shares its data. A BatchIterator walks through it.
class Dataset {
 public:
  explicit Dataset(std::shared_ptr<const DatasetImpl> impl);
  /// From tensors in memory, which all have the same number of rows.
  explicit Dataset(const Examples& all, const DataFacts& facts = {});

  int64_t size() const { return impl_->size(); }
  /// The samples with these numbers, in that order.
  Examples get(std::span<const int64_t> rows) const;
  /// The samples from `first` up to, and without, `last`.
  Examples get(int64_t first, int64_t last) const;
  DataFacts facts() const { return impl_->facts(); }

  /// A view of the samples from `first` up to, and without, `last`.
  Dataset slice(int64_t first, int64_t last) const;
  /// A view in a random order that depends only on `seed`.
  Dataset shuffled(int64_t seed) const;
  /// The first floor(size * (1 - share)) samples, and the rest. Neither side may be empty.
  std::pair<Dataset, Dataset> split(double share) const;
  /// With `change` applied to each batch as it is fetched. It must keep the samples and their order.
  Dataset map(std::function<Examples(const Examples&)> change) const;

  const DatasetImpl& impl() const { return *impl_; }

 private:
  std::shared_ptr<const DatasetImpl> impl_;
};

/// How `open_dataset` reads files.
struct DataOptions {
  ImageOptions images{};
  /// The classes, in the order of their numbers. By default, the sorted names of the folders or of a CSV file's labels.
  std::vector<std::string> class_names{};
  /// A CSV file's label column: its name, its number from 1, "first", "last" or "none".
  std::string label_column{};
  /// A CSV file's inputs in order, by name or number. By default, all columns but the label's.
  std::vector<std::string> columns{};
  /// The number of classes if it is known, which may tell a CSV file's label column.
  int64_t class_count = 0;
  /// An array that is larger stays on disk: in its own file if it can be read there, and else in a temporary one.
  int64_t memory_bytes = int64_t{256} << 20;
  /// Leaves every array that can be read in its own file there, as suits one rank of many.
  bool prefers_disk = false;
  /// Whether a table's first row names its columns. By default tarn infers this and the next two; see docs/data.md.
  std::optional<bool> header{};
  /// The character between a table's cells. A space stands for any run of spaces and tabs.
  std::optional<char> delimiter{};
  /// A table's decimal mark: '.' or ','.
  std::optional<char> decimal{};
  /// A table's encoding, by a name that iconv knows, such as "shift_jis".
  std::string encoding{};
};

/// What `open_dataset` found. A split that the files lack is absent.
struct DataSplits {
  std::optional<Dataset> training{};
  /// The test split, or the validation split where that is the only one besides the training data.
  std::optional<Dataset> test{};
  /// What was skipped or assumed, for people to read. A table's last note gives its rows, header and label column.
  std::vector<std::string> notes{};
  std::optional<Dataset> validation{};
};

/// A folder of IDX files, of CIFAR's binary files or of class folders, a .npz archive, or a CSV file. docs/data.md
/// has the rules. Every sample is checked here, so that a fault shows before training.
DataSplits open_dataset(const std::string& path, const DataOptions& options = {});

/// From one .npy file for each input and each output.
Dataset open_npy_dataset(const std::vector<std::string>& x, const std::vector<std::string>& y,
                         const DataOptions& options = {});

/// A PNG or JPEG image, upright, as uint8 (height, width, channels), or with the channels first if the options say
/// so.
Tensor load_image(const std::string& path, const ImageOptions& options = {});

}  // namespace tarn
