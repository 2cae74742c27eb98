#pragma once

#include "backends/cpu/compile/splitting.hpp"

namespace tarn::cpu {

/// One node that takes each tile of the batch through all of `body`. `escapes` tells, by value, which it must give
/// whole; the others live in each thread's working memory.
ir::Node make_sample_loop(ir::Program& program, const std::vector<TiledNode>& body, int64_t samples,
                          const std::vector<bool>& escapes);

}  // namespace tarn::cpu
