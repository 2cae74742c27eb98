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
  /// "antialias" is a triangle, and "bicubic" Keys's cubic as in Pillow and timm. Both widen as an image shrinks.
  /// "nearest" is the filter of Keras's `load_img`, and "bilinear" that of its `image_dataset_from_directory`.
  std::string interpolation = "antialias";
  /// Below 1, the image is fitted to a size that is larger by that factor, and its center is cut out, as timm does.
  double crop_share = 1;
  int64_t depth = 8;  ///< With 16, values stay as they are stored, in float32. With 8, deeper ones are reduced.
};

/// How a sound becomes a model's input. It is mixed down to one channel of values from -1 to 1.
struct SoundOptions {
  int64_t sample_rate = 0;  ///< In hertz. With 0, a sound keeps its rate.
  int64_t length = 0;       ///< The samples that it is cut to, or padded to with zeros. With 0, it keeps its length.
};

/// How one of a table's columns becomes inputs.
struct ColumnFacts {
  std::vector<std::string> categories{};  ///< If there are any, the column gives one input for each, one-hot.
  std::optional<double> fill{};           ///< Takes the place of a missing value. A missing category is all zeros.
  double mean = 0;                        ///< The input is (value - mean) / deviation.
  double deviation = 1;

  bool operator==(const ColumnFacts&) const = default;
};

/// What each sample's target is: classes or numbers, a class for each pixel, or an image.
enum class TargetKind { labels, masks, images };

/// What a model remembers of its training data, and saves.
struct DataFacts {
  std::vector<std::string> class_names{};
  std::optional<ImageOptions> images{};
  std::vector<std::string> columns{};       ///< The names of a CSV file's inputs, in order.
  std::vector<ColumnFacts> column_facts{};  ///< One for each of a table's inputs, or none if all are used as stored.
  std::optional<SoundOptions> sounds{};
  TargetKind targets = TargetKind::labels;
  std::vector<std::string> label_columns{};  ///< The names of a table's targets, if it has several or one was named.
  std::optional<char> label_separator{};     ///< Between the several classes in one cell of a table.
  /// The label that stands for each class, such as -1 and 1, where that is not its number.
  std::vector<int64_t> label_values{};
  /// Whether a dataset gives class numbers for certain, which `label_values` then leave alone. It is not saved.
  bool labels_are_classes = false;
  /// Pixels with this label count in no metric of a model whose loss has `ignored_class()` as its `ignore_class`.
  std::optional<int64_t> ignore_label{};
  /// Whether the outputs are numbers and no scores, for a model that has no loss to say so, as one from ONNX.
  bool gives_numbers = false;

  /// What a dataset gives for that label: the label itself, or -1 where `label_values` give its number to a class.
  std::optional<int64_t> ignored_class() const {
    return ignore_label >= 0 && ignore_label < std::ssize(label_values) ? -1 : ignore_label;
  }
};

/// What a random change to a batch draws from.
struct SampleSeeds {
  /// One for each sample. It depends on the epoch and on the sample's row, and not on the batch, the thread or the
  /// rank.
  std::vector<int64_t> seeds{};
  bool is_training = false;  ///< False in validation and evaluation, where the seeds are those of epoch 0.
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
  /// The samples that training reads in an epoch, counted from 0. Null if they are these in every epoch.
  virtual std::shared_ptr<const DatasetImpl> in_epoch(int64_t /*epoch*/) const { return nullptr; }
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
  /// A view of the samples with these numbers, in that order.
  Dataset select(std::vector<int64_t> rows) const;
  /// A view in a random order that depends only on `seed`.
  Dataset shuffled(int64_t seed) const;
  /// The first floor(size * (1 - share)) samples, and the rest. Neither side may be empty.
  std::pair<Dataset, Dataset> split(double share) const;
  /// The same for each class by itself, so that both sides have the classes in nearly the same proportions.
  std::pair<Dataset, Dataset> stratified_split(double share) const;
  /// With `change` applied to each batch as it is fetched. It must keep the samples and their order.
  Dataset map(std::function<Examples(const Examples&)> change) const;
  /// The same for a random change. If it draws only from the seeds that it is given, training resumes bit for bit.
  Dataset map(std::function<Examples(const Examples&, const SampleSeeds&)> change, int64_t seed) const;
  /// The samples as training reads them in an epoch, with their augmentation. `fit` and BatchIterator call it.
  Dataset in_epoch(int64_t epoch) const;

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

  /// A table's columns of targets, by name or number, in the place of `label_column`.
  std::vector<std::string> label_columns{};
  /// In a table of labels for files: what stands between the several classes in one cell.
  std::optional<char> label_separator{};
  /// What takes the place of a table's missing input: its column's "mean" or "median", or a number.
  std::string fill_missing{};
  bool drop_missing = false;           ///< Leaves out a table's rows that lack a value.
  std::vector<std::string> one_hot{};  ///< A table's columns of categories, by name or number.
  bool standardize = false;            ///< Gives each of a table's numeric inputs a mean of 0 and a deviation of 1.
  /// What the options above learned from another table. With these, nothing that they hold is learned again.
  std::vector<ColumnFacts> column_facts{};

  /// The first sound sets what is 0. A sample rate also says that a folder's sounds are meant, and not its images.
  SoundOptions sounds{};
  bool skip_unreadable = false;  ///< Lists bad images, masks and sounds in the notes, and goes on without them.
  /// What the files that are paired with images are. By default their folder's name tells.
  std::optional<TargetKind> targets{};
  Shape target_shape{};                   ///< (height, width, channels) of those files, if not that of the images.
  double target_scale = 1;                ///< Multiplies the pixels of target images, such as by 1 / 255 for a sigmoid.
  std::optional<int64_t> ignore_label{};  ///< The value in masks that is no class.
  std::vector<int64_t> label_values{};    ///< The value in masks of each class, if that is not its number.
  /// `memory_bytes` for decoded images, masks and sounds, if it is smaller. Folders are often very large.
  int64_t file_memory_bytes = int64_t{16} << 20;
  std::string usual_label_column{};  ///< The label column if none is given, and the header has this name.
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

/// A folder of IDX files, of CIFAR's binary files, of class folders, of files with a table of labels, or of images
/// with masks; a .npz archive; or a CSV file. docs/data.md has the rules. Every sample is checked here, so that a fault
/// shows before training.
DataSplits open_dataset(const std::string& path, const DataOptions& options = {});

/// From one .npy file for each input and each output.
Dataset open_npy_dataset(const std::vector<std::string>& x, const std::vector<std::string>& y,
                         const DataOptions& options = {});

/// A PNG, JPEG, BMP, GIF, TIFF, WebP or PNM image, upright, as uint8 (height, width, channels). The options may ask
/// for the channels first, or for 16 bits.
Tensor load_image(const std::string& path, const ImageOptions& options = {});

}  // namespace tarn
