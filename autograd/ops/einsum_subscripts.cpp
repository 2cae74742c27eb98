#include "autograd/ops/einsum_subscripts.hpp"

#include <algorithm>
#include <map>

#include "backends/support/fail.hpp"

namespace tarn::subscripts {
namespace {

constexpr std::string_view dots = "...";
constexpr std::string_view arrow = "->";

/// The subscripts of one operand, or of the output.
struct Term {
  Labels letters;
  std::optional<int> ellipsis_at;  ///< The number of letters before it.

  explicit Term(std::string_view text) {
    while (!text.empty()) {
      if (text.starts_with(dots) && !ellipsis_at) {
        ellipsis_at = static_cast<int>(letters.size());
        text.remove_prefix(dots.size());
        continue;
      }
      const char letter = text.front();
      const bool is_letter = (letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z');
      if (!is_letter) fail("cannot read '{}'; expected letters, and at most one '...' for each operand", text);
      letters.push_back(letter);
      text.remove_prefix(1);
    }
  }

  /// With `ellipsis_rank` axes in the place of the ellipsis.
  Labels expanded(int ellipsis_rank) const {
    Labels labels = letters;
    for (int i = 1; i <= ellipsis_rank; ++i) labels.insert(labels.begin() + ellipsis_at.value_or(0), -i);
    return labels;
  }
};

std::vector<Term> input_terms(std::string_view text) {
  std::vector<Term> terms;
  for (size_t comma = text.find(','); comma != std::string_view::npos; comma = text.find(',')) {
    terms.emplace_back(text.substr(0, comma));
    text.remove_prefix(comma + 1);
  }
  terms.emplace_back(text);
  return terms;
}

/// The ellipsis, and then the letters that occur once, in the order of their codes.
Labels implicit_output(const std::map<Label, int>& occurrences) {
  Labels output;
  for (const auto& [label, count] : occurrences) {
    if (label < 0 || count == 1) output.push_back(label);
  }
  return output;
}

Labels explicit_output(const Term& term, const std::map<Label, int>& occurrences, int ellipsis_rank) {
  for (const Label letter : term.letters) {
    if (!occurrences.contains(letter)) fail("the output has {}, which no operand has", describe(letter));
    if (std::ranges::count(term.letters, letter) > 1) fail("the output has {} more than once", describe(letter));
  }
  if (ellipsis_rank > 0 && !term.ellipsis_at) fail("the operands have axes under '...', so the output needs '...' too");
  return term.expanded(ellipsis_rank);
}

}  // namespace

Equation parse(std::string_view text, const Tensors& operands) {
  std::string compact(text);
  std::erase(compact, ' ');
  const size_t arrow_at = compact.find(arrow);
  const std::vector<Term> terms = input_terms(compact.substr(0, arrow_at));
  if (terms.size() != operands.size()) {
    fail("the subscripts are for {} operands, got {}", terms.size(), operands.size());
  }

  Equation equation;
  std::map<Label, int> occurrences;
  int ellipsis_rank = 0;
  for (size_t i = 0; i < terms.size(); ++i) {
    const int unnamed_axes = operands[i].rank() - static_cast<int>(terms[i].letters.size());
    if (unnamed_axes < 0 || (unnamed_axes > 0 && !terms[i].ellipsis_at)) {
      fail("operand {} has shape {}, but {} subscripts", i, operands[i].shape(), terms[i].letters.size());
    }
    ellipsis_rank = std::max(ellipsis_rank, unnamed_axes);
    equation.inputs.push_back(terms[i].expanded(unnamed_axes));
    for (const Label label : equation.inputs.back()) ++occurrences[label];
  }
  if (arrow_at == std::string::npos) {
    equation.output = implicit_output(occurrences);
  } else {
    equation.output = explicit_output(Term(compact.substr(arrow_at + arrow.size())), occurrences, ellipsis_rank);
  }
  return equation;
}

std::string describe(Label label) {
  if (label < 0) return fmt::format("axis {} under '...'", label);
  return fmt::format("the subscript '{}'", static_cast<char>(label));
}

}  // namespace tarn::subscripts
