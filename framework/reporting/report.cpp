#include <tarn/callbacks.hpp>
#include <tarn/ops.hpp>
#include <tarn/plot.hpp>

#include <algorithm>

#include "backends/support/files/files.hpp"
#include "framework/models/classes.hpp"
#include "framework/models/model_impl.hpp"
#include "framework/reporting/html.hpp"
#include "framework/reporting/markup.hpp"
#include "framework/reporting/text.hpp"
#include "framework/training/rules.hpp"
#include "framework/training/step.hpp"

namespace tarn {
namespace {

using Table = std::vector<std::vector<std::string>>;

constexpr size_t shown_mistakes = 16;
constexpr int64_t widest_matrix = 40;

struct Mistake {
  double confidence;
  int64_t row;
  int64_t truth;
  int64_t guess;
};

/// How a classifier does on some data.
struct Tally {
  std::vector<std::string> names;
  std::map<std::pair<int64_t, int64_t>, int64_t> counts{};  ///< By true and by predicted class.
  std::vector<int64_t> truths = std::vector<int64_t>(names.size());
  std::vector<int64_t> guesses = truths;
  std::vector<Mistake> worst{};

  int64_t count(int64_t truth, int64_t guess) const {
    return counts.contains({truth, guess}) ? counts.at({truth, guess}) : 0;
  }

  void add(const Mistake& sample) {
    if (sample.truth < 0 || sample.truth >= std::ssize(names)) return;  // An ignored class.
    ++counts[{sample.truth, sample.guess}];
    ++truths[sample.truth];
    ++guesses[sample.guess];
    if (sample.truth == sample.guess) return;
    worst.insert(std::find_if(worst.begin(), worst.end(),
                              [&](const Mistake& other) { return other.confidence < sample.confidence; }),
                 sample);
    if (worst.size() > shown_mistakes) worst.pop_back();
  }
};

bool is_classifier(const Model& model) {
  if (class_count(model) == 0) return false;
  const Loss loss = loss_of_output(model, 0);
  const Config name = loss.config()["class_name"];
  return loss.rule().class_axis || name == "CategoricalCrossentropy" || output_kinds(model)[0].is_softmax ||
         (name == "BinaryCrossentropy" && model.output_specs()[0].shape[1] == 1);
}

Tally tally_of(const Model& model, const Dataset& data) {
  constexpr int64_t batch = 128;
  Tally tally{class_names(model)};
  for (int64_t first = 0; first < data.size(); first += batch) {
    const Examples examples = data.get(first, std::min(data.size(), first + batch));
    const Tensor probabilities = class_probabilities(model, model.predict(examples.x, {.batch_size = batch})[0]);
    const Tensor y = ops::reshape(examples.y[0], {probabilities.shape()[0], -1});
    const std::vector<int64_t> truths = (y.shape()[1] > 1 ? ops::argmax(y) : ops::round(y)).to_vector<int64_t>();
    const std::vector<int64_t> guesses = ops::argmax(probabilities).to_vector<int64_t>();
    const std::vector<double> confidences = ops::max(probabilities, 1).to_vector<double>();
    for (int64_t i = 0; i < std::ssize(truths); ++i) tally.add({confidences[i], first + i, truths[i], guesses[i]});
  }
  return tally;
}

std::string section(const std::string& title, const std::string& content) {
  return fmt::format("<section><h2>{}</h2>\n{}</section>\n", escaped_markup(title), content);
}
std::string side_by_side(const std::string& sections) { return "<div class=\"row\">" + sections + "</div>\n"; }

Table class_table(const Tally& tally) {
  const auto share = [](int64_t part, int64_t whole) {
    return whole == 0 ? "" : fmt::format("{:.3f}", static_cast<double>(part) / static_cast<double>(whole));
  };
  Table rows{{"Class", "Precision", "Recall", "Samples"}};
  for (int64_t c = 0; c < std::ssize(tally.names); ++c) {
    rows.push_back({tally.names[c], share(tally.count(c, c), tally.guesses[c]),
                    share(tally.count(c, c), tally.truths[c]), std::to_string(tally.truths[c])});
  }
  return rows;
}

std::string confusion_matrix(const Tally& tally) {
  const int64_t classes = std::ssize(tally.names);
  std::string text = R"(<table><thead><tr><th class="text">True \ predicted</th>)";
  for (int64_t c = 0; c < classes; ++c) {
    text += fmt::format(R"(<th title="{}">{}</th>)", escaped_markup(tally.names[c]), c);
  }
  text += "</tr></thead>\n";
  for (int64_t truth = 0; truth < classes; ++truth) {
    const std::string number = std::to_string(truth);
    text += fmt::format(R"(<tr><td class="text">{}</td>)",
                        tally.names[truth] == number ? number : number + " " + escaped_markup(tally.names[truth]));
    for (int64_t guess = 0; guess < classes; ++guess) {
      const int64_t count = tally.count(truth, guess);
      const double share = static_cast<double>(count) / static_cast<double>(std::max<int64_t>(tally.truths[truth], 1));
      text += fmt::format(R"~(<td style="background: rgba({}, {:.2f})">{}</td>)~",
                          truth == guess ? "108, 180, 201" : "235, 130, 60", std::sqrt(share), count);
    }
    text += "</tr>\n";
  }
  return text + "</table>\n";
}

/// With many classes, a matrix could not be read.
std::string common_confusions(const Tally& tally) {
  std::vector<std::pair<std::pair<int64_t, int64_t>, int64_t>> pairs(tally.counts.begin(), tally.counts.end());
  std::stable_sort(pairs.begin(), pairs.end(), [](const auto& a, const auto& b) { return a.second > b.second; });
  Table rows{{"True", "Predicted", "Samples"}};
  for (const auto& [classes, count] : pairs) {
    if (classes.first != classes.second && std::ssize(rows) <= widest_matrix) {
      rows.push_back({tally.names[classes.first], tally.names[classes.second], std::to_string(count)});
    }
  }
  return html::table(rows, 2);
}

/// No tensor if the sample is not an image. Floats are stretched over the range.
Tensor image_of(const Model& model, const Examples& examples) {
  const Tensor x = ops::squeeze(fitted_inputs(model, examples.x)[0], 0).to(Device::host());
  Tensor image = x.rank() == 3 && is_channels_first(model) ? ops::move_axis(x, 0, -1) : x;
  if (image.rank() == 2 && image.shape()[1] > 4) image = ops::expand_dims(image, -1);
  if (image.rank() != 3 || image.shape()[2] > 4) return {};
  if (image.dtype() == DType::uint8) return image;
  return 255 * (image.to(DType::float32) - ops::min(image)) / ops::maximum(ops::max(image) - ops::min(image), 1e-30);
}

std::string mistakes(const Model& model, const Dataset& data, const Tally& tally) {
  std::string text;
  for (const Mistake& mistake : tally.worst) {
    const Tensor image = image_of(model, data.get(mistake.row, mistake.row + 1));
    const std::string source = data.impl().source_of(mistake.row);
    text += fmt::format(
        R"(<figure title="{}">{}<figcaption><b>{}</b> {:.1f}%<br>truly {}<br><small>{}</small></figcaption></figure>)",
        escaped_markup(source), image.defined() ? html::image(image, source) : "",
        escaped_markup(tally.names[mistake.guess]), 100 * mistake.confidence,
        escaped_markup(tally.names[mistake.truth]), escaped_markup(source.substr(source.rfind('/') + 1)));
  }
  return text.empty() ? "<p>There are none.</p>" : "<div class=\"images\">" + text + "</div>\n";
}

std::string architecture(const Model& model) {
  const std::string layers = html::table(summary_rows(model), summary_params_column, summary_params_column + 1);
  // A model that only trains, by a step of its own, has no inputs to draw a graph from.
  const std::string graph = model.built() ? "<div class=\"graph\">" + model_to_svg(model) + "</div>\n" : "";
  return side_by_side(section("Layers", layers) + section("Graph", graph));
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
    if (is_classifier(training.model)) check_writable(classes_path_);
  }

