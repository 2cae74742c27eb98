// An interpreter that traces each NaN and infinity to the op that made it.
//
// Failing at the first such op would raise false alarms, since correct code makes these values and then drops them.
// So each tensor that is not finite gets an origin, its consumers inherit that, and only a destination fails:
//
//   a = log(x)              x = (-1, 2) gives (NaN, 0.69)    a new origin: the output of log
//   b = 2 * a               (NaN, 1.39)                      inherits it
//   c = where(x > 0, b, 0)  (0, 1.39)                        finite, so the trace ends
//
// A layer that returns c passes. One that returns b fails, and the error names log.
//
// An infinity that the code wrote down, as in where(mask, logits, -inf), is a mask. It may pass from layer to layer,
// and gets a new origin in the op that turns it into NaN or into the other infinity.

#include <tarn/numerics.hpp>
#include <tarn/ops/elementwise.hpp>

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "autograd/core/dispatch.hpp"
#include "autograd/core/recording_notes.hpp"
#include "autograd/core/tensor_data.hpp"
#include "autograd/numerics/scan.hpp"
#include "autograd/numerics/sites.hpp"
#include "autograd/ops/builtin_op.hpp"
#include "backends/support/fail.hpp"

namespace tarn {
namespace numerics {
namespace {

thread_local Checker* active_checker = nullptr;
thread_local SitePtr active_site;

struct Origin {
  NonFiniteSource source{};
  std::string site{};     ///< Its description.
  std::string finding{};  ///< "the output of op 'log' holds NaN at ...".
  bool is_mask = false;
  int64_t order = 0;  ///< Earlier origins have lower numbers.
};

template <class... Kinds>
bool has_kind(const Op& op) {
  const auto* builtin = dynamic_cast<const BuiltinOp*>(&op);
  return builtin != nullptr && builtin->kind().is<Kinds...>();
}

/// Whether what is not finite in an input can reach the output. Of `where`, only the selected elements do.
bool reaches_output(const Op& op, const Tensors& inputs, size_t index) {
  const bool has_values =
      std::ranges::all_of(inputs, [](const Tensor& input) { return TensorData::of(input).buffer != nullptr; });
  if (!has_values || !has_kind<ir::Select>(op)) return true;
  const Interpreter::Suspended suspended;
  const Tensor& condition = inputs[0];
  const Tensor selected = index == 1 ? ops::where(condition, inputs[1], 0) : ops::where(condition, 0, inputs[2]);
  return scan(selected).has_value();
}

bool is_in_strict_site() { return active_site && active_site->is_strict && active_site->gradient_of.empty(); }

}  // namespace

class Checker final : public Interpreter {
 public:
  Checker() : outer_(std::exchange(active_checker, this)) {}
  ~Checker() override {
    // Checks need not end in the order they began.
    Checker** link = &active_checker;
    while (*link != nullptr && *link != this) link = &(*link)->outer_;
    if (*link == this) *link = outer_;
  }

  Tensors handle(const OpPtr& op, const Tensors& inputs) override {
    Tensors outputs = tarn::apply(op, inputs);
    // A view shares its input's memory, and with that its origin.
    if (op->is_view()) return outputs;
    for (const Tensor& output : outputs) {
      const std::optional<NonFiniteElements> found = scan(output);
      if (!found) continue;
      const Origin origin = trace_output(*op, inputs, *found);
      remember(output, origin);
      // An activation in the same layer could hide this, as tanh does an overflow.
      if (!origin.is_mask && is_in_strict_site() && has_kind<ir::Matmul, ir::Conv>(*op)) report(origin, "");
    }
    return outputs;
  }

  Tensor read(const Variable& variable) override {
    Tensor value = variable.value();
    const std::optional<NonFiniteElements> found = scan(value);
    if (!found) return value;
    Origin origin = new_origin(fmt::format("the weight '{}' holds {}", variable.name(), found->description));
    origin.source.weight = variable.name();
    // State such as a running minimum may start from an infinity.
    origin.is_mask = !found->kinds.nan && !variable.trainable() && !is_in_strict_site();
    remember(value, origin);
    // Outside a layer, the reader may only want to look at the weight.
    if (!origin.is_mask && !origin.source.layer.empty()) report(origin, "");
    return value;
  }

  void assign(const Variable& variable, const Tensor& value) override {
    const std::optional<Origin> origin = scan(value) ? recall(value) : std::nullopt;
    // Values that come from a file or another variable are reported where they are used.
    if (origin && origin->source.weight.empty() && (!origin->is_mask || variable.trainable())) {
      report(*origin, fmt::format("the variable '{}'", variable.name()));
    }
    variable.assign(value);
  }

  void check(const Tensors& tensors, const std::string& destination, bool allows_masks) {
    std::optional<Origin> first;
    for (const Tensor& tensor : tensors) {
      const std::optional<NonFiniteElements> found = scan(tensor);
      if (!found) continue;
      const Origin origin = origin_of(tensor, *found, "an input");
      if (origin.is_mask && allows_masks) continue;
      if (!first || origin.order < first->order) first = origin;
    }
    if (first) report(*first, destination);
  }

  std::optional<NonFiniteSource> reported;

