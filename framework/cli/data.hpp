// Opening the data that the flags name, in the form that the model needs.
#pragma once

#include "framework/cli/data_flags.hpp"
#include "framework/cli/settings.hpp"

namespace tarn::cli {

struct DataUse {
  Purpose purpose;
  bool prefers_disk = false;          ///< Arrays stay in their files, as those that several ranks share should.
  bool gets_new_head = false;         ///< The model's present classes then do not limit those of masks.
  std::vector<std::string> losses{};  ///< Of --loss, which tells masks from images.
};

DataSplits open_data(const Model& model, const DataFlags& flags, const DataUse& use);
/// Builds and compiles the model as far as it needs it, and checks the data against it. Gives the data with its labels
/// as the model's classes.
Dataset prepare_for(const Model& model, const Dataset& data, const DataFlags& flags, const CompileFlags& settings,
                    Purpose purpose);

inline constexpr const char* table_encoding_warning =
    "warning: the model was trained on a table whose columns tarn filled, standardized or made one-hot. Only tables "
    "that tarn reads get that treatment; arrays, Keras, ONNX and C need inputs that have had it";

/// Shows what the reader of `path` has noted.
void tell_notes(const std::string& path, const DataSplits& splits);
/// False if `test` only stands in for the validation split.
bool has_own_test_split(const DataSplits& splits);

/// Fails unless there is one writable path for each of the model's `count` inputs or outputs, as `what` says, named as
/// a .npy file or as `other_form`.
void check_array_outputs(const std::vector<std::string>& paths, size_t count, std::string_view what,
                         std::string_view other_form);

}  // namespace tarn::cli
