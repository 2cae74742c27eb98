// The interface between ops and devices: memory, kernels, and the hook that lowers a recorded step.
#pragma once

#include <tarn/geometry.hpp>

#include <functional>
#include <optional>
#include <span>

namespace tarn {

namespace ir {
struct Kind;
struct Program;
}  // namespace ir

/// A contiguous row-major array in a backend's memory. An optional operand that is absent has no data.
template <class Void>
struct BasicView {
  Void* data = nullptr;
  DType dtype = DType::float32;
  const Shape* sizes = nullptr;

  const Shape& shape() const { return *sizes; }
  /// The number of elements.
  int64_t size() const { return sizes->size(); }
  /// The elements as T, which must match `dtype`. Null for an absent operand.
  template <class T>
  auto as() const {
    return static_cast<std::conditional_t<std::is_const_v<Void>, const T*, T*>>(data);
  }
  explicit operator bool() const { return data != nullptr; }
};
/// An operand that a kernel reads.
using In = BasicView<const void>;
/// An operand that a kernel writes. Its memory is allocated, and not initialised.
using Out = BasicView<void>;

// clang-format off
/// Elementwise functions of one argument. `round` takes halves to the even neighbour.
enum class Unary {
  negative, abs, sign, floor, round, relu,  // These also take integers.
  sqrt, rsqrt, exp, expm1, log, log1p, tanh, sigmoid, softplus, erf, sin, cos
};
/// Elementwise functions of two arguments. `floor_divide` and `mod` round down, as in Python.
enum class Binary {
  add, subtract, multiply, divide, floor_divide, mod, power, maximum, minimum,
  keep_where_positive,  // ReLU backward: a where b > 0, else 0.
  equal, not_equal, less, less_equal  // These give bool.
};
// clang-format on
/// How `Backend::reduce` combines the elements along an axis.
enum class Reduction { sum, product, max, min };
/// `uniform` is on [0, 1), and `normal` has mean 0 and standard deviation 1.
enum class Distribution { uniform, normal };

/// Whether the result is bool.
constexpr bool is_comparison(Binary code) { return code >= Binary::equal; }

/// The arithmetic of a fused optimizer step, as Keras defines it. A weight's state is the weight and then its slots.
/// Those in brackets exist only with the option named:
///
///     sgd      [velocity: momentum]
///     adam     first moment, second moment, [largest second moment: amsgrad]
///     rmsprop  mean square, [velocity: momentum], [mean: centered]
///     adagrad  sum of squares
struct UpdateRule {
  enum class Kind { sgd, adam, rmsprop, adagrad };
  Kind kind = Kind::sgd;
  double weight_decay = 0;
  double momentum = 0;      ///< Adam's beta_1.
  double square_decay = 0;  ///< Adam's beta_2 and RMSprop's rho.
  double epsilon = 0;
  bool nesterov = false;
  bool amsgrad = false;
  bool centered = false;

  bool operator==(const UpdateRule&) const = default;
};

/// Memory and kernels for one device. Ops have checked shapes and types before a kernel runs, and no operand is empty.
/// A kernel that is not overridden runs on `reference`. For float32 that is an error instead when TARN_NO_FALLBACK=1,
/// and for any type when the memory is not the host's.
class Backend {
 public:
  Backend() = default;
  Backend(const Backend&) = delete;
  Backend& operator=(const Backend&) = delete;
  virtual ~Backend() = default;

  /// The name that `Device` finds this backend by.
  virtual std::string name() const = 0;
  /// One line for people, such as "AVX2, 8 threads".
  virtual std::string description() const = 0;

  // Memory. The defaults serve host memory.
  /// Whether the program can read what `allocate` gives through a plain pointer.
  virtual bool uses_host_memory() const { return true; }
  /// `bytes` may be 0, and the result is never null. `release` gets the same count.
  virtual void* allocate(int64_t bytes);
  virtual void release(void* data, int64_t bytes) noexcept;
  /// `host` may be reused when `upload` returns, and is filled when `download` does.
  virtual void upload(const void* host, void* data, int64_t bytes);
  virtual void download(const void* data, void* host, int64_t bytes);

  /// Waits for the kernels that were started, and reports any fault that they found.
  virtual void synchronize() {}
  /// A function that repeats the kernels that `work` starts, on the same memory, or none if the device cannot record.
  /// `work` has just run, and recording does not run it again.
  virtual std::function<void()> record(const std::function<void()>& /*work*/) { return nullptr; }

  // Moving elements of any type.
  /// Sets every element of y.
  virtual void fill(double value, Out y);
  /// Floats become integers by truncation, clamped to the range, with 0 for NaN.
  virtual void cast(In x, Out y);
  /// Each element of `block` goes from its place in x under `from` to its place in y under `to`. The rest of y stays.
  virtual void copy(const Shape& block, const Layout& from, const Layout& to, In x, Out y);
  /// y[o, j, i] = x[o, indices[o, j, i], i]. The int64 indices may have size 1 on their first or last axis.
  /// An index out of range is an error.
  virtual void gather(In x, In indices, Out y);
  /// The transpose of `gather`: y starts at zero, and repeated indices add up.
  virtual void scatter_add(In x, In indices, Out y);

  // Elementwise, with broadcasting. `maximum`, `minimum` and `relu` propagate NaN.
  virtual void unary(Unary code, In x, Out y);
  virtual void binary(Binary code, In a, In b, Out y);
  /// y = condition ? a : b, with a bool condition.
  virtual void select(In condition, In a, In b, Out y);

