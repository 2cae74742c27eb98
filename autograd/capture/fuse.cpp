#include <map>

#include "autograd/capture/op_rewriter.hpp"
#include "autograd/capture/passes.hpp"
#include "autograd/ops/builtin_op.hpp"
#include "autograd/ops/common.hpp"

namespace tarn::capture {
namespace {

class Fusion {
 public:
  explicit Fusion(Recording& recording) : recording_(recording), rewriter_(recording) {}

  void run() {
    rewriter_.run([&](const ir::Node& node) -> ir::Refs {
      if (node.kind == ir::Kind(ir::UnaryFunction{Unary::relu})) return with_relu(node.inputs[ir::UnaryFunction::x]);
      if (node.kind.is<ir::Select>()) note_cap(node);
      if (is_without_broadcast(node, Binary::keep_where_positive)) {
        const ir::Ref& gradient = node.inputs[ir::BinaryFunction::a];
        const ir::Ref& activation = node.inputs[ir::BinaryFunction::b];
        const ir::Refs capped = mask_from_capped(gradient, activation);
        return capped.empty() ? mask_before_unpooling(gradient, activation) : capped;
      }
      if (const auto* reduce = node.kind.as<ir::Reduce>())
        return sum_before_unpooling(node.inputs[ir::Reduce::x], *reduce);
      return {};
    });
  }

 private:
  static bool is_without_broadcast(const ir::Node& node, Binary code) {
    const auto* binary = node.kind.as<ir::BinaryFunction>();
    return binary != nullptr && binary->code == code &&
           node.inputs[ir::BinaryFunction::a].shape == node.inputs[ir::BinaryFunction::b].shape;
  }

  static bool is_plain_norm(const std::optional<ir::Node>& node) {
    const auto* norm = node ? node->kind.as<ir::BatchNorm>() : nullptr;
    return norm != nullptr && !norm->relu && !node->has(ir::BatchNorm::residual);
  }

  /// relu(conv), relu(batch_norm) and relu(batch_norm + residual) each become one node.
  ir::Refs with_relu(const ir::Ref& x) {
    const std::optional<ir::Node> source = rewriter_.single_use_producer(x);
    if (!source) return {};
    if (const auto* conv = source->kind.as<ir::Conv>())
      return rewriter_.emit_op(make_op(ir::Conv{.spec = conv->spec, .relu = true}), source->inputs);
    const OpPtr norm_with_relu = make_op(ir::BatchNorm{.relu = true});
    if (is_plain_norm(source)) return rewriter_.emit_op(norm_with_relu, source->inputs);
    if (!is_without_broadcast(*source, Binary::add)) return {};
    for (const size_t side : {0, 1}) {
      const std::optional<ir::Node> norm = rewriter_.single_use_producer(source->inputs[side]);
      if (!is_plain_norm(norm)) continue;
      const ir::Ref residual{source->inputs[1 - side].value, norm->inputs[ir::BatchNorm::x].shape};
      ir::Refs inputs = norm->inputs;
      inputs.push_back(residual);
      return rewriter_.emit_op(norm_with_relu, inputs);
    }
    return {};
  }

  std::optional<double> number_in(const ir::Ref& ref) const {
    const Tensor constant = recording_.constant_of(ref);
    return constant.defined() && constant.size() == 1 ? std::optional(constant.item<double>()) : std::nullopt;
  }

  /// Finds where(x >= limit, limit, x), for a positive limit.
  void note_cap(const ir::Node& select) {
    const ir::Ref& condition = select.inputs[ir::Select::condition];
    const ir::Ref& x = select.inputs[ir::Select::if_false];
    const std::optional<ir::Node> test = rewriter_.producer(condition);
    if (!test || test->kind != ir::Kind(ir::BinaryFunction{Binary::less_equal})) return;
    if (test->inputs[ir::BinaryFunction::b].value != x.value || condition.shape != x.shape) return;
    const std::optional<double> limit = number_in(select.inputs[ir::Select::if_true]);
    if (!limit || !(*limit > 0) || limit != number_in(test->inputs[ir::BinaryFunction::a])) return;
    caps_[condition.value] = {x.value, select.outputs[0].value, *limit};
  }

