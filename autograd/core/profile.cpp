#include "autograd/core/profile.hpp"

#include <chrono>
#include <utility>

#include "autograd/ops/forms.hpp"

namespace tarn {
namespace {

thread_local Profile* innermost_profile = nullptr;

double now() { return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count(); }

/// Products count their multiplications and additions, and other ops one for each element of their larger side.
double flops_of(const Op& op, std::span<const In> in, std::span<const Out> out) {
  if (const auto* costed = form_of<Costed>(op)) return costed->flops(in);
  const auto size = [](const auto& view) { return static_cast<double>(view.size()); };
  if (const auto* matmul = form_of<form::Matmul>(op))
    return 2 * size(out[0]) * static_cast<double>(in[0].shape()[matmul->transpose_a ? -2 : -1]);
  const auto* conv = form_of<form::Conv>(op);
  if (conv == nullptr) return std::max(size(in[0]), size(out[0]));
  const Shape& kernel = conv->pass == form::Conv::filter_gradient ? out[0].shape() : in[1].shape();
  const double outputs =
      conv->pass == form::Conv::forward ? size(out[0]) : size(in[conv->pass == form::Conv::input_gradient ? 0 : 1]);
  return 2 * outputs *
         static_cast<double>(kernel.slice(kernel.rank() - conv->spec.rank() - 2, kernel.rank() - 1).size());
}

std::string row_text(const Shape& shape) {
  std::string text = "(N";
  for (int axis = 1; axis < shape.rank(); ++axis) text += fmt::format(", {}", shape[axis]);
  return shape.rank() < 2 ? "" : text + ")";
}

}  // namespace

Profile::Profile() : outer_(std::exchange(innermost_profile, this)) {}
Profile::~Profile() { innermost_profile = outer_; }
Profile* Profile::current() { return innermost_profile; }

void Profile::time(const Op& op, Backend& backend, std::span<const In> inputs, std::span<const Out> outputs,
                   const std::function<void()>& work) {
  backend.synchronize();
  const double booked_before = booked_;
  const double start = now();
  work();
  backend.synchronize();
  const double seconds = now() - start - (booked_ - booked_before);

  const bool has_inner_ops = booked_ > booked_before;
  const std::string from = has_inner_ops ? "" : row_text(inputs[0].shape());
  const std::string to = has_inner_ops ? "" : row_text(outputs[0].shape());
  Row& row = rows[fmt::format("{} {}{}", op.name(), from, to == from || to.empty() || from.empty() ? "" : " to " + to)];
  row.seconds += seconds;
  if (!has_inner_ops) {
    row.flops += threads * flops_of(op, inputs, outputs);
    for (const In& input : inputs) row.bytes += static_cast<double>(threads * input.size() * size_of(input.dtype));
    for (const Out& output : outputs) row.bytes += static_cast<double>(threads * output.size() * size_of(output.dtype));
  }
  booked_ = booked_before + now() - start;
}

}  // namespace tarn
