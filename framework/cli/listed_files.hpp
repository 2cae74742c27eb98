// The images or sounds that `predict` is given.
#pragma once

#include "framework/cli/data_flags.hpp"

namespace tarn::cli {

struct ListedFile {
  std::string path;
  std::string name;  ///< Its path within the folder that stood for it, or else its own name.
};

/// Reads each file when it is needed.
class ListedFiles final : public DatasetImpl {
 public:
  /// A folder stands for its files at any depth. Every file is tried here, so that one run names all the bad ones. The
  /// model remembers the way of reading that the flags ask for.
  ListedFiles(const Model& model, const std::vector<std::string>& arguments, const MediaFlags& flags);

  const std::vector<ListedFile>& files() const { return files_; }
  bool are_sounds() const { return are_sounds_; }

  int64_t size() const override { return std::ssize(files_); }
  Examples get(std::span<const int64_t> rows) const override;

 private:
  void list(const std::vector<std::string>& arguments);
  void keep_readable();

  DataOptions options_;
  std::vector<ListedFile> files_;
  bool are_sounds_ = false;
};

/// A PNG file in `folder` for each image: the model's mask or image for it. Gives their paths.
std::vector<std::string> write_images(const Model& model, const ListedFiles& inputs, const std::string& folder);

}  // namespace tarn::cli
