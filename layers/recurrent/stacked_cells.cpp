#include "layers/base/registry.hpp"
#include "layers/recurrent/cell.hpp"

namespace tarn {
namespace {

struct StackOptions {
  std::vector<InnerLayer> cells;
  std::string name;
};

/// No cell reads a later one, so each takes the whole sequence before the next starts.
class StackedCells final : public Builtin<StackOptions>, public SequenceCell {
 public:
  std::vector<Shape> state_shapes(const Shape& input) const override {
    std::vector<Shape> shapes;
    TensorSpec next{input, dtype()};
    for (const auto& [key, cell] : state().inner) {
      for (const Shape& shape : as_cell(cell).state_shapes(next.shape)) shapes.push_back(shape);
      next = build_cell(cell, next);
    }
    return shapes;
  }

  SequenceResult run(const Sequence& sequence, const CallOptions& call) const override {
    SequenceResult whole{sequence.values, {}, {}};
    auto states = sequence.states.begin();
    for (const auto& [key, cell] : state().inner) {
      const auto count = std::ssize(as_cell(cell).state_shapes(step_shape(whole.outputs.shape())));
      const SequenceResult own =
          run_cell(cell, {whole.outputs, Tensors(states, states + count), sequence.mask, sequence.is_reversed}, call);
      states += count;
      whole.outputs = own.outputs;
      whole.last_output = own.last_output;
      whole.states.insert(whole.states.end(), own.states.begin(), own.states.end());
    }
    return whole;
  }

 private:
  CallStyle call_style() const override { return CallStyle::with_states; }
  Tensors call(const Tensors& inputs, const CallOptions& call) const override { return run_one_step(inputs, call); }
  void describe(Fields& fields, Options& o) const override { fields.required("cells", o.cells); }

  void validate() override {
    if (options_.cells.empty()) fail("cells is empty");
    for (const InnerLayer& cell : options_.cells) {
      as_cell(cell.get());
      add_listed_layer("cells", cell.get());
    }
  }
};

}  // namespace

Layer StackedRNNCells(const Layers& cells, const NameOptions& options) {
  StackOptions stack{{}, options.name};
  for (const Layer& cell : cells) stack.cells.push_back({cell});
  return make_with_options("StackedRNNCells", stack);
}

void add_stacked_cells_layer(LayerTable& table) { add_builtin<StackedCells>(table, "StackedRNNCells"); }

}  // namespace tarn
