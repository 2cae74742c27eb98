// The gradient of an embedding is zero in every row that the batch did not read, and plain SGD leaves such rows alone.
// So if nothing else needs that gradient, it is never formed:
//
//   gradient = scatter_add(rows, indices)           totals, places = merge_repeated_rows(rows, indices)
//   largest_magnitudes(..., gradient)          ->   largest_magnitudes(..., totals)
//   optimizer_step(table, ..., gradient)            sparse_sgd_step(table, totals, places)
//
// A table that is read several times has a sum of scatters for its gradient, and the rows of all of them are merged.

#include <tarn/ir/rewriter.hpp>

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "backends/cpu/compile/passes.hpp"
#include "backends/support/arithmetic.hpp"

namespace tarn::cpu {
namespace {

/// Its inputs are pairs of rows and indices, and its outputs all the rows and all the indices. The first of the rows
/// with one index gets their sum, and the others zeros. It also checks the indices, since an update must not fail.
class MergeRepeatedRows final : public ir::Kernel {
 public:
  explicit MergeRepeatedRows(int64_t table_rows) : table_rows_(table_rows) {}

  std::string_view name() const override { return "merge_repeated_rows"; }
  std::vector<TensorSpec> infer(const std::vector<TensorSpec>& in) const override {
    int64_t count = 0;
    for (size_t pair = 0; pair < in.size(); pair += 2) count += in[pair].shape[1];
    return {{{1, count, in[0].shape[2]}}, {{count}, DType::int64}};
  }

  void run(Backend& /*backend*/, std::span<const In> in, std::span<const Out> out) const override {
    const int64_t width = out[0].shape()[2];
    std::fill_n(out[0].as<float>(), out[0].size(), 0.0F);
    std::unordered_map<int64_t, int64_t> first_rows(out[1].size());
    int64_t merged = 0;
    for (size_t pair = 0; pair < in.size(); pair += 2) {
      for (int64_t row = 0; row < in[pair].shape()[1]; ++row, ++merged) {
        const int64_t index = checked_index(in[pair + 1].as<int64_t>()[row], table_rows_);
        out[1].as<int64_t>()[merged] = index;
        float* total = out[0].as<float>() + first_rows.try_emplace(index, merged).first->second * width;
        const float* values = in[pair].as<float>() + row * width;
        for (int64_t i = 0; i < width; ++i) total[i] += values[i];
      }
    }
  }

 private:
  int64_t table_rows_;
};

class SparseSgdStep final : public ir::Kernel {
 public:
  enum Operand { table, totals, indices, rates, guard };

  std::string_view name() const override { return "sparse_sgd_step"; }
  std::vector<TensorSpec> infer(const std::vector<TensorSpec>& in) const override { return {in[table]}; }

  void run(Backend& /*backend*/, std::span<const In> in, std::span<const Out> out) const override {
    if (in.size() > guard && !*in[guard].as<bool>()) return;
    const int64_t width = in[totals].shape()[2];
    const float rate = in[rates].as<float>()[1];
    for (int64_t row = 0; row < in[totals].shape()[1]; ++row) {
      float* weights = out[0].as<float>() + in[indices].as<int64_t>()[row] * width;
      const float* gradient = in[totals].as<float>() + row * width;
      for (int64_t i = 0; i < width; ++i) weights[i] -= rate * gradient[i];
    }
  }
};

/// An optimizer step on the weights that remain. Plain SGD has no slots, so the inputs are weights, gradients and
/// rates.
class DenseSgdStep final : public ir::Kernel {
 public:
  explicit DenseSgdStep(const UpdateRule& rule) : rule_(rule) {}

  std::string_view name() const override { return "optimizer_step"; }
  std::vector<TensorSpec> infer(const std::vector<TensorSpec>& in) const override {
    return {in.begin(), in.begin() + std::ssize(in) / 2};
  }

  void run(Backend& backend, std::span<const In> in, std::span<const Out> out) const override {
    const std::span<const In> rest = in.subspan(2 * out.size());
    backend.optimizer_step(rule_, rest[0], rest.size() > 1 ? rest[1] : In(), in.subspan(out.size(), out.size()),
                           in.first(out.size()), out);
  }

