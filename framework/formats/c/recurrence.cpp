// SimpleRNN, LSTM and GRU. The last states hold the running ones, and the output that training would keep holds the
// gates.

#include "framework/formats/c/writers.hpp"

namespace tarn::c99 {
namespace {

std::string gate_text(ir::GateFunction function, const std::string& x) {
  switch (function) {
    case ir::GateFunction::tanh: return fmt::format("hyperbolic_tangent({})", x);
    case ir::GateFunction::sigmoid: return fmt::format("sigmoid({})", x);
    case ir::GateFunction::relu: return fmt::format("relu({})", x);
    case ir::GateFunction::hard_sigmoid: return fmt::format("minimum(relu(({}) / 6.0f + 0.5f), 1.0f)", x);
    case ir::GateFunction::hard_sigmoid_keras2: return fmt::format("minimum(relu(({}) / 5.0f + 0.5f), 1.0f)", x);
  }
  fail_for_enumerator(function);
}

class RecurrenceWriter {
 public:
  RecurrenceWriter(Function& f, const ir::Recurrence& kind)
      : f_(f), kind_(kind), units_(f.input_shape(ir::Recurrence::kernel)[0]), width_(kind.gates() * units_) {}

  void write() {
    declare_parameters();
    const Shape& projected = f_.input_shape(ir::Recurrence::projected);
    const int64_t steps = projected[1];
    const std::string sample = f_.loop("sample", projected[0]);
    const std::string own = sum_of({{sample, units_}, {"j"}});
    f_.line("float* state = {};", advanced("last_hidden", sum_of({{sample, units_}})));
    f_.line("float* cell = {};", advanced("last_cell", sum_of({{sample, units_}})));
    f_.lanes(units_, fmt::format("state[j] = first_hidden[{}];", own));
    f_.lanes(units_, kind_.cell == ir::Cell::lstm ? fmt::format("cell[j] = first_cell[{}];", own) : "cell[j] = 0.0f;");
    const std::string turn = f_.loop("turn", steps);
    f_.line("const long step = {};",
            sum_of({{sample, steps}, {turn, kind_.is_reversed ? -1 : 1}}, kind_.is_reversed ? steps - 1 : 0));
    f_.line("const float* in = projected + step * {};", width_);
    {
      const Function::Scope scope(f_);
      if (kind_.has_mask) f_.open("if (mask[step] != 0.0f)");
      write_step();
    }
    f_.lanes(units_, fmt::format("hidden[step * {} + j] = state[j];", units_));
  }

 private:
  void declare_parameters() {
    using enum ir::Recurrence::Operand;
    f_.input(projected, "projected");
    f_.input(kernel, "kernel");
    if (kind_.cell == ir::Cell::gru_reset_after) f_.input(bias, "bias");
    f_.input(first_hidden, "first_hidden");
    if (kind_.cell == ir::Cell::lstm) f_.input(first_cell, "first_cell");
    if (kind_.has_mask) f_.input(mask, "mask");
    f_.output(ir::Recurrence::hidden, "hidden");
    f_.output(ir::Recurrence::last_hidden, "last_hidden");
    f_.output(ir::Recurrence::last_cell, "last_cell");
    f_.output(ir::Recurrence::saved, "gates");
  }

  std::string part(const char* array, int64_t gate) const {
    return fmt::format("{}[{}]", array, sum_of({{"j"}}, gate * units_));
  }
  std::string gate(const std::string& x) const { return gate_text(kind_.gate_activation, x); }
  std::string activated(const std::string& x) const { return gate_text(kind_.activation, x); }

  /// Those gates become `start` plus the product of `vector` with their columns of the kernel.
  void multiply(const std::string& vector, int64_t first_gate, int64_t end_gate, const char* start) {
    constexpr int64_t widest_block = 64;
    const int64_t columns = (end_gate - first_gate) * units_;
    const int64_t width = std::min(columns, widest_block);
    const Function::Scope scope(f_);
    const std::string block = f_.blocks("block", columns, width);
    if (block.empty()) f_.open("");
    const std::string column = sum_of({{block}, {"j"}}, first_gate * units_);
    f_.line("float sums[{}];", width);
    f_.lanes(width, fmt::format("sums[j] = {}[{}];", start, column));
    {
      const Function::Scope of_depth(f_);
      f_.open(fmt::format("for (long k = 0; k < {}; ++k)", units_));
      f_.lanes(width, fmt::format("sums[j] += {} * kernel[k * {} + {}];", vector, width_, column));
    }
    f_.lanes(width, fmt::format("gates[{}] = sums[j];", column));
  }

  void write_lstm_step() {
    f_.kind = "lstm";
    multiply("state[k]", 0, 4, "in");
    f_.lanes(units_, fmt::format("cell[j] = {} * cell[j] + {} * {};", gate(part("gates", 1)), gate(part("gates", 0)),
                                 activated(part("gates", 2))));
    f_.lanes(units_, fmt::format("state[j] = {} * {};", gate(part("gates", 3)), activated("cell[j]")));
  }

  /// The gates are update, reset and candidate. A fourth part holds the state that the reset gate has met.
  void write_gru_step() {
    f_.kind = "gru";
    if (kind_.cell == ir::Cell::gru_reset_after) {
      multiply("state[k]", 0, 3, "bias");
      f_.lanes(2 * units_, fmt::format("gates[j] = {};", gate("in[j] + gates[j]")));
      f_.lanes(units_, fmt::format("{0} = {1} + {2} * {0};", part("gates", 2), part("in", 2), part("gates", 1)));
    } else {
      multiply("state[k]", 0, 2, "in");
      f_.lanes(2 * units_, fmt::format("gates[j] = {};", gate("gates[j]")));
      f_.lanes(units_, fmt::format("{} = {} * state[j];", part("gates", 3), part("gates", 1)));
      multiply(fmt::format("gates[{} + k]", 3 * units_), 2, 3, "in");
    }
    f_.lanes(units_,
             fmt::format("state[j] = gates[j] * state[j] + (1.0f - gates[j]) * {};", activated(part("gates", 2))));
  }

  void write_step() {
    switch (kind_.cell) {
      case ir::Cell::simple:
        f_.kind = "simple_rnn";
        multiply("state[k]", 0, 1, "in");
        f_.lanes(units_, fmt::format("state[j] = {};", activated("gates[j]")));
        break;
      case ir::Cell::lstm: write_lstm_step(); break;
      case ir::Cell::gru_reset_before:
      case ir::Cell::gru_reset_after: write_gru_step(); break;
    }
  }

  Function& f_;
  const ir::Recurrence& kind_;
  int64_t units_;
  int64_t width_;  ///< Of all gates together.
};

}  // namespace

void write_recurrence(Function& f, const ir::Recurrence& kind) { RecurrenceWriter(f, kind).write(); }

}  // namespace tarn::c99