  // Along the middle axis of a split.
  /// From x of (outer, size, inner) to y of (outer, inner).
  virtual void reduce(Reduction code, AxisSplit split, In x, Out y);
  /// The int64 position of the first max or min. NaN beats any number.
  virtual void arg_reduce(Reduction code, AxisSplit split, In x, Out y);
  /// y = exp(x) / sum(exp(x)) along the last axis, or its logarithm.
  virtual void softmax(bool take_log, In x, Out y);

  /// y[i] = a[i] x b[i] for each matrix of the batch.
  virtual void matmul(const MatmulGeometry& geometry, In a, In b, Out y);
  /// Cross-correlation, as in Keras: the kernel is not flipped. `bias` is optional, and `relu` applies after it.
  virtual void conv(const ConvGeometry& geometry, bool relu, In x, In kernel, In bias, Out y);
  /// The gradients of `conv` with respect to x and to the kernel, from the upstream gradient dy.
  virtual void conv_input_gradient(const ConvGeometry& geometry, In dy, In kernel, Out dx);
  virtual void conv_filter_gradient(const ConvGeometry& geometry, In x, In dy, Out dkernel);

  /// The optional int32 `indices` get the first largest position of each window, counted over the flattened spatial
  /// axes. NaN beats any number.
  virtual void max_pool(const PoolGeometry& geometry, In x, Out y, Out indices);
  /// Adds each upstream value to the position that `max_pool` chose.
  virtual void max_pool_gradient(const PoolGeometry& geometry, In dy, In indices, Out dx);
  /// Each window's sum, over the product of its three divisors.
  virtual void average_pool(const PoolGeometry& geometry, In x, Out y);
  virtual void average_pool_gradient(const PoolGeometry& geometry, In dy, Out dx);
  /// (sum of |x|^power)^(1 / power) over each window.
  virtual void lp_pool(const PoolGeometry& geometry, double power, In x, Out y);
  virtual void lp_pool_gradient(const PoolGeometry& geometry, double power, In x, In dy, Out dx);

  // Batch normalization. The middle axis of the split is the channel, and all but x, dy, y and dx are per channel.
  /// The variance is the biased one.
  virtual void channel_moments(AxisSplit split, In x, Out mean, Out variance);
  /// y = (x - mean) * inverse_deviation * gamma + beta, plus an optional `residual` like x, and then `relu`.
  virtual void batch_norm(AxisSplit split, bool relu, In x, In mean, In inverse_deviation, In gamma, In beta,
                          In residual, Out y);
  /// The sums of dy and of dy * (x - mean).
  virtual void batch_norm_sums(AxisSplit split, In dy, In x, In mean, Out plain, Out centered);
  /// dx = a * dy + b * (x - mean) + c.
  virtual void batch_norm_gradient(AxisSplit split, In dy, In x, In mean, In a, In b, In c, Out dx);

  /// `key` is int64 {seed, step, first sample}. Element i is a function of seed, step and
  /// first sample * sample_size + i alone, so a shard of a batch gets the numbers it would get in the whole batch.
  virtual void random(Distribution distribution, int64_t sample_size, In key, Out y);
  /// Updates several weights, each followed by its slots in `state` and in `next`, which may alias it. `rates` is
  /// {learning rate, step size}; they differ only by Adam's bias correction. If the optional bool `enabled` is false,
  /// nothing is written.
  virtual void optimizer_step(const UpdateRule& rule, In rates, In enabled, std::span<const In> gradients,
                              std::span<const In> state, std::span<const Out> next);

  // Compiling. <tarn/ir/rewriter.hpp> has the types.
  /// Rewrites a recorded step for this backend, after the passes that all backends get. The default changes nothing.
  virtual void lower(ir::Program& /*program*/) {}
  /// Whether `run_fused_kernel` serves a fused kind, such as `ir::Attention`. If not, its unfused ops run.
  virtual bool has_fused_kernel(const ir::Kind& /*kind*/, DType /*dtype*/) const { return false; }
  /// Called only for a kind and type that `has_fused_kernel` accepted.
  virtual void run_fused_kernel(const ir::Kind& kind, std::span<const In> inputs, std::span<const Out> outputs);

  // For devices with memory and arithmetic of their own.
  /// A copy between two arrays of one type and size, unless the optional bool `enabled` is false.
  struct Transfer {
    In from;
    Out to;
    In enabled{};
  };
  /// None of them writes what another reads or writes, so a device may make them all in one launch.
  virtual void transfer(std::span<const Transfer> transfers);
  /// In bytes. Without an answer, the host's memory limits the size of a tensor, and training data stays on the host.
  virtual std::optional<int64_t> total_memory() const { return std::nullopt; }
  virtual std::optional<int64_t> free_memory() { return std::nullopt; }
  /// The default takes only float32. Programs call `Device::set_precision`, which also discards captured steps.
  virtual MatmulPrecision precision() const { return MatmulPrecision::float32; }
  virtual void set_precision(MatmulPrecision precision);
  /// What `set_winograd_enabled` was last given.
  bool may_use_winograd() const { return winograd_setting_ == nullptr || winograd_setting_(); }
  /// The kernels and library calls that have been started so far, those in replayed recordings included.
  virtual std::optional<int64_t> launch_count() { return std::nullopt; }

 private:
  friend class BackendRegistry;

  Backend& fallback(std::string_view kernel, DType operand, DType other_operand = DType::boolean) const;

  // Set on registering, since a plug-in has no registry or settings of its own.
  Backend* reference_ = nullptr;
  bool (*winograd_setting_)() = nullptr;
};

}  // namespace tarn
