#include "framework/data/split_names.hpp"

#include <algorithm>
#include <array>

#include "backends/support/fail.hpp"

namespace tarn {
namespace {

struct SplitWord {
  std::string_view word;
  Split split;
};

constexpr std::array split_words = std::to_array<SplitWord>({{"train", Split::training},
                                                             {"training", Split::training},
                                                             {"trainval", Split::training},
                                                             {"test", Split::test},
                                                             {"testing", Split::test},
                                                             {"tests", Split::test},
                                                             {"validation", Split::validation},
                                                             {"valid", Split::validation},
                                                             {"val", Split::validation},
                                                             {"validate", Split::validation},
                                                             {"validating", Split::validation},
                                                             {"dev", Split::validation},
                                                             {"evaluation", Split::evaluation},
                                                             {"eval", Split::evaluation},
                                                             {"holdout", Split::evaluation}});

constexpr std::array filler_words = std::to_array<std::string_view>(
    {"", "set", "sets", "data", "dataset", "split", "image", "images", "img", "imgs", "dir", "folder", "files"});

bool is_filler(std::string_view word) {
  return std::find(filler_words.begin(), filler_words.end(), word) != filler_words.end();
}

/// In lower case. Digits, punctuation and a capital after a small letter all end a word.
std::vector<std::string> words_of_name(const std::string& name) {
  std::vector<std::string> words(1);
  bool follows_small = false;
  for (const char letter : name) {
    const bool is_small = letter >= 'a' && letter <= 'z';
    const bool is_capital = letter >= 'A' && letter <= 'Z';
    const bool is_letter = is_small || is_capital || (letter & 0x80) != 0;
    if (!is_letter || (is_capital && follows_small)) words.emplace_back();
    if (is_letter) words.back() += letter;
    follows_small = is_small;
  }
  for (std::string& word : words) word = lowered(word);
  return words;
}

}  // namespace

std::optional<SplitName> parse_split_name(const std::string& name) {
  const SplitWord* found = nullptr;
  std::string topic;
  for (const std::string& word : words_of_name(name)) {
    const auto* match = std::find_if(split_words.begin(), split_words.end(), [&](const SplitWord& known) {
      return word.starts_with(known.word) && is_filler(std::string_view(word).substr(known.word.size()));
    });
    if (match == split_words.end()) {
      if (!is_filler(word)) topic += word;
    } else if (found == nullptr) {
      found = match;
    } else if (found->split != match->split &&
               !(found->split == Split::training && match->split == Split::validation)) {
      return std::nullopt;  // "train_test_split" holds splits, whereas "train_val" is one.
    }
  }
  if (found == nullptr) return std::nullopt;
  const bool is_bare = lowered(name) == found->word;
  const size_t rank = is_bare ? found - split_words.begin() : split_words.size() + (topic.empty() ? 0 : 1);
  return SplitName{found->split, topic, rank};
}

std::optional<Dataset>* place_of(Split split, DataSplits& splits) {
  switch (split) {
    case Split::training: return &splits.training;
    case Split::validation: return &splits.validation;
    case Split::test: return &splits.test;
    case Split::evaluation: break;
  }
  if (!splits.test) return &splits.test;
  return splits.validation ? nullptr : &splits.validation;
}

}  // namespace tarn
