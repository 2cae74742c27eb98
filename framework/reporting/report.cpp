#include <tarn/callbacks.hpp>
#include <tarn/plot.hpp>

#include <algorithm>

#include "backends/support/files/files.hpp"
#include "framework/models/classes.hpp"
#include "framework/models/custom_model.hpp"
#include "framework/models/model_impl.hpp"
#include "framework/reporting/html.hpp"
#include "framework/reporting/markup.hpp"
#include "framework/reporting/results.hpp"
#include "framework/reporting/text.hpp"
#include "framework/training/log_names.hpp"
#include "framework/training/rules.hpp"
#include "framework/training/step.hpp"

namespace tarn {
namespace {

using ResultMaker = Results (*)(const Model&, const Dataset&, const std::string&);

bool is_classifier(const Model& model) {
  if (class_count(model) == 0) return false;
  const Loss loss = loss_of_output(model, 0);
  const Config name = loss.config()["class_name"];
  return loss.rule().class_axis || name == "CategoricalCrossentropy" || output_kinds(model)[0].is_softmax ||
         (name == "BinaryCrossentropy" && model.output_specs()[0].shape[1] == 1);
}

/// Null for a model whose results have no usual form.
ResultMaker result_maker_for(const Model& model) {
  if (is_classifier(model)) return class_results;
  if (!has_compiled_loss(model) || has_own_step(model, true)) return nullptr;
  if (class_count(model) > 0)
    return task_of(model) == Task::several_labels ? label_results
           : task_of(model) == Task::numbers      ? number_results
                                                  : nullptr;
  if (!image_output_shape(model)) return nullptr;
  return image_output_kind(model) == TargetKind::masks ? mask_results : image_results;
}

std::string architecture(const Model& model) {
  const std::string layers = html::table(summary_rows(model), summary_params_column, summary_params_column + 1);
  // A model that only trains, by a step of its own, has no inputs to draw a graph from.
  const std::string graph = model.built() ? "<div class=\"graph\">" + model_to_svg(model) + "</div>\n" : "";
  return html::row(html::section("Layers", layers) + html::section("Graph", graph));
}

/// The epochs, from 1, of each name's values in a history. A callback may log a name in some epochs only.
class LoggedEpochs {
 public:
  /// Values that are new since the last call belong to the epochs that have just ended.
  void catch_up(const Training& training) {
    for (const auto& [name, values] : training.history) {
      std::vector<int64_t>& epochs = epochs_[name];
      while (epochs.size() < values.size()) {
        epochs.push_back(training.epoch + 1 + std::ssize(epochs) - std::ssize(values));
      }
    }
  }

  html::Series series(const History& history, const std::string& name) const {
    html::Series values;
    if (!history.contains(name)) return values;
    for (size_t i = 0; i < history[name].size(); ++i) values[epochs_.at(name)[i]] = history[name][i];
    return values;
  }

  Config state() const {
    Config lists = Config::object();
    for (const auto& [name, epochs] : epochs_) lists.set(name, Config::list({epochs.begin(), epochs.end()}));
    return lists;
  }

  void restore(const Config& lists) {
    if (lists.is_null()) return;  // Release 0.1.0 kept none.
    for (const auto& [name, list] : lists.members()) {
      for (const Config& epoch : list.items()) epochs_[name].push_back(epoch.as_integer());
    }
  }

 private:
  std::map<std::string, std::vector<int64_t>> epochs_;
};

/// Nothing that goes wrong in a report may cost the training that it is about.
void warn_if_it_fails(Training& training, const std::string& path, const std::function<void()>& work) {
  try {
    work();
  } catch (const std::exception& error) {
    const std::string_view message = error.what();
    training.warn(message.starts_with(path) ? std::string(message) : fmt::format("{}: {}", path, message));
  }
}

class Reporter final : public Callback {
 public:
  explicit Reporter(const std::string& folder)
      : folder_(folder), page_path_(folder + "/report.html"), classes_path_(folder + "/classes.csv") {}

  std::string name() const override { return "HtmlReport"; }

  void on_train_begin(Training& training) override {
    epochs_ = {};
    if (!training.is_chief) return;
    make_folder(folder_);
    check_writable(page_path_);
    if (result_maker_for(training.model) != nullptr) check_writable(classes_path_);
  }

  void on_epoch_begin(Training& training) override { epochs_.catch_up(training); }

  void on_train_end(Training& training) override {
    if (!training.is_chief) return;
    epochs_.catch_up(training);
    warn_if_it_fails(training, page_path_, [&] {
      const Model& model = training.model;
      std::string body = overview(training) + curves(training.history);
      warn_if_it_fails(training, page_path_, [&] { body += results(training); });
      body += architecture(model);
      write_file(page_path_, [&](const ByteSink& write) { write(html::page(model.name(), body)); });
    });
  }

  CallbackState state() const override { return {epochs_.state()}; }
  void restore(const CallbackState& state) override { epochs_.restore(state.values); }

 private:
  std::string overview(const Training& training) const {
    const html::Series losses = epochs_.series(training.history, "loss");
    const bool starts_late = !losses.empty() && losses.begin()->first > 1;
    const std::string epochs = starts_late ? fmt::format("epochs {} to {}", losses.begin()->first, training.epoch)
                                           : fmt::format("{} epochs", losses.size());
    Logs last;
    for (const auto& [name, values] : training.history) last.entry(name) = values.back();
    return fmt::format("<p>{} parameters, {} training samples, {}</p>\n<p>{}{}</p>\n",
                       with_commas(training.model.count_params()), with_commas(training.data.size()), epochs,
                       losses.empty() ? "" : "Last epoch: ", escaped_markup(logs_text(last)));
  }

  /// One for each name, with or without "val_" in front.
  std::string curves(const History& history) const {
    std::string sections;
    for (const auto& entry : history) {
      const bool is_validation = entry.first.starts_with("val_");
      const std::string name = without_validation_prefix(entry.first);
      if (is_validation && history.contains(name)) continue;
      sections +=
          html::section(name, html::curve(name, epochs_.series(history, name), epochs_.series(history, "val_" + name)));
    }
    return html::row(sections);
  }

  std::string results(Training& training) const {
    const ResultMaker make = result_maker_for(training.model);
    if (make == nullptr) return "";
    const Dataset& data = training.validation ? *training.validation : training.data;
    const Results found =
        make(training.model, data,
             fmt::format("{} {} samples", with_commas(data.size()), training.validation ? "validation" : "training"));
    if (found.classes.empty()) return found.sections;
    warn_if_it_fails(training, classes_path_, [&] {
      write_file(classes_path_, [&](const ByteSink& write) {
        for (const auto& row : found.classes) {
          std::string line = csv_cell(row[0], ",");
          for (size_t i = 1; i < row.size(); ++i) line += "," + row[i];
          write(line + "\n");
        }
      });
    });
    return found.sections;
  }

  std::string folder_;
  std::string page_path_;
  std::string classes_path_;
  LoggedEpochs epochs_;
};

}  // namespace

CallbackPtr HtmlReport(const LogOptions& options) { return std::make_shared<Reporter>(options.log_dir); }

}  // namespace tarn
