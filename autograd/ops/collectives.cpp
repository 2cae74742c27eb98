#include "autograd/ops/collectives.hpp"

#include <tarn/tape.hpp>

#include <cstring>
#include <utility>

#include "autograd/ops/builtin_op.hpp"
#include "autograd/ops/common.hpp"
#include "backends/core/communicator.hpp"
#include "backends/core/staging.hpp"

namespace tarn {
namespace {

thread_local BatchShard inherited_shard;

class Collective : public BuiltinOp {
 public:
  Collective(Communicator& ranks, const ir::AllReduce& kind) : ranks_(ranks), kind_(kind) {}

  ir::Kind kind() const final { return kind_; }
  Communicator* ranks() const final { return &ranks_; }
  bool runs_on_empty_input() const final { return true; }

 private:
  Communicator& ranks_;
  ir::AllReduce kind_;
};

/// In float64, so that pooling variances by their second moments cancels nothing that matters.
class AllReduce final : public Collective {
 public:
  /// With `moments_share`, the inputs are a mean and a variance that count by that share.
  AllReduce(Communicator& group, std::optional<double> moments_share)
      : Collective(group, {ir::AllReduce::Phase::blocking, moments_share}), share_(moments_share) {}

  std::string_view name() const override { return "all_reduce"; }
  Specs infer(const Specs& in) const override { return in; }
  /// Each rank's input reaches every rank's loss.
  Tensors vjp(const Pullback& call) const override {
    return tarn::apply(std::make_shared<AllReduce>(*ranks(), std::nullopt), call.upstream);
  }
  Tensors batch(const Batch& call) const override { return tarn::apply(call.op, call.all_stacked()); }

  void run(Backend& backend, std::span<const In> in, std::span<const Out> out) const override {
    int64_t byte_count = 0;
    for (const In& part : in) byte_count += part.size() * size_of(part.dtype);
    std::vector<char> bytes(byte_count);
    download_together(backend, in, bytes.data());
    std::vector<double> values;
    for_each_element(in, bytes, [&]<class T>(T value, char* place) {
      std::memcpy(&value, place, sizeof(T));
      values.push_back(static_cast<double>(value));
    });
    // Means and variances travel as weighted first and second moments, which add up across ranks.
    const size_t half = share_ ? values.size() / 2 : 0;
    for (size_t i = 0; i < half; ++i) {
      values[half + i] = *share_ * (values[half + i] + values[i] * values[i]);
      values[i] *= *share_;
    }
    ranks()->sum(values);
    for (size_t i = 0; i < half; ++i) values[half + i] = std::max(values[half + i] - values[i] * values[i], 0.0);
    auto next = values.begin();
    for_each_element(in, bytes, [&]<class T>(T value, char* place) {
      value = static_cast<T>(*next++);
      std::memcpy(place, &value, sizeof(T));
    });
    upload_together(backend, bytes.data(), out);
  }

 private:
  /// Calls visit(a zero of its type, its place) for each element of the arrays, which `bytes` holds one after another.
  template <class Visit>
  static void for_each_element(std::span<const In> arrays, std::vector<char>& bytes, const Visit& visit) {
    char* place = bytes.data();
    for (const In& array : arrays) {
      with_element_type(array.dtype, [&](auto zero) {
        for (int64_t i = 0; i < array.size(); ++i, place += sizeof(zero)) visit(zero, place);
      });
    }
  }

  std::optional<double> share_;
};

/// The bytes of one bucket, on the host. They outlive an arena, in case a step fails while they are under way.
using Bucket = std::shared_ptr<std::vector<char>>;

/// Its one output only orders FinishAllReduce after it.
class StartAllReduce final : public Collective {
 public:
  StartAllReduce(Communicator& group, Bucket bucket)
      : Collective(group, {ir::AllReduce::Phase::start}), bucket_(std::move(bucket)) {}

  std::string_view name() const override { return "start_all_reduce"; }
  Specs infer(const Specs& /*in*/) const override { return {{{1}, DType::uint8}}; }

  void run(Backend& backend, std::span<const In> in, std::span<const Out> /*out*/) const override {
    const int64_t element = size_of(in[0].dtype);
    download_together(backend, in, bucket_->data());
    ranks()->start_sum(bucket_->data(), std::ssize(*bucket_) / element, in[0].dtype == DType::float64);
  }