  void on_epoch_begin(Training& training) override { epochs_.catch_up(training); }

  void on_train_end(Training& training) override {
    if (!training.is_chief) return;
    epochs_.catch_up(training);
    warn_if_it_fails(training, page_path_, [&] {
      const Model& model = training.model;
      std::string body = overview(training) + curves(training.history);
      if (is_classifier(model)) body += classification(training);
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
          section(name, html::curve(name, epochs_.series(history, name), epochs_.series(history, "val_" + name)));
    }
    return side_by_side(sections);
  }

  std::string classification(Training& training) const {
    const Dataset& data = training.validation ? *training.validation : training.data;
    const Tally tally = tally_of(training.model, data);
    const Table classes = class_table(tally);
    warn_if_it_fails(training, classes_path_, [&] {
      write_file(classes_path_, [&](const ByteSink& write) {
        for (const auto& row : classes) {
          write(fmt::format("{},{},{},{}\n", csv_cell(row[0], ","), row[1], row[2], row[3]));
        }
      });
    });
    const std::string title = fmt::format("Confusion on {} {} samples", with_commas(data.size()),
                                          training.validation ? "validation" : "training");
    return side_by_side(section(title, std::ssize(tally.names) <= widest_matrix ? confusion_matrix(tally)
                                                                                : common_confusions(tally)) +
                        section("Classes", html::table(classes, 1))) +
           section("The most confident mistakes", mistakes(training.model, data, tally));
  }

  std::string folder_;
  std::string page_path_;
  std::string classes_path_;
  LoggedEpochs epochs_;
};

}  // namespace

CallbackPtr HtmlReport(const LogOptions& options) { return std::make_shared<Reporter>(options.log_dir); }

}  // namespace tarn