 private:
  struct Traced {
    std::weak_ptr<Buffer> memory;
    Origin origin;
  };

  Origin new_origin(std::string finding) {
    Origin origin{.finding = std::move(finding), .order = ++origin_count_};
    if (active_site) {
      origin.source.layer = active_site->layer;
      origin.site = active_site->description;
    }
    return origin;
  }

  /// A tensor that no op has made is the caller's: data, or a constant. A single infinity, or any number of minus
  /// infinities, counts as a mask.
  Origin origin_of(const Tensor& tensor, const NonFiniteElements& found, const std::string& role) {
    if (std::optional<Origin> known = recall(tensor)) return *known;
    Origin origin = new_origin(fmt::format("{} holds {}", role, found.description));
    origin.is_mask = !found.kinds.nan && (!found.kinds.plus_infinity || tensor.rank() == 0);
    return origin;
  }

  /// The earliest origin among the inputs, unless the op itself is to blame.
  Origin trace_output(const Op& op, const Tensors& inputs, const NonFiniteElements& output) {
    std::optional<Origin> earliest;
    std::optional<Origin> mask;
    NonFiniteKinds mask_kinds;
    for (size_t i = 0; i < inputs.size(); ++i) {
      const std::optional<NonFiniteElements> found = scan(inputs[i]);
      if (!found || !reaches_output(op, inputs, i)) continue;
      const Origin origin = origin_of(inputs[i], *found, fmt::format("an input of op '{}'", op.name()));
      if (origin.is_mask) {
        mask = origin;
        mask_kinds.add(found->kinds);
      } else if (!earliest || origin.order < earliest->order) {
        earliest = origin;
      }
    }
    if (earliest) return *earliest;
    if (mask && mask_kinds.includes(output.kinds)) return *mask;

    const bool is_gradient = active_site && !active_site->gradient_of.empty();
    const std::string op_name = is_gradient ? active_site->gradient_of : std::string(op.name());
    Origin origin = new_origin(
        fmt::format("the {} of op '{}' holds {}", is_gradient ? "gradient" : "output", op_name, output.description));
    origin.source.op = op_name;
    origin.source.is_gradient = is_gradient;
    if (mask) origin.finding += fmt::format(" (before that, {})", mask->finding);
    return origin;
  }

  void remember(const Tensor& tensor, const Origin& origin) {
    std::erase_if(traced_, [](const auto& entry) { return entry.second.memory.expired(); });
    const std::shared_ptr<Buffer> memory = memory_of(tensor);
    traced_.insert_or_assign(memory.get(), Traced{memory, origin});
  }

  std::optional<Origin> recall(const Tensor& tensor) const {
    const auto entry = traced_.find(memory_of(tensor).get());
    if (entry == traced_.end() || entry->second.memory.expired()) return std::nullopt;
    return entry->second.origin;
  }

  [[noreturn]] void report(const Origin& origin, const std::string& destination) {
    reported = origin.source;
    std::string message = origin.site.empty() ? origin.finding : fmt::format("in {}, {}", origin.site, origin.finding);
    if (!destination.empty() && destination != origin.site) message += "; that reaches " + destination;
    fail("numerics check: {}", message);
  }

  Checker* outer_;
  int64_t origin_count_ = 0;
  /// The tensors that are not finite, by their memory. It keeps none of them alive.
  std::unordered_map<const Buffer*, Traced> traced_;
};

bool is_checking() { return active_checker != nullptr; }
SitePtr current_site() { return is_checking() ? active_site : nullptr; }

SiteScope::SiteScope(Site site) {
  if (!is_checking()) return;
  // Whatever a gradient rule calls is part of that gradient.
  if (active_site && site.gradient_of.empty()) site.gradient_of = active_site->gradient_of;
  active_site = std::make_shared<const Site>(std::move(site));
}

SiteScope::SiteScope(const SitePtr& forward, const Op& op) {
  // A rule that uses a tape of its own keeps the blame.
  if (!is_checking() || (active_site && !active_site->gradient_of.empty())) return;
  Site site = forward ? *forward : Site();
  site.gradient_of = op.name();
  active_site = std::make_shared<const Site>(std::move(site));
}

SiteScope::~SiteScope() { active_site = std::move(outer_); }

void check_allowing_masks(const Tensors& tensors, const std::string& destination) {
  if (is_checking()) active_checker->check(tensors, destination, true);
}

void check_finite(const Tensors& tensors, const std::string& destination) {
  if (is_checking()) active_checker->check(tensors, destination, false);
}

void check_backward_pass(const Tensors& targets, const Tensors& gradients) {
  if (!is_checking() || (active_site && !active_site->gradient_of.empty())) return;
  check_allowing_masks(targets, "the value that is differentiated");
  check_finite(gradients, "a gradient that was asked for");
}

}  // namespace numerics

NumericsCheck::NumericsCheck() {
  if (RecordingNotes::current() != nullptr) refuse_capture("a NumericsCheck needs the values of each op");
  checker_ = std::make_unique<numerics::Checker>();
}

NumericsCheck::~NumericsCheck() = default;

std::optional<NonFiniteSource> NumericsCheck::source() const { return checker_->reported; }

}  // namespace tarn
