// The gradient of an embedding is zero in every row that the batch did not read, and plain SGD leaves such rows alone.
// So if nothing else needs that gradient, it is never formed:
//
//   gradient = scatter_add(rows, indices)           totals = merge_repeated_rows(rows, indices)
//   largest_magnitudes(..., gradient)          ->   largest_magnitudes(..., totals)
//   optimizer_step(table, ..., gradient)            sparse_sgd_step(table, totals, indices)

#include <tarn/ir/rewriter.hpp>

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "backends/cpu/compile/passes.hpp"
#include "backends/support/arithmetic.hpp"

namespace tarn::cpu {
namespace {

/// The first of the rows with one index gets their sum, and the others zeros. It also checks the indices, since an
/// update must not fail.
class MergeRepeatedRows final : public ir::Kernel {
 public:
  explicit MergeRepeatedRows(int64_t table_rows) : table_rows_(table_rows) {}

  std::string_view name() const override { return "merge_repeated_rows"; }
  std::vector<TensorSpec> infer(const std::vector<TensorSpec>& in) const override { return {in[ir::ScatterAdd::x]}; }

  void run(Backend& /*backend*/, std::span<const In> in, std::span<const Out> out) const override {
    const int64_t count = out[0].shape()[1];
    const int64_t width = out[0].shape()[2];
    std::fill_n(out[0].as<float>(), count * width, 0.0F);
    std::unordered_map<int64_t, int64_t> first_rows(count);
    for (int64_t row = 0; row < count; ++row) {
      const int64_t index = checked_index(in[ir::ScatterAdd::indices].as<int64_t>()[row], table_rows_);
      float* total = out[0].as<float>() + first_rows.try_emplace(index, row).first->second * width;
      const float* values = in[ir::ScatterAdd::x].as<float>() + row * width;
      for (int64_t i = 0; i < width; ++i) total[i] += values[i];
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
    const int64_t table_rows = out[0].size() / width;
    const float rate = in[rates].as<float>()[1];
    for (int64_t row = 0; row < in[totals].shape()[1]; ++row) {
      float* weights = out[0].as<float>() + checked_index(in[indices].as<int64_t>()[row], table_rows) * width;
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
      if (is_of_whole_rows(node)) scatters_.emplace(node.outputs[0].value, n);
      if (!node.kind.is<ir::LargestMagnitudes>()) continue;
      for (const ir::Ref& input : node.inputs) --other_uses_[input.value];
    }
  }

  void run() {
    for (ir::Node& update : std::exchange(program_.updates, {})) {
      if (is_plain_sgd(update)) split_off_tables(update);
      if (!update.outputs.empty()) program_.updates.push_back(std::move(update));
    }
  }

 private:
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
      if (scatters_.contains(gradient.value) && other_uses_[gradient.value] == 1) {
        ir::Node& scatter = program_.nodes[scatters_.at(gradient.value)];
        merge_in_place_of(scatter);
        program_.updates.push_back(
            {ir::Lowered{},
             std::make_shared<SparseSgdStep>(),
             {update.inputs[i], scatter.outputs[0], scatter.inputs[ir::ScatterAdd::indices], rates},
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

  void merge_in_place_of(ir::Node& scatter) {
    const ir::Ref dense = scatter.outputs[0];
    const ir::Ref totals = program_.add_value({program_.spec_of(scatter.inputs[ir::ScatterAdd::x])});
    scatter = {ir::Lowered{}, std::make_shared<MergeRepeatedRows>(dense.shape[1]), scatter.inputs, {totals}};
    for (ir::Node& node : program_.nodes) {
      for (ir::Ref& input : node.inputs) {
        if (input.value == dense.value) input = totals;
      }
    }
  }

  ir::Program& program_;
  std::vector<int> other_uses_;                  ///< By value: its reads, less those for its magnitude.
  std::unordered_map<size_t, size_t> scatters_;  ///< From a value to the node that writes it.
};

}  // namespace

void make_updates_sparse(ir::Program& program) { SparseUpdates(program).run(); }

}  // namespace tarn::cpu
