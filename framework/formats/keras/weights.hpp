#pragma once

// The ways in which weights are stored. Readers only collect values, so a file that does not fit changes nothing.

#include <tarn/model.hpp>

#include <set>

#include "framework/formats/keras/hdf5_file.hpp"
#include "framework/formats/model_files.hpp"

namespace tarn {

class LoadedValues {
 public:
  explicit LoadedValues(bool skips_mismatch = false) : skips_mismatch_(skips_mismatch) {}

  /// Checks the shape before it calls `read`. `owner` says whose variable it is.
  void add(const std::string& owner, const Variable& variable, const Shape& stored_shape,
           const std::function<Tensor()>& read);
  /// One dataset per variable. No dataset may serve twice. Three in the layout of Keras 2's cuDNN layers are converted.
  void add_all(const std::string& owner, const Variables& variables, const Hdf5Reader& file,
               const std::vector<std::string>& datasets);
  /// State that does not fit is a warning, and the optimizer starts afresh, as in Keras.
  void add_optimizer_state(const Model& model, const Hdf5Reader& file, const std::vector<std::string>& datasets);
  /// Replaces the value that was collected for `variable`.
  void change(const Variable& variable, const std::function<Tensor(const Tensor&)>& function);

  /// Fails if `dataset` has gone to no variable.
  void require_used(const std::string& dataset) const;

  void assign() const;
  /// The names of the variables whose stored shapes differ.
  const std::vector<std::string>& skipped() const { return skipped_; }

 private:
  bool skips_mismatch_;
  std::vector<std::string> skipped_;
  std::vector<std::pair<Variable, Tensor>> values_;
  std::set<std::string> used_datasets_;
};

void save_archive(const Model& model, const std::string& path, const SaveOptions& options);
void save_weight_tree(const Model& model, const std::string& path, const SaveOptions& options);

/// The tree of `.weights.h5` files and `.keras` archives.
void read_weight_tree(const Model& model, const Hdf5Reader& file, LoadedValues& values);
std::string weight_tree_bytes(const Model& model, const SaveOptions& options = {});

/// The lists of legacy `.h5` files.
bool has_legacy_weights(const Hdf5Reader& file);
/// `is_files_model` says that the model was built from this file, so that the stored names are its own.
void read_legacy_weights(const Model& model, const Hdf5Reader& file, bool is_files_model, LoadedValues& values);

/// The shards that a TensorFlow.js manifest names. Returns false if they are not in `folder`.
bool read_tfjs_weights(const Model& model, const Config& manifest, const std::string& folder, LoadedValues& values);

}  // namespace tarn
