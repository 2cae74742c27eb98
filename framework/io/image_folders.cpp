// One folder for each class. Every picture is decoded once, here, so epochs only copy bytes.

#include <filesystem>
#include <set>

#include "backends/cpu/parallel.hpp"
#include "backends/fail.hpp"
#include "framework/data/readers.hpp"
#include "framework/io/pictures.hpp"
#include "layers/config/encoding.hpp"

namespace tarn {
namespace {

namespace fs = std::filesystem;

/// What file managers and archivers leave behind.
bool is_hidden(const fs::path& path) {
  return path.filename().string().starts_with('.') || path.filename() == "__MACOSX";
}

class FolderReader {
 public:
  explicit FolderReader(DataOptions options) : options_(std::move(options)) {}

  std::vector<fs::path> folders_in(const fs::path& parent) {
    std::vector<fs::path> folders;
    for (const fs::path& entry : sorted_entries(parent)) {
      if (!is_hidden(entry)) fs::is_directory(entry) ? folders.push_back(entry) : skip(entry);
    }
    return folders;
  }

  /// The first split fixes the classes, unless the options do.
  Dataset read_split(const std::vector<fs::path>& folders) {
    std::vector<std::string>& names = options_.class_names;
    const bool names_classes = names.empty();
    const auto files = std::make_shared<std::vector<std::string>>();
    std::vector<int32_t> labels;
    const fs::path root = folders.at(0).parent_path();
    for (const fs::path& folder : folders) {
      const std::string name = as_utf8(folder.filename().string());
      if (names_classes) names.push_back(name);
      const auto label = std::find(names.begin(), names.end(), name) - names.begin();
      if (label == std::ssize(names))
        fail("{}: '{}' is not one of the classes {}", folder.string(), name, comma_separated(names));
      collect(root, folder.filename(), *files, 0);
      if (files->size() == labels.size())
        fail("{}: the class has no PNG or JPEG pictures; fill the folder or remove it", folder.string());
      labels.resize(files->size(), static_cast<int32_t>(label));
    }
    const Rows pixels = decode(root, *files);
    const auto source_of = [root, files](int64_t row) { return (root / (*files)[row]).string(); };
    // In the order of the folders, a split from the end would hold only the last class.
    return dataset_of(
               {{pixels}, {Tensor({std::ssize(labels)}, labels, "cpu")}, {}, {names, options_.images}, source_of})
        .shuffled(0);
  }

  std::vector<std::string> notes() const {
    if (skipped_count_ == 0) return {};
    return {fmt::format("skipped {} file{} that {} no PNG or JPEG picture in a class folder: {}{}", skipped_count_,
                        skipped_count_ == 1 ? "" : "s", skipped_count_ == 1 ? "is" : "are", comma_separated(skipped_),
                        skipped_count_ > skipped_.size() ? ", ..." : "")};
  }

 private:
  void skip(const fs::path& file) {
    if (++skipped_count_ <= 5) skipped_.push_back(file.string());
  }

  void collect(const fs::path& root, const fs::path& folder, std::vector<std::string>& files, int depth) {
    static const std::set<std::string> extensions{".png", ".jpg", ".jpeg", ".jpe", ".jfif"};
    if (depth > 16)
      fail("{}: the folders are nested too deeply, perhaps by a link to their own parent", (root / folder).string());
    for (const fs::path& entry : sorted_entries(root / folder)) {
      if (is_hidden(entry)) continue;
      const fs::path inner = folder / entry.filename();
      fs::is_directory(entry)                           ? collect(root, inner, files, depth + 1)
      : extensions.contains(lowered(entry.extension())) ? files.push_back(inner)
                                                        : skip(entry);
    }
  }

  Rows decode(const fs::path& root, const std::vector<std::string>& files) {
    ImageOptions& how = options_.images;
    const Picture first = read_picture(root / files[0], how);
    how.height = first.height;
    how.width = first.width;
    const int64_t bytes = std::ssize(first.pixels);
    const int64_t count = std::ssize(files);
    const int64_t block = std::max<int64_t>(16, (int64_t{2} << 20) / bytes);
    RowWriter writer({shape_of(first, how.data_format), DType::uint8}, options_.memory_bytes, count);
    std::vector<uint8_t> pixels(block * bytes);
    for (int64_t start = 0; start < count; start += block) {
      cpu::parallel_for(std::min(block, count - start), 1 << 16, [&](cpu::Share share) {
        for (int64_t i = share.begin; i < share.end; ++i)
          std::copy_n(read_picture(root / files[start + i], how).pixels.data(), bytes, &pixels[i * bytes]);
      });
      writer.append(pixels.data(), std::min(block, count - start));
    }
    return writer.finish();
  }

  DataOptions options_;
  std::vector<std::string> skipped_;
  size_t skipped_count_ = 0;
};

}  // namespace

DataSplits open_image_folders(const std::string& path, const DataOptions& options) {
  check_image_options(options.images);
  FolderReader reader(options);
  const std::vector<fs::path> folders = reader.folders_in(path);
  if (folders.empty()) fail("{}: the folder has no IDX files, no CIFAR files and no class folders of pictures", path);

  const auto named = [&](std::initializer_list<const char*> names) {
    for (const char* name : names) {
      const auto found = std::find_if(folders.begin(), folders.end(),
                                      [&](const fs::path& folder) { return lowered(folder.filename()) == name; });
      if (found != folders.end()) return *found;
    }
    return fs::path();
  };
  // "train" may also be a class, and then it has pictures and no folders.
  const fs::path training = named({"train", "training"});
  const std::vector<fs::path> classes =
      training.empty() ? std::vector<fs::path>() : FolderReader(options).folders_in(training);
  DataSplits splits{reader.read_split(classes.empty() ? folders : reader.folders_in(training))};
  const fs::path test = classes.empty() ? fs::path() : named({"test", "testing", "validation", "valid", "val"});
  if (!test.empty()) {
    const std::vector<fs::path> test_classes = reader.folders_in(test);
    if (test_classes.empty())
      fail("{}: it has no class folders, so its pictures have no labels; sort them, or move the folder away",
           test.string());
    splits.test = reader.read_split(test_classes);
  }
  splits.notes = reader.notes();
  for (const fs::path& folder : folders) {
    if (!classes.empty() && folder != training && folder != test)
      splits.notes.push_back(fmt::format("skipped the folder {}", folder.string()));
  }
  return splits;
}

}  // namespace tarn
