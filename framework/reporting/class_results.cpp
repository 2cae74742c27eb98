#include <tarn/ops.hpp>

#include <algorithm>
#include <cmath>

#include "framework/models/classes.hpp"
#include "framework/reporting/markup.hpp"
#include "framework/reporting/results.hpp"

namespace tarn {
namespace {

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

Tally tally_of(const Model& model, const Dataset& data) {
  constexpr int64_t batch = 128;
  Tally tally{class_names(model)};
  for_each_prediction(model, data, batch, [&](int64_t first, const Tensor& targets, const Tensor& predictions) {
    const Tensor probabilities = class_probabilities(model, predictions);
    const Tensor y = ops::reshape(targets, {probabilities.shape()[0], -1});
    const std::vector<int64_t> truths = (y.shape()[1] > 1 ? ops::argmax(y) : ops::round(y)).to_vector<int64_t>();
    const std::vector<int64_t> guesses = ops::argmax(probabilities).to_vector<int64_t>();
    const std::vector<double> confidences = ops::max(probabilities, 1).to_vector<double>();
    for (int64_t i = 0; i < std::ssize(truths); ++i) tally.add({confidences[i], first + i, truths[i], guesses[i]});
  });
  return tally;
}

html::Table class_table(const Tally& tally) {
  html::Table rows{{"Class", "Precision", "Recall", "Samples"}};
  for (int64_t c = 0; c < std::ssize(tally.names); ++c) {
    rows.push_back({tally.names[c], share_text(tally.count(c, c), tally.guesses[c]),
                    share_text(tally.count(c, c), tally.truths[c]), std::to_string(tally.truths[c])});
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
  html::Table rows{{"True", "Predicted", "Samples"}};
  for (const auto& [classes, count] : pairs) {
    if (classes.first != classes.second && std::ssize(rows) <= widest_matrix) {
      rows.push_back({tally.names[classes.first], tally.names[classes.second], std::to_string(count)});
    }
  }
  return html::table(rows, 2);
}

std::string mistakes(const Model& model, const Dataset& data, const Tally& tally) {
  std::string text;
  for (const Mistake& mistake : tally.worst) {
    const Tensor image = shown_input(model, data.get(mistake.row, mistake.row + 1));
    const std::string source = data.impl().source_of(mistake.row);
    text += fmt::format(
        R"(<figure title="{}">{}<figcaption><b>{}</b> {:.1f}%<br>truly {}<br><small>{}</small></figcaption></figure>)",
        escaped_markup(source), image.defined() ? html::image(image, source) : "",
        escaped_markup(tally.names[mistake.guess]), 100 * mistake.confidence,
        escaped_markup(tally.names[mistake.truth]), escaped_markup(source.substr(source.rfind('/') + 1)));
  }
  return text.empty() ? "<p>There are none.</p>" : "<div class=\"images\">" + text + "</div>\n";
}

}  // namespace

Results class_results(const Model& model, const Dataset& data, const std::string& samples) {
  const Tally tally = tally_of(model, data);
  const html::Table classes = class_table(tally);
  const std::string confusion =
      std::ssize(tally.names) <= widest_matrix ? confusion_matrix(tally) : common_confusions(tally);
  return {html::row(html::section("Confusion on " + samples, confusion) +
                    html::section("Classes", html::table(classes, 1))) +
              html::section("The most confident mistakes", mistakes(model, data, tally)),
          classes};
}

Results label_results(const Model& model, const Dataset& data, const std::string& samples) {
  constexpr int64_t batch = 128;
  const std::vector<std::string> names = class_names(model);
  Tensor counts = ops::zeros({3, class_count(model)}, DType::int64, Device::host());
  for_each_prediction(model, data, batch, [&](int64_t /*first*/, const Tensor& targets, const Tensor& predictions) {
    const Tensor is_predicted = class_probabilities(model, predictions) > 0.5;
    const Tensor is_true = targets.to(DType::float32) > 0.5;
    counts = counts + ops::sum(ops::stack({is_true && is_predicted, is_predicted, is_true}).to(DType::int64), 1);
  });
  const std::vector<int64_t> both = counts[0].to_vector<int64_t>();
  const std::vector<int64_t> predicted = counts[1].to_vector<int64_t>();
  const std::vector<int64_t> actual = counts[2].to_vector<int64_t>();
  html::Table rows{{"Class", "Precision", "Recall", "Samples"}};
  for (size_t i = 0; i < both.size(); ++i) {
    rows.push_back(
        {names[i], share_text(both[i], predicted[i]), share_text(both[i], actual[i]), std::to_string(actual[i])});
  }
  return {html::section("Labels on " + samples, html::table(rows, 1)), rows};
}

}  // namespace tarn
