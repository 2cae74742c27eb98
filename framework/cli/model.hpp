// Opening, running and writing the model that the flags name.
#pragma once

#include "framework/cli/subcommand.hpp"

namespace tarn::cli {

/// The flags of each subcommand that takes a MODEL.
struct ModelFlags : CommonFlags {
  std::string model;
  std::string weights;
  std::string device = "cpu";
  std::string precision;
  int64_t seed = 0;
  std::vector<std::string> input_shapes;
  std::vector<std::string> replacements;
  std::optional<double> rescale;
  bool skip_mismatch = false;
  bool eager = false;
  bool no_winograd = false;

  void add_flags(CLI::App& app);
  CommandFiles files() const;
  void apply() const;
};

/// The flags of each subcommand that runs its model.
struct RunFlags : ModelFlags {
  bool check_numerics = false;

  void add_flags(CLI::App& app);
  /// The check lasts while the result lives. Null without --check-numerics.
  std::unique_ptr<NumericsCheck> start_numerics_check() const;
};

/// The model on its device, with the flags applied and its warnings shown.
Model open_model(const ModelFlags& flags);
/// Says so if the model's weights are random.
void mention_fresh_weights(const Model& model, const ModelFlags& flags);
/// On the model's device: standard normal values, or zeros and ones where they serve as indices. Every input size must
/// be known.
Tensors random_inputs(const Model& model, int64_t batch_size);

/// Fails unless `write_model` could write there.
void check_model_output(const std::string& path);
/// In the format that the name's ending asks for.
void write_model(const Model& model, const std::string& path, const SaveOptions& options);
void add_no_optimizer_flag(CLI::App& app, bool& no_optimizer);

}  // namespace tarn::cli
