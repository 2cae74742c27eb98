tarn_library(autograd
  derivatives.cpp dispatch.cpp op.cpp profile.cpp replicas.cpp tape.cpp tensor.cpp variable.cpp vmap.cpp
  ops/attention.cpp ops/conv.cpp ops/creation.cpp ops/elementwise.cpp ops/indexing.cpp ops/matmul.cpp ops/norm.cpp ops/pool_ops.cpp
  ops/pooling.cpp ops/random.cpp ops/reduce.cpp ops/shape.cpp ops/slicing.cpp ops/softmax.cpp ops/unary.cpp
  ops/update.cpp ops/derived_pooling.cpp ops/fractional_pooling.cpp ops/patches.cpp
  capture/dead_nodes.cpp capture/fold_norm.cpp capture/fuse.cpp capture/layouts.cpp capture/loops.cpp
  capture/memory_plan.cpp capture/plan.cpp capture/plan_cache.cpp capture/prepared_conv.cpp capture/sample_loop.cpp
  capture/sample_rules.cpp capture/steady.cpp capture/trace.cpp capture/updates.cpp capture/overlap.cpp
  gradcheck/differences.cpp gradcheck/gradcheck.cpp)
target_link_libraries(tarn_autograd PUBLIC tarn::backends)
