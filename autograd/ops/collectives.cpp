#include "autograd/ops/collectives.hpp"

#include <tarn/tape.hpp>

#include <utility>

#include "autograd/ops/builtin_op.hpp"
#include "autograd/ops/common.hpp"

namespace tarn {
namespace {

thread_local std::optional<Shard> statistics_shard;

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

  void run(Backend& backend, std::span<const In> in, std::span<const Out> out) const override {
    std::vector<double> values;
    for (const In& part : in) {
      with_element_type(part.dtype, [&]<class T>(T) {
        const auto own = std::make_unique<T[]>(part.size());
        backend.download(part.data, own.get(), part.size() * size_of(part.dtype));
        values.insert(values.end(), own.get(), own.get() + part.size());
      });
    }
    const size_t half = share_ ? values.size() / 2 : 0;
    for (size_t i = 0; i < half; ++i) {
      values[half + i] = *share_ * (values[half + i] + values[i] * values[i]);
      values[i] *= *share_;
    }
    ranks()->sum(values);
    for (size_t i = 0; i < half; ++i) values[half + i] = std::max(values[half + i] - values[i] * values[i], 0.0);
    const double* next = values.data();
    for (const Out& part : out) {
      with_element_type(part.dtype, [&]<class T>(T) {
        const auto own = std::make_unique<T[]>(part.size());
        for (int64_t i = 0; i < part.size(); ++i) own[i] = static_cast<T>(*next++);
        backend.upload(own.get(), part.data, part.size() * size_of(part.dtype));
      });
    }
  }

 private:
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
    char* next = bucket_->data();
    for (const In& part : in)
      backend.download(part.data, std::exchange(next, next + part.size() * element), part.size() * element);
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
      for (int64_t done = 0; done < std::ssize(*bucket); ++part) {
        const int64_t bytes = part->size() * size_of(part->dtype);
        backend.upload(bucket->data() + std::exchange(done, done + bytes), part->data, bytes);
      }
    }
  }

 private:
  std::vector<Bucket> buckets_;
  Specs specs_;
};

}  // namespace

SharedStatistics::SharedStatistics(std::optional<Shard> shard) : outer_(std::exchange(statistics_shard, shard)) {}
SharedStatistics::~SharedStatistics() { statistics_shard = outer_; }
std::optional<Shard> SharedStatistics::current() { return statistics_shard; }

Tensors Shard::all_reduce(const Tensors& parts) const {
  const NoGradient no_gradient;
  return tarn::apply(std::make_shared<AllReduce>(*ranks_, std::nullopt), parts);
}

ops::Moments Shard::pooled(const ops::Moments& own) const {
  const NoGradient no_gradient;
  const Tensors both = tarn::apply(std::make_shared<AllReduce>(*ranks_, share()), {own.mean, own.variance});
  return {both[0], both[1]};
}

Tensors Shard::all_reduce_in_buckets(const Tensors& parts) const {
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
    started.push_back(
        apply_op<StartAllReduce>(members, *ranks_, buckets.emplace_back(std::make_shared<std::vector<char>>(bytes))));
  }
  const Tensors totals = tarn::apply(std::make_shared<FinishAllReduce>(*ranks_, buckets, specs), started);
  return {totals.rbegin(), totals.rend()};
}

}  // namespace tarn