 private:
  Bucket bucket_;
};

class FinishAllReduce final : public Collective {
 public:
  FinishAllReduce(Communicator& group, std::vector<Bucket> buckets, Specs specs)
      : Collective(group, {ir::AllReduce::Phase::finish}), buckets_(std::move(buckets)), specs_(std::move(specs)) {}

  std::string_view name() const override { return "finish_all_reduce"; }
  Specs infer(const Specs& /*in*/) const override { return specs_; }

  void run(Backend& backend, std::span<const In> /*in*/, std::span<const Out> out) const override {
    ranks()->finish_sums();
    auto part = out.begin();
    for (const Bucket& bucket : buckets_) {
      const auto first = part;
      for (int64_t done = 0; done < std::ssize(*bucket); ++part) done += part->size() * size_of(part->dtype);
      upload_together(backend, bucket->data(), {first, part});
    }
  }

 private:
  std::vector<Bucket> buckets_;
  Specs specs_;
};

}  // namespace

BatchShard::BatchShard(Communicator* ranks, int64_t batch_size)
    : ranks_(ranks), sample_count_(batch_size), batch_size_(batch_size) {
  if (ranks == nullptr) return;
  const int64_t each = batch_size / ranks->size();
  const int64_t left_over = batch_size % ranks->size();  // The first ranks take one more.
  first_sample_ = each * ranks->rank() + std::min<int64_t>(ranks->rank(), left_over);
  sample_count_ = each + (ranks->rank() < left_over ? 1 : 0);
}

InheritedShard::InheritedShard(const BatchShard& shard) : outer_(std::exchange(inherited_shard, shard)) {}
InheritedShard::~InheritedShard() { inherited_shard = outer_; }
BatchShard InheritedShard::current() { return inherited_shard; }

Tensor ops::all_reduce(const Tensor& x, const BatchShard& shard) {
  if (!shard.is_distributed()) return x;
  // Every rank must take part in the gradient's exchange too, so the stand-in stays on the tape.
  const Tensor counted = shard.has_samples() ? x : ops::where(ops::zeros({}, DType::boolean, x.device()), x, 0);
  return apply_op<AllReduce>({counted}, *shard.ranks(), std::nullopt);
}

Tensors all_reduce_together(const Tensors& parts, const BatchShard& shard) {
  if (!shard.is_distributed()) return parts;
  const NoGradient no_gradient;
  return tarn::apply(std::make_shared<AllReduce>(*shard.ranks(), std::nullopt), parts);
}

ops::Moments pool_moments(const ops::Moments& own, const BatchShard& shard) {
  if (!shard.is_distributed()) return own;
  const NoGradient no_gradient;
  const Tensors both =
      tarn::apply(std::make_shared<AllReduce>(*shard.ranks(), shard.share()), {own.mean, own.variance});
  return {both[0], both[1]};
}

Tensors all_reduce_in_buckets(const Tensors& parts, const BatchShard& shard) {
  if (!shard.is_distributed()) return parts;
  // A larger bucket saves messages, and a smaller one starts sooner, while the backward pass still runs.
  constexpr int64_t bucket_bytes = 256 << 10;
  const NoGradient no_gradient;
  std::vector<Bucket> buckets;
  Specs specs;
  Tensors started;
  // The backward pass gives the last gradients first.
  for (auto part = parts.rbegin(); part != parts.rend();) {
    Tensors members;
    int64_t bytes = 0;
    for (; part != parts.rend() && bytes < bucket_bytes && (members.empty() || part->dtype() == members[0].dtype());
         ++part) {
      members.push_back(*part);
      specs.push_back(part->spec());
      bytes += part->size() * size_of(part->dtype());
    }
    buckets.push_back(std::make_shared<std::vector<char>>(bytes));
    started.push_back(apply_op<StartAllReduce>(members, *shard.ranks(), buckets.back()));
  }
  const Tensors totals = tarn::apply(std::make_shared<FinishAllReduce>(*shard.ranks(), buckets, specs), started);
  return {totals.rbegin(), totals.rend()};
}

}  // namespace tarn