  /// The capped value is positive, or at its limit, exactly if the value itself is.
  ir::Refs mask_from_capped(const ir::Ref& gradient, const ir::Ref& activation) {
    const std::optional<ir::Node> select = rewriter_.producer(gradient);
    if (!select || !select->kind.is<ir::Select>()) return {};
    const auto found = caps_.find(select->inputs[ir::Select::condition].value);
    if (found == caps_.end() || found->second.uncapped != activation.value) return {};
    const ir::Ref& upstream = select->inputs[ir::Select::if_false];
    if (number_in(select->inputs[ir::Select::if_true]) != 0.0 || upstream.shape.size() != activation.shape.size())
      return {};
    const Cap cap = found->second;
    const auto masked = [&](const Tensors& in) {
      return Tensors{keep_where_positive(ops::where(ops::greater_equal(in[1], cap.limit), 0, in[0]), in[1])};
    };
    return rewriter_.emit_ops(masked, {{upstream.value, activation.shape}, {cap.capped, activation.shape}});
  }

  std::optional<ir::Node> max_pool_gradient_behind(const ir::Ref& ref) {
    std::optional<ir::Node> node = rewriter_.producer(ref);
    const auto* gradient = node ? node->kind.as<ir::PoolGradient>() : nullptr;
    return gradient != nullptr && gradient->pool.mode == ir::PoolMode::max ? node : std::nullopt;
  }

  /// An element gets a gradient only as the maximum of a window, so it is positive exactly if that maximum is.
  ir::Refs mask_before_unpooling(const ir::Ref& gradient, const ir::Ref& activation) {
    const std::optional<ir::Node> unpool = max_pool_gradient_behind(gradient);
    if (!unpool) return {};
    const ir::Ref& upstream = unpool->inputs[ir::PoolGradient::upstream];
    const ir::Ref& indices = unpool->inputs[ir::PoolGradient::saved];
    const std::optional<ir::Node> pool = rewriter_.producer(indices);
    if (!pool || !pool->kind.is<ir::Pool>() || pool->inputs[ir::Pool::x].value != activation.value) return {};

    const ir::Ref maxima{pool->outputs[ir::Pool::values].value, upstream.shape};
    const auto relu_backward = [](const Tensors& in) { return Tensors{keep_where_positive(in[0], in[1])}; };
    const ir::Ref masked = rewriter_.emit_ops(relu_backward, {upstream, maxima})[0];
    return rewriter_.emit_op(OpKernel::of(*unpool), {masked, indices});
  }

  /// Unpooling moves values within their channel, so it changes no channel's total.
  ir::Refs sum_before_unpooling(const ir::Ref& x, const ir::Reduce& reduce) {
    const std::optional<ir::Node> unpool = max_pool_gradient_behind(x);
    if (!unpool || reduce.code != Reduction::sum) return {};
    if (unpool->kind.as<ir::PoolGradient>()->pool.spec.axes.channels_first) return {};
    const ir::Ref& upstream = unpool->inputs[ir::PoolGradient::upstream];
    const int64_t channels = upstream.shape[-1];
    const AxisSplit split = split_at(x.shape, reduce.first, reduce.last);
    if (split.outer != 1 || split.inner != channels) return {};
    const auto per_channel = [&](const Tensors& in) {
      return Tensors{ops::sum(ops::reshape(in[0], {-1, channels}), 0)};
    };
    return rewriter_.emit_ops(per_channel, {upstream});
  }

  struct Cap {
    size_t uncapped;
    size_t capped;
    double limit;
  };

  const Recording& recording_;
  OpRewriter rewriter_;
  std::map<size_t, Cap> caps_;  ///< By the value of the condition.
};

}  // namespace

void fuse(Recording& recording) { Fusion(recording).run(); }

}  // namespace tarn::capture
