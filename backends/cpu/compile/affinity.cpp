#include "backends/cpu/compile/passes.hpp"
#include "backends/support/caches.hpp"

namespace tarn::cpu {
namespace {

/// A step of less than this takes one core some tens of microseconds, and is no faster on two.
constexpr double least_shared_flops = 2e6;

double flops_of(const ir::Program& program, const ir::Node& node) {
  std::vector<In> in;
  std::vector<Out> out;
  for (const ir::Ref& ref : node.inputs) in.push_back({nullptr, program.spec_of(ref).dtype, &ref.shape});
  for (const ir::Ref& ref : node.outputs) out.push_back({nullptr, program.spec_of(ref).dtype, &ref.shape});
  return node.kernel->flops(in, out);
}

}  // namespace

void keep_data_on_its_core(ir::Program& program) {
  if (!program.updates.empty()) return;
  double flops = 0;
  int64_t bytes = 0;
  for (const ir::Node& node : program.nodes) {
    // Nothing says what a user's op costs.
    if (node.kind.is<ir::Custom>()) return;
    flops += flops_of(program, node);
    for (const ir::Ref& input : node.inputs) bytes += program.values[input.value].bytes();
  }
  program.runs_on_one_thread = flops < least_shared_flops && bytes < core_cache_bytes() / 2;
}

}  // namespace tarn::cpu
