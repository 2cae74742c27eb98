#include "backends/cpu/kernels/attention.hpp"
#include "backends/cpu/kernels/fused_kernels.hpp"

namespace tarn::cpu {
namespace {

AttentionProblem problem_of(const ir::Attention& kind, std::span<const In> in) {
  return {.query = in[ir::Attention::query],
          .key = in[ir::Attention::key],
          .value = in[ir::Attention::value],
          .bias = kind.has_bias ? in[ir::Attention::bias] : In(),
          .mask = kind.has_mask ? in[ir::Attention::mask] : In(),
          .scale = static_cast<float>(kind.scale),
          .cap = static_cast<float>(kind.soft_cap.value_or(0)),
          .is_causal = kind.is_causal,
          .window = kind.window.value_or(0),
          .dropout_rate = static_cast<float>(kind.dropout_rate),
          .seed = in[ir::Attention::seed].as<int64_t>()};
}

}  // namespace

void run_fused(const ir::Attention& kind, std::span<const In> in, std::span<const Out> out) {
  attention(problem_of(kind, in), out[ir::Attention::attended], out[ir::Attention::log_totals]);
}

void run_fused(const ir::AttentionGradient& kind, std::span<const In> in, std::span<const Out> out) {
  using enum ir::AttentionGradient::Operand;
  attention_gradient(problem_of(kind.attention, in), in[attended], in[log_totals], in[upstream], out);
}

}  // namespace tarn::cpu
