#include "backends/ir/profile.hpp"

#include <chrono>
#include <utility>

#include "backends/support/fail.hpp"

namespace tarn {
namespace {

thread_local Profile* innermost_profile = nullptr;

double now() { return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count(); }

/// The shape with N for its first size, which differs among the tiles of a sample loop. Empty below two axes.
std::string row_text(const Shape& shape) {
  std::string text = "(N";
  for (int axis = 1; axis < shape.rank(); ++axis) text += fmt::format(", {}", shape[axis]);
  return shape.rank() < 2 ? "" : text + ")";
}

}  // namespace

Profile::Profile() : outer_(std::exchange(innermost_profile, this)) {}
Profile::~Profile() { innermost_profile = outer_; }
Profile* Profile::current() { return innermost_profile; }

void Profile::time(const ir::Kernel& kernel, Backend& backend, std::span<const In> inputs, std::span<const Out> outputs,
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
  Row& row =
      rows[fmt::format("{} {}{}", kernel.name(), from, to == from || to.empty() || from.empty() ? "" : " to " + to)];
  row.seconds += seconds;
  if (!has_inner_ops) {
    row.flops += threads * kernel.flops(inputs, outputs);
    for (const In& input : inputs) row.bytes += static_cast<double>(threads * input.size() * size_of(input.dtype));
    for (const Out& output : outputs) row.bytes += static_cast<double>(threads * output.size() * size_of(output.dtype));
  }
  booked_ = booked_before + now() - start;
}

}  // namespace tarn