 private:
  UpdateRule rule_;
};

bool is_plain_sgd(const ir::Node& update) {
  const auto* step = update.kind.as<ir::OptimizerStep>();
  return step != nullptr && step->rule.kind == UpdateRule::Kind::sgd && step->rule.momentum == 0 &&
         step->rule.weight_decay == 0;
}

class SparseUpdates {
 public:
  explicit SparseUpdates(ir::Program& program) : program_(program), other_uses_(program.use_counts()) {
    for (size_t n = 0; n < program.nodes.size(); ++n) {
      const ir::Node& node = program.nodes[n];
      if (is_of_whole_rows(node)) {
        sparse_.emplace(node.outputs[0].value, SparseValue{n, node.outputs[0].shape[1], node.inputs});
      } else if (node.kind == ir::Kind(ir::BinaryFunction{Binary::add})) {
        note_sum(n);
      }
      if (!node.kind.is<ir::LargestMagnitudes>()) continue;
      for (const ir::Ref& input : node.inputs) --other_uses_[input.value];
    }
  }

  void run() {
    for (ir::Node& update : std::exchange(program_.updates, {})) {
      if (is_plain_sgd(update)) split_off_tables(update);
      if (!update.outputs.empty()) program_.updates.push_back(std::move(update));
    }
    ir::remove_dead_nodes(program_);
  }

 private:
  /// A table that is zero but for some rows.
  struct SparseValue {
    size_t node;  ///< The one that writes it.
    int64_t table_rows;
    ir::Refs rows_and_indices;
  };

  void note_sum(size_t n) {
    const ir::Node& sum = program_.nodes[n];
    const auto is_term = [&](const ir::Ref& term) {
      return sparse_.contains(term.value) && term.shape.size() == sum.outputs[0].shape.size();
    };
    if (!std::ranges::all_of(sum.inputs, is_term)) return;
    SparseValue total = sparse_.at(sum.inputs[ir::BinaryFunction::a].value);
    const SparseValue& other = sparse_.at(sum.inputs[ir::BinaryFunction::b].value);
    if (other.table_rows != total.table_rows) return;
    total.node = n;
    std::ranges::copy(other.rows_and_indices, std::back_inserter(total.rows_and_indices));
    sparse_.emplace(sum.outputs[0].value, std::move(total));
  }

  /// Whether it scatters fewer rows than the table has, with one index for each.
  bool is_of_whole_rows(const ir::Node& node) const {
    if (!node.kind.is<ir::ScatterAdd>()) return false;
    const TensorSpec table = program_.spec_of(node.outputs[0]);
    const Shape& indices = node.inputs[ir::ScatterAdd::indices].shape;
    return table.dtype == DType::float32 && table.shape[0] == 1 && indices[2] == 1 && indices[1] < table.shape[1];
  }

  void split_off_tables(ir::Node& update) {
    const size_t count = update.outputs.size();
    const ir::Ref rates = update.inputs.back();
    ir::Refs weights;
    ir::Refs gradients;
    ir::Refs outputs;
    for (size_t i = 0; i < count; ++i) {
      const ir::Ref& gradient = update.inputs[count + i];
      if (sparse_.contains(gradient.value) && other_uses_[gradient.value] == 1) {
        const ir::Refs merged = merge_in_place_of(sparse_.at(gradient.value));
        program_.updates.push_back({ir::Lowered{},
                                    std::make_shared<SparseSgdStep>(),
                                    {update.inputs[i], merged[0], merged[1], rates},
                                    {update.outputs[i]}});
      } else {
        weights.push_back(update.inputs[i]);
        gradients.push_back(gradient);
        outputs.push_back(update.outputs[i]);
      }
    }
    if (outputs.size() == count) return;
    weights.insert(weights.end(), gradients.begin(), gradients.end());
    weights.push_back(rates);
    update = {ir::Lowered{}, std::make_shared<DenseSgdStep>(update.kind.as<ir::OptimizerStep>()->rule), weights,
              outputs};
  }

  ir::Refs merge_in_place_of(const SparseValue& gradient) {
    const size_t dense = program_.nodes[gradient.node].outputs[0].value;
    const auto merge = std::make_shared<MergeRepeatedRows>(gradient.table_rows);
    ir::Refs merged;
    for (const TensorSpec& spec : merge->infer(program_.specs_of(gradient.rows_and_indices)))
      merged.push_back(program_.add_value({spec}));
    program_.nodes[gradient.node] = {ir::Lowered{}, merge, gradient.rows_and_indices, merged};
    for (ir::Node& node : program_.nodes) {
      for (ir::Ref& input : node.inputs) {
        if (input.value == dense) input = merged[0];
      }
    }
    return merged;
  }

  ir::Program& program_;
  std::vector<int> other_uses_;                     ///< By value: its reads, less those for its magnitude.
  std::unordered_map<size_t, SparseValue> sparse_;  ///< By value.
};

}  // namespace

void make_updates_sparse(ir::Program& program) { SparseUpdates(program).run(); }

}  // namespace tarn::cpu
