#include "backends/support/fail.hpp"
#include "backends/support/files/output.hpp"
#include "framework/training/callbacks/monitor.hpp"

namespace tarn {
namespace {

class ModelSaver final : public Callback {
 public:
  explicit ModelSaver(const ModelCheckpointOptions& options)
      : options_(options), monitor_("ModelCheckpoint", options.monitor, options.mode, 0) {
    const char* suffix = options.save_weights_only ? ".weights.h5" : ".keras";
    const bool is_lean = !options.save_weights_only && options.filepath.ends_with(".safetensors");
    if (!is_lean && !options.filepath.ends_with(suffix)) {
      fail("ModelCheckpoint: filepath is '{}'; expected a name that ends in {}", options.filepath, suffix);
    }
  }

  std::string name() const override { return "ModelCheckpoint"; }

  void on_train_begin(Training& training) override {
    if (options_.save_best_only) monitor_.begin(training);
    const bool has_fields = options_.filepath.find('{') != std::string::npos;
    if (!training.is_chief || has_fields) return;
    make_parent_folder(options_.filepath);
    check_writable(options_.filepath);
  }

  void on_epoch_end(Training& training, Logs& logs) override {
    // Every rank follows the best value, though only the chief writes.
    if (options_.save_best_only && !monitor_.improves(training, logs)) return;
    if (!training.is_chief) return;
    const std::string path = filled_in(training.epoch + 1, logs);
    make_parent_folder(path);
    if (options_.save_weights_only) {
      training.model.save_weights(path, {options_.include_optimizer});
    } else {
      training.model.save(path, {options_.include_optimizer});
    }
  }

  CallbackState state() const override { return {options_.save_best_only ? monitor_.state() : Config()}; }
  void restore(const CallbackState& state) override {
    if (options_.save_best_only) monitor_.restore(state.values);
  }

 private:
  static void make_parent_folder(const std::string& path) {
    const size_t last_slash = path.rfind('/');
    if (last_slash != std::string::npos) make_folder(path.substr(0, last_slash + 1));
  }

  /// "model-{epoch:02d}.keras" has the field "epoch:02d": the name "epoch", and fmt's pattern "{:02d}".
  std::string filled_in(int64_t epoch, const Logs& logs) const {
    std::string path = options_.filepath;
    for (size_t open = path.find('{'); open != std::string::npos; open = path.find('{')) {
      const std::string field = path.substr(open + 1, path.find('}', open) - open - 1);
      const std::string name = field.substr(0, field.find(':'));
      const std::string pattern = "{" + field.substr(name.size()) + "}";
      try {
        path.replace(open, field.size() + 2,
                     name == "epoch" ? fmt::format(fmt::runtime(pattern), epoch)
                                     : fmt::format(fmt::runtime(pattern), logs[name]));
      } catch (const std::runtime_error& error) {
        fail("ModelCheckpoint: cannot fill in '{}' in {}: {}", field, options_.filepath, error.what());
      }
    }
    return path;
  }

  ModelCheckpointOptions options_;
  Monitor monitor_;
};

}  // namespace

CallbackPtr ModelCheckpoint(const ModelCheckpointOptions& options) { return std::make_shared<ModelSaver>(options); }

}  // namespace tarn
