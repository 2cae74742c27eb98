// Training settings from the flags, the model file and the labels.
#pragma once

#include "framework/cli/subcommand.hpp"

namespace tarn::cli {

enum class Purpose { training, evaluation };

/// The flags that take the place of `compile`'s options. Each is a Keras name or a JSON config.
struct CompileFlags {
  std::vector<std::string> losses;
  std::vector<std::string> metrics;
  std::string optimizer;
  std::optional<double> learning_rate;

  void add_loss_flags(CLI::App& app);
  void add_optimizer_flags(CLI::App& app);
};

/// Compiles the model from the flags, its own settings and the labels `y`, in that order, and says what it picked.
void choose_settings(const Model& model, const CompileFlags& flags, const Tensors& y, Purpose purpose,
                     TargetKind kind = TargetKind::labels);

/// Puts a sparse cross-entropy in its dense form, which mixed labels need. Gives the classes that those are to have: 1
/// if they mix as numbers.
int64_t allow_soft_labels(const Model& model);

}  // namespace tarn::cli
