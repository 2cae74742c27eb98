#include "tests/autograd/ops/op_cases.hpp"

#include <cmath>

#include "autograd/ops/conv.hpp"
#include "autograd/ops/recurrence.hpp"
#include "autograd/ops/resample.hpp"
#include "backends/support/fail.hpp"

namespace tarn::testing {
namespace {

using namespace ops;
using Cases = std::vector<OpCase>;
using Args = const Tensors&;

Tensor positive(const Tensor& x) { return square(x) + 0.5; }

/// Indices below `limit` that depend on the values of x, so that vmap maps them.
Tensor indices_from(const Tensor& x, int64_t limit) { return mod(floor(x * 3).to(DType::int64), limit); }

void add_elementwise(Cases& cases) {
  using Unary = Tensor (*)(const Tensor&);
  for (const auto& [name, op] : std::initializer_list<std::pair<const char*, Unary>>{{"negative", negative},
                                                                                     {"abs", abs},
                                                                                     {"sign", sign},
                                                                                     {"floor", floor},
                                                                                     {"ceil", ceil},
                                                                                     {"round", round},
                                                                                     {"relu", relu},
                                                                                     {"square", square},
                                                                                     {"exp", exp},
                                                                                     {"expm1", expm1},
                                                                                     {"tanh", tanh},
                                                                                     {"sigmoid", sigmoid},
                                                                                     {"softplus", softplus},
                                                                                     {"erf", erf},
                                                                                     {"sin", sin},
                                                                                     {"cos", cos}}) {
    cases.push_back({name, {{3, 37}}, [op = op](Args x) { return op(2 * x[0]); }});
  }
  for (const auto& [name, op] : std::initializer_list<std::pair<const char*, Unary>>{
           {"sqrt", sqrt}, {"rsqrt", rsqrt}, {"log", log}, {"log1p", log1p}}) {
    cases.push_back({name, {{3, 37}}, [op = op](Args x) { return op(positive(x[0])); }});
  }
  using Binary = Tensor (*)(const Operand&, const Operand&);
  for (const auto& [name, op] :
       std::initializer_list<std::pair<const char*, Binary>>{{"add", add},
                                                             {"subtract", subtract},
                                                             {"multiply", multiply},
                                                             {"divide", divide},
                                                             {"power", power},
                                                             {"floor_divide", floor_divide},
                                                             {"mod", mod},
                                                             {"maximum", maximum},
                                                             {"minimum", minimum},
                                                             {"equal", equal},
                                                             {"not_equal", not_equal},
                                                             {"less", less},
                                                             {"greater_equal", greater_equal}}) {
    for (const auto& shapes : {std::vector<Shape>{{2, 19}, {2, 19}}, {{3, 1, 21}, {5, 1}}, {{}, {2, 3}}}) {
      cases.push_back({name, shapes, [op = op](Args x) { return op(positive(x[0]), positive(sin(x[1]))); }});
    }
  }
  for (const auto& shapes : {std::vector<Shape>{{2, 150, 3}, {2, 150, 1}}, {{8}, {131, 8}}, {{5, 1, 2}, {7, 1}}}) {
    cases.push_back({"subtract in short rows", shapes, [](Args x) { return x[0] - x[1]; }});
    cases.push_back({"less in short rows", shapes, [](Args x) { return less(x[0], x[1]); }});
  }
  cases.push_back({"add in parallel", {{301, 257}, {257}}, [](Args x) { return x[0] + x[1]; }});
  cases.push_back({"where", {{4, 1, 19}, {3, 19}, {3, 1}}, [](Args x) { return where(greater(x[0], 0), x[1], x[2]); }});
  cases.push_back({"clip", {{5, 7}}, [](Args x) { return clip(x[0], -0.5, 0.7); }});
  cases.push_back({"cast", {{5, 7}}, [](Args x) {
                     return x[0].to(DType::float64).to(x[0].dtype()) + (3 * x[0]).to(DType::int32);
                   }});
  cases.push_back({"transfer", {{5}}, [](Args x) { return square(x[0].to("reference")).to(x[0].device()); }});
  cases.push_back({"random", {{4, 37}}, [](Args x) {
                     const Tensor key = indices_from(slice(reshape(x[0], {-1}), {{0, 3}}), 50);
                     return x[0] * random::uniform({4, 37}, {.seed = key}) + random::normal({37}, {.seed = key});
                   }});
}

void add_movement(Cases& cases) {
  const Cases more{
      {"reshape",
       {{3, 4, 5}},
       [](Args x) {
         return reshape(x[0], {-1, 6});
       }},
      {"transpose",
       {{3, 19, 2, 21}},
       [](Args x) {
         return transpose(x[0], {2, 3, 0, 1});
       }},
      {"transpose rows", {{3, 4, 5}}, [](Args x) { return move_axis(x[0], 0, 1); }},
      {"broadcast_to",
       {{3, 1}},
       [](Args x) {
         return broadcast_to(x[0], {2, 3, 5});
       }},
      {"slice",
       {{6, 7, 5}},
       [](Args x) {
         return slice(x[0], {{1, -1}, {{}, {}, -2}, {0, 9, 3}});
       }},
      {"pad",
       {{3, 4}},
       [](Args x) {
         return pad(x[0], {{1, 0}, {2, 3}}, 1.5);
       }},
      {"concatenate",
       {{3, 2, 5}, {3, 4, 5}},
       [](Args x) {
         return concatenate({x[0], x[1], x[0]}, 1);
       }},
      {"stack", {{3, 2}, {3, 2}}, [](Args x) { return stack(x, -1); }},
      {"take", {{3, 6, 5}, {2, 4}}, [](Args x) { return take(x[0], indices_from(x[1], 6), 1); }},
      {"take rows", {{6, 5}, {7}}, [](Args x) { return take(x[0], indices_from(x[1], 6)); }},
      {"take_along_axis",
       {{3, 6, 5}, {3, 4, 5}},
       [](Args x) { return take_along_axis(x[0], indices_from(x[1], 6), 1); }},
      {"take_along_axis broadcast",
       {{2, 3, 6}, {1, 3, 4}},
       [](Args x) { return take_along_axis(x[0], indices_from(x[1], 6), 2); }},
      {"scatter_add", {{3, 7, 5}, {3, 7, 1}}, [](Args x) { return scatter_add(x[0], indices_from(x[1], 4), 1, 4); }}};
  cases.insert(cases.end(), more.begin(), more.end());
}

void add_composites(Cases& cases) {
  cases.push_back({"index", {{3, 4, 5}}, [](Args x) { return x[0][{-1, new_axis, ellipsis, Slice{.step = -2}}]; }});
  cases.push_back({"split", {{3, 6}}, [](Args x) { return split(x[0], 3, 1)[1] * split(x[0], {1, -3}, 1)[1]; }});
  cases.push_back({"repeat", {{3, 4}}, [](Args x) { return repeat(repeat(x[0], 2, 1), {2, 0, 3}, 0); }});
  cases.push_back({"tile", {{3, 4}}, [](Args x) { return tile(x[0], {2, 1, 3}); }});
  cases.push_back({"cumsum", {{3, 37, 2}}, [](Args x) { return cumsum(x[0], 1); }});
  cases.push_back({"einsum", {{2, 3, 3}, {2, 3, 4}, {5, 4}}, [](Args x) { return einsum("bii,bij,kj->kb", x); }});
  cases.push_back({"einsum broadcast", {{2, 1, 5, 3}, {4, 5, 2}}, [](Args x) { return einsum("...ji,...jk", x); }});
  cases.push_back({"resize", {{2, 7, 4, 3}}, [](Args x) { return resize(x[0], {3, 6}, {"bicubic", true}); }});
}

void add_reductions(Cases& cases) {
  using Reducer = Tensor (*)(const Tensor&, const Axes&, bool);
  for (const auto& [name, op] : std::initializer_list<std::pair<const char*, Reducer>>{
           {"sum", sum}, {"mean", mean}, {"var", var}, {"max", max}, {"min", min}}) {
    for (const Axes& axes : {Axes(), Axes(-1), Axes(1), Axes{0, 2}}) {
      cases.push_back({name, {{3, 37, 21}}, [op = op, axes](Args x) { return op(x[0], axes, false); }});
    }
  }
  for (const int axis : {0, 1}) {
    cases.push_back({"prod", {{4, 19}}, [=](Args x) { return prod(1 + 0.2 * x[0], axis, true); }});
    cases.push_back({"argmax", {{4, 19}}, [=](Args x) { return argmax(x[0], axis) - argmin(x[0], axis); }});
    cases.push_back({"softmax", {{4, 19}}, [=](Args x) { return softmax(3 * x[0], axis); }});
    cases.push_back({"log_softmax", {{4, 19}}, [=](Args x) { return log_softmax(3 * x[0], axis); }});
  }
  cases.push_back({"sum in parallel", {{2003, 37}}, [](Args x) { return sum(x[0], 0); }});
  cases.push_back(
      {"cross-entropy", {{5, 7}, {5}}, [](Args x) { return softmax_cross_entropy(x[0], indices_from(x[1], 7)); }});
  cases.push_back(
      {"soft cross-entropy", {{5, 7}, {5, 7}}, [](Args x) { return softmax_cross_entropy(x[0], softmax(x[1])); }});
  for (const auto& [shape, axis] : {std::pair<Shape, int>{{3, 5, 7, 19}, -1}, {{3, 5, 7, 6}, 1}, {{701, 67}, 1}}) {
    const Shape channels{shape[axis]};
    const BatchNormOptions options{.axis = axis};
    cases.push_back({"channel_moments", {shape}, [=](Args x) {
                       const Moments moments = channel_moments(x[0], options.axis);
                       return stack({moments.mean, moments.variance});
                     }});
    cases.push_back({"batch_norm_training", {shape, channels, channels}, [=](Args x) {
                       return batch_norm_training(x[0], x[1], x[2], options).output;
                     }});
    cases.push_back({"batch_norm", {shape, channels, channels}, [=](Args x) {
                       return batch_norm(x[0], {x[1], positive(x[2])}, x[2], x[1], options);
                     }});
  }
}

void add_sample_norms(Cases& cases) {
  // Rows shorter and longer than a vector, more of them than go together, and one too long for a float32 sum.
  for (const Shape& shape : std::vector<Shape>{{11, 5}, {2, 9, 37}, {601, 64}, {2, 4100}}) {
    const Shape channels{shape[-1]};
    cases.push_back(
        {"layer_norm", {shape, channels, channels}, [](Args x) { return layer_norm(x[0] + 3, x[1], x[2]); }});
    cases.push_back({"rms_norm", {shape, channels}, [](Args x) { return rms_norm(x[0], x[1]); }});
  }
  for (const int64_t groups : {1, 3, 21}) {
    cases.push_back(
        {"group_norm", {{3, 5, 7, 21}, {21}, {21}}, [=](Args x) { return group_norm(x[0], groups, x[1], x[2]); }});
  }
  for (const int64_t classes : {2, 3, 19, 70}) {
    cases.push_back({"cross-entropy of pixels", {{2, 7, 5, classes}, {2, 7, 5}}, [=](Args x) {
                       return softmax_cross_entropy(3 * x[0], indices_from(x[1], classes));
                     }});
    cases.push_back({"softmax of pixels", {{71, classes}}, [](Args x) { return softmax(3 * x[0]); }});
  }
}

void add_resampling(Cases& cases) {
  for (const char* interpolation : {"nearest", "bilinear"}) {
    for (const int64_t channels : {1, 3, 19}) {
      cases.push_back({fmt::format("resize {}", interpolation), {{2, 5, 9, channels}}, [=](Args x) {
                         return resize(x[0], {11, 4}, {interpolation});
                       }});
    }
  }
  for (const ir::Fill fill : {ir::Fill::reflect, ir::Fill::constant, ir::Fill::wrap, ir::Fill::nearest}) {
    for (const int64_t channels : {1, 3, 19}) {
      const Sampling sampling{
          .fill = fill, .fill_value = fill == ir::Fill::constant ? 0.5 : 0, .is_bilinear = channels != 1};
      cases.push_back({"warp", {{2, 5, 7, channels}}, [=](Args x) {
                         // Far enough outside to be reflected twice.
                         const auto positions = [&](int64_t seed) {
                           return (8 * noise({2, 5, 7}, seed)).to(x[0].dtype()).to(x[0].device());
                         };
                         return sample_images(Images(x[0], "channels_last"), positions(1), positions(2), sampling);
                       }});
    }
  }
}

void add_products(Cases& cases) {
  for (const bool transpose_a : {false, true}) {
    for (const bool transpose_b : {false, true}) {
      for (const auto& [m, n, k] : {std::array<int64_t, 3>{7, 19, 5}, {29, 83, 300}, {203, 3, 9}}) {
        cases.push_back(
            {"matmul", {transpose_a ? Shape{k, m} : Shape{m, k}, transpose_b ? Shape{n, k} : Shape{k, n}}, [=](Args x) {
               return matmul(x[0], x[1], {transpose_a, transpose_b});
             }});
      }
    }
  }
  for (const auto& shapes : {std::vector<Shape>{{2, 1, 3, 5}, {4, 5, 7}},
                             {{2, 3, 5}, {5, 7}},
                             {{5}, {2, 5, 3}},
                             {{3, 5}, {5}},
                             {{5}, {5}}}) {
    cases.push_back({"matmul", shapes, [](Args x) { return matmul(x[0], x[1]); }});
  }

  struct Conv {
    Shape input;
    Shape kernel;
    ops::ConvolutionOptions options;
  };
  for (const Conv& c : std::vector<Conv>{
           {{2, 9, 7, 3}, {3, 2, 3, 5}, {}},
           {{3, 8, 7, 1}, {3, 3, 1, 19}, {.padding = "same"}},
           {{2, 9, 8, 7}, {3, 3, 7, 35}, {.strides = 2, .padding = "same"}},
           {{1, 5, 4, 19}, {3, 3, 19, 70}, {.padding = {{2, 0}, {1, 3}}}},
           {{2, 7, 9, 5}, {1, 1, 5, 50}, {.strides = {3, 2}}},
           {{2, 9, 11, 3}, {3, 2, 3, 4}, {.padding = "same", .dilation_rate = {2, 3}}},
           {{2, 6, 7, 5}, {2, 3, 2, 9}, {.data_format = "channels_first", .groups = 3}},
           {{2, 7, 6, 19}, {3, 3, 1, 19}, {.padding = "same", .groups = 19}},
           {{3, 9, 8, 5}, {5, 2, 1, 5}, {.strides = 2, .padding = "same", .groups = 5}},
           {{2, 6, 5, 3}, {2, 2, 1, 6}, {.groups = 3}},
           {{3, 21, 19, 5}, {3, 3, 5, 17}, {.padding = "same"}},
           // Groups and many taps, which on a GPU are cuDNN's, with uneven padding in each rank.
           {{2, 9, 8, 6}, {3, 2, 3, 4}, {.strides = 2, .padding = {{0, 1}, {3, 0}}, .groups = 2}},
           {{2, 13, 4}, {4, 2, 6}, {.padding = "causal", .groups = 2}},
           {{2, 5, 6, 4, 3}, {4, 3, 3, 3, 5}, {.strides = {1, 2, 1}, .padding = "same"}},
           // Winograd with each tile, with the threads on the filters, and with more padding than it reads.
           {{3, 11, 14, 19}, {3, 3, 19, 41}, {.padding = "same"}},
           {{9, 4, 4, 33}, {3, 3, 33, 70}, {}},
           {{1, 8, 7, 64}, {3, 3, 64, 67}, {.padding = 1}},
           {{2, 2, 9, 6, 24}, {1, 3, 3, 24, 32}, {.padding = {{0, 0}, {3, 1}, {0, 4}}}},
           {{2, 4, 5, 9, 37},
            {2, 2, 3, 1, 37},
            {.strides = {1, 3, 2}, .padding = {{1, 0}, {3, 0}, {1, 4}}, .groups = 37}},
           {{2, 19, 35}, {3, 1, 35}, {.padding = "same", .dilation_rate = 3, .groups = 35}},
           {{2, 17, 3}, {4, 3, 5}, {.padding = "causal", .dilation_rate = 2}},
           {{11, 3}, {3, 3, 2}, {.strides = 3}},
           // So few filters that vectors run along the channels.
           {{2, 9, 11, 35}, {3, 3, 35, 1}, {.padding = "same"}},
           {{2, 19, 21}, {3, 21, 2}, {.dilation_rate = 2}},
           {{2, 5, 4, 6, 3}, {2, 3, 2, 3, 5}, {.strides = {2, 1, 2}, .padding = "same"}}}) {
    cases.push_back({"conv", {c.input, c.kernel}, [=](Args x) { return conv(x[0], x[1], c.options); }});
  }
  cases.push_back({"conv with bias and relu", {{2, 6, 5, 3}, {3, 3, 3, 21}, {21}}, [](Args x) {
                     return conv_with_bias(x[0], x[1], x[2], true, {});
                   }});
  cases.push_back({"depthwise with bias and relu", {{2, 6, 5, 7}, {3, 3, 1, 7}, {7}}, [](Args x) {
                     return conv_with_bias(x[0], x[1], x[2], true, {.groups = 7});
                   }});
  cases.push_back({"conv_input_gradient", {{2, 4, 3, 5}, {3, 2, 3, 5}}, [](Args x) {
                     return conv_input_gradient(x[0], x[1], {2, 10, 7, 3}, {.strides = 2});
                   }});
  cases.push_back({"conv_filter_gradient", {{2, 10, 7, 3}, {2, 4, 3, 5}}, [](Args x) {
                     return conv_filter_gradient(x[0], x[1], {3, 2, 3, 5}, {.strides = 2});
                   }});
}

void add_attention(Cases& cases) {
  cases.push_back({"one_hot", {{3, 4}}, [](Args x) { return one_hot(indices_from(x[0], 6) - 1, 5, {.axis = 1}); }});
  cases.push_back({"attention", {{2, 5, 4, 3}, {2, 7, 2, 3}, {2, 7, 2, 19}}, [](Args x) {
                     return dot_product_attention(x[0], x[1], x[2]);
                   }});
  cases.push_back({"causal attention in several tiles", {{1, 201, 1, 5}, {1, 270, 1, 5}}, [](Args x) {
                     return dot_product_attention(x[0], x[1], sin(x[1]), {.scale = 0.7, .is_causal = true});
                   }});
  for (const bool is_causal : {false, true}) {
    cases.push_back({"attention in a window", {{1, 201, 2, 5}, {1, 150, 1, 5}}, [=](Args x) {
                       return dot_product_attention(x[0], x[1], sin(x[1]),
                                                    {.is_causal = is_causal, .sliding_window = 23});
                     }});
  }
  for (const Shape& pairs : std::vector<Shape>{{5, 131}, {4, 5, 1}, {2, 1, 1, 131}, {2, 4, 5, 131}}) {
    cases.push_back({"masked attention", {{2, 5, 4, 3}, {2, 131, 2, 3}, pairs}, [](Args x) {
                       // A bias that is the same for all keys has no gradient of its own.
                       return mean(x[2]) +
                              dot_product_attention(x[0], x[1], cos(x[1]),
                                                    {.bias = x[2], .mask = greater(x[2], -0.5), .logits_soft_cap = 2});
                     }});
  }
}

/// Of (projected, kernel, state). The mask, the bias and the cell state are made from those.
Tensor recurrence_of(const ir::Recurrence& kind, Args x) {
  const Tensor mask = kind.has_mask ? greater(x[0][{Slice{}, Slice{}, 0}], -0.5) : Tensor();
  const Sequence sequence{x[0], {x[2], sin(x[2])}, mask, kind.is_reversed};
  const Tensor kernel = x[1] / std::sqrt(static_cast<double>(x[1].shape()[0]));
  const SequenceResult result = run_recurrence(kind, sequence, kernel, cos(x[1][0]));
  return concatenate({result.outputs, stack(result.states, 1)}, 1);
}

void add_sequences(Cases& cases) {
  cases.push_back({"unstack", {{2, 3, 4}}, [](Args x) { return unstack(x[0], 1)[2] * unstack(x[0], -2)[0]; }});
  cases.push_back({"scan", {{2, 5, 3}, {2, 3}, {3, 3}}, [](Args x) {
                     const auto step = [&](Args carry, Args slices) -> Scanned {
                       const Tensor next = tanh(matmul(carry[0], x[2]) + slices[0]);
                       return {{next}, {next * slices[0]}};
                     };
                     const Scanned all = scan(step, {x[1]}, {x[0]}, {.axis = 1, .reverse = true});
                     return all.outputs[0] + expand_dims(all.carry[0], 1);
                   }});
  cases.push_back({"ctc_loss", {{2, 6, 4}, {2, 3}}, [](Args x) { return ctc_loss(indices_from(x[1], 3) + 1, x[0]); }});
  cases.push_back({"ctc_greedy_decode", {{3, 6, 3}}, [](Args x) { return ctc_greedy_decode(x[0]); }});

  using Gate = ir::GateFunction;
  for (const ir::Cell cell :
       {ir::Cell::simple, ir::Cell::lstm, ir::Cell::gru_reset_before, ir::Cell::gru_reset_after}) {
    // Units below a vector's width and past it, and enough work for threads.
    for (const auto& [kind, batch, units] :
         {std::tuple{ir::Recurrence{cell}, 2, 3},
          {ir::Recurrence{cell, Gate::relu, Gate::hard_sigmoid_keras2, true, true}, 3, 19},
          {ir::Recurrence{cell, Gate::tanh, Gate::hard_sigmoid, false, true}, 23, 40}}) {
      const int64_t width = kind.gates() * units;
      cases.push_back(
          {"recurrence", {{batch, 4, width}, {units, width}, {batch, units}}, std::bind_front(recurrence_of, kind)});
    }
  }
}

Tensor fractional(const Tensor& x, const FractionalPoolOptions& options) { return fractional_max_pool(x, options); }
Tensor window_product(const Tensor& x, const ReduceWindowOptions& options) {
  return reduce_window(tanh(x), 1, multiply, options);
}

Tensor pool_and_unpool(const Tensor& x, const UnpoolOptions& o) {
  const Pooled pooled =
      max_pool_with_indices(x, {.pool_size = o.pool_size, .strides = o.strides, .data_format = o.data_format});
  UnpoolOptions sized = o;
  const int first = o.data_format.channels_first() ? 2 : 1;
  sized.output_size = x.shape().slice(first, first + x.rank() - 2).sizes();
  return max_unpool(pooled.values, pooled.indices, sized);
}

void add_pooling(Cases& cases) {
  cases.push_back({"fold", {{2, 12, 9}}, [](Args x) {
                     return fold(x[0], {.output_size = {4, 5}, .kernel_size = {2, 3}});
                   }});
  // Channel counts on both sides of each vector width, long windows, and one input large enough for threads.
  for (const Shape& shape : std::vector<Shape>{{2, 41, 3},
                                               {2, 9, 37, 1},
                                               {2, 11, 9, 4},
                                               {1, 7, 8, 6},
                                               {2, 7, 9, 19},
                                               {2, 5, 7, 6, 2},
                                               {1, 5, 230, 1},
                                               {1, 310, 3},
                                               {3, 25, 27, 17}}) {
    for (const DataFormat format : {"channels_last", "channels_first"}) {
      const Shape input =
          format.channels_first() ? join({shape[0], shape[-1]}, shape.slice(1, shape.rank() - 1)) : shape;
      const auto add = [&](const char* name, const auto& pool, auto options) {
        options.data_format = format;
        cases.push_back(
            {fmt::format("{} {}", name, format.name()), {input}, [=](Args x) { return pool(x[0], options); }});
      };
      const auto indices = [](const Tensor& x, const MaxPoolOptions& options) {
        return max_pool_with_indices(round(x), options).indices;
      };
      const auto adaptive_indices = [](const Tensor& x, const AdaptivePoolOptions& options) {
        return adaptive_max_pool_with_indices(round(x), options).indices;
      };
      add("max_pool", max_pool, MaxPoolOptions{});
      add("min_pool", min_pool, MaxPoolOptions{.pool_size = 3, .strides = 2, .padding = 1, .ceil_mode = true});
      add("dilated max_pool", max_pool, MaxPoolOptions{.strides = 1, .padding = "same", .dilation_rate = 2});
      add("indices among ties", indices, MaxPoolOptions{.pool_size = 3, .strides = 2, .padding = "same"});
      add("average_pool", average_pool, AveragePoolOptions{.pool_size = 3, .strides = 1, .padding = "same"});
      add("average_pool with gaps", average_pool,
          AveragePoolOptions{.strides = 3, .padding = 1, .count_include_pad = true});
      add("lp_pool", lp_pool, LPPoolOptions{.norm_type = 2.5, .pool_size = 3, .strides = 2, .padding = "same"});
      add("adaptive_max_pool", adaptive_max_pool, AdaptivePoolOptions{.output_size = 2});
      add("adaptive indices among ties", adaptive_indices, AdaptivePoolOptions{.output_size = 2});
      add("adaptive_average_pool to one", adaptive_average_pool, AdaptivePoolOptions{.output_size = 1});
      add("adaptive_average_pool", adaptive_average_pool, AdaptivePoolOptions{.output_size = 2});
      add("adaptive_average_pool to more", adaptive_average_pool, AdaptivePoolOptions{.output_size = 8});
      add("global_max_pool", global_max_pool, GlobalPoolOptions{});
      add("global_average_pool", global_average_pool, GlobalPoolOptions{.keepdims = true});
      add("spatial_pyramid_pool", spatial_pyramid_pool, PyramidPoolOptions{.levels = {3, 1}});
      add("fractional_max_pool", fractional, FractionalPoolOptions{.output_ratio = 0.7});
      add("fractional_max_pool at random", fractional, FractionalPoolOptions{.output_ratio = 0.7, .seed = 1});
      if (shape.size() > 1000) continue;
      add("max_unpool", pool_and_unpool, UnpoolOptions{.pool_size = 3, .strides = 2});
      add("reduce_window", window_product, ReduceWindowOptions{.padding = "same"});
      add("unfold", unfold, UnfoldOptions{.kernel_size = 2, .dilation = 2, .padding = 1, .stride = 2});
    }
  }
}

}  // namespace

const std::vector<OpCase>& op_cases() {
  static const Cases all = [] {
    Cases cases;
    for (const auto add : {add_elementwise, add_movement, add_composites, add_reductions, add_sample_norms,
                           add_resampling, add_products, add_attention, add_sequences, add_pooling})
      add(cases);
    return cases;
  }();
  return all;
}

}  // namespace tarn::testing
