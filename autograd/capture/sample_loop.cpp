#include "autograd/capture/sample_loop.hpp"

#include <cstring>
#include <unordered_map>

#include "autograd/capture/memory_plan.hpp"
#include "autograd/capture/prepared_conv.hpp"
#include "autograd/core/profile.hpp"
#include "backends/cpu/runtime/parallel.hpp"
#include "backends/support/arithmetic.hpp"

namespace tarn::capture {
namespace {

/// What one op should touch of a chunk: half of a core's second-level cache.
constexpr int64_t chunk_bytes = 256 << 10;

/// Where a piece of a value lies. `base` counts the loop's inputs and then its outputs, of which the last is its
/// working memory.
struct Address {
  size_t base = 0;
  int64_t offset = 0;
  int64_t per_sample = 0;
  int64_t per_part = 0;
  int64_t per_chunk = 0;
};

struct Piece {
  Address address;
  DType dtype;
  std::array<Shape, 2> shapes;  ///< In the smaller and in the larger chunks.
};

struct Step {
  OpPtr op;
  const Accumulating* accumulating;
  std::vector<Piece> inputs{};
  std::vector<Piece> outputs{};
};

/// A table with a row for each chunk or part, to be reduced to one output. Moments have two tables and two outputs.
struct Merge {
  Joining joining;
  size_t output;
  std::vector<Address> tables;
};

class SampleLoop final : public Op {
 public:
  SampleLoop(int64_t sample_count, int part_count, int64_t chunk_count)
      : samples(sample_count), parts(part_count), chunks(chunk_count) {}

  std::string_view name() const override { return "sample loop: waiting and merging"; }
  Specs infer(const Specs& /*inputs*/) const override { return specs; }

  void run(Backend& backend, std::span<const In> in, std::span<const Out> out) const override {
    std::vector<char*> bases;
    for (const In& input : in) bases.push_back(const_cast<char*>(input.as<char>()));
    for (const Out& output : out) bases.push_back(output.as<char>());
    Profile* const profile = Profile::current();
    if (profile != nullptr) profile->threads = parts;
    cpu::parallel_parts(parts, chunks, [&](cpu::Share share) { run_chunks(backend, bases, share); });
    if (profile != nullptr) profile->threads = 1;
    for (const Merge& merge : merges) {
      merge.joining == Joining::accumulation ? add_parts(backend, bases.back(), merge.tables[0], out[merge.output])
                                             : merge_chunks(bases.back(), merge, out.subspan(merge.output));
    }
  }

  const int64_t samples;
  const int parts;
  const int64_t chunks;
  std::vector<Step> steps;
  std::vector<Merge> merges;
  Specs specs;

 private:
  int64_t first_sample(int64_t chunk) const { return samples * chunk / chunks; }

  void run_chunks(Backend& backend, const std::vector<char*>& bases, cpu::Share share) const {
    std::vector<In> in;
    std::vector<Out> out;
    for (int64_t chunk = share.begin; chunk < share.end; ++chunk) {
      const int64_t first = first_sample(chunk);
      const int64_t kind = first_sample(chunk + 1) - first - samples / chunks;
      const auto view = [&](const Piece& operand) {
        const Address& at = operand.address;
        return Out{bases[at.base] + at.offset + first * at.per_sample + share.part * at.per_part + chunk * at.per_chunk,
                   operand.dtype, &operand.shapes[kind]};
      };
      for (const Step& step : steps) {
        in.clear();
        out.clear();
        for (const Piece& input : step.inputs) in.push_back({view(input).data, input.dtype, &input.shapes[kind]});
        for (const Piece& output : step.outputs) out.push_back(view(output));
        if (step.accumulating == nullptr || chunk == share.begin) {
          run_op(*step.op, backend, in, out);
        } else if (Profile::current() == nullptr) {
          step.accumulating->add_to(in, out[0]);
        } else {
          Profile::current()->time(*step.op, backend, in, out, [&] { step.accumulating->add_to(in, out[0]); });
        }
      }
    }
  }

  void add_parts(Backend& backend, const char* memory, const Address& table, Out total) const {
    const auto row = [&](int part) {
      return In{memory + table.offset + part * table.per_part, total.dtype, total.sizes};
    };
    if (parts == 1) std::memcpy(total.data, row(0).data, total.size() * sizeof(float));
    for (int part = 1; part < parts; ++part)
      backend.binary(Binary::add, part == 1 ? row(0) : In{total.data, total.dtype, total.sizes}, row(part), total);
  }

  /// A variance is the mean of the chunks' own plus that of their means, so nothing cancels.
  void merge_chunks(const char* memory, const Merge& merge, std::span<const Out> out) const {
    const auto entry = [&](size_t table, int64_t chunk, int64_t i) -> double {
      return reinterpret_cast<const float*>(memory + merge.tables[table].offset +
                                            chunk * merge.tables[table].per_chunk)[i];
    };
    std::vector<double> weights(chunks, 1);
    for (int64_t chunk = 0; merge.joining == Joining::moments && chunk < chunks; ++chunk) {
      weights[chunk] =
          static_cast<double>(first_sample(chunk + 1) - first_sample(chunk)) / static_cast<double>(samples);
    }
    for (int64_t i = 0, size = out[0].size(); i < size; ++i) {
      double total = 0;
      for (int64_t chunk = 0; chunk < chunks; ++chunk) total += weights[chunk] * entry(0, chunk, i);
      out[0].as<float>()[i] = static_cast<float>(total);
      if (merge.joining != Joining::moments) continue;
      double variance = 0;
      for (int64_t chunk = 0; chunk < chunks; ++chunk) {
        const double distance = entry(0, chunk, i) - total;
        variance += weights[chunk] * (entry(1, chunk, i) + distance * distance);
      }
      out[1].as<float>()[i] = static_cast<float>(variance);
    }
  }
};

/// A chunk should fit the cache, but hold at least as much data as an op reads whole, or the weights become the cost.
int64_t samples_per_chunk(const Program& program, const std::vector<LoopedNode>& body, int64_t samples) {
  int64_t fitting = samples;
  int64_t needed = 1;
  for (const LoopedNode& looped : body) {
    std::array<int64_t, 2> bytes{};  // Whole, and cut.
    for (size_t i = 0; i < looped.is_cut.size(); ++i)
      bytes[looped.is_cut[i] ? 1 : 0] += program.values[looped.node.inputs[i].value].bytes();
    for (const Ref& output : looped.node.outputs)
      bytes[looped.joining == Joining::side_by_side ? 1 : 0] += program.values[output.value].bytes();
    const int64_t per_sample = ceil_divide(bytes[1], samples);
    fitting = std::min(fitting, chunk_bytes / per_sample);
    needed = std::max(needed, bytes[0] / per_sample / 3);
  }
  return std::max(fitting, needed);
}

class LoopBuilder {
 public:
  LoopBuilder(Program& program, const std::vector<LoopedNode>& body, int64_t samples) : program_(program), body_(body) {
    const int parts = static_cast<int>(std::min<int64_t>(thread_count(), samples));
    const int64_t each = ceil_divide(ceil_divide(samples, parts), samples_per_chunk(program, body, samples));
    loop_ = std::make_shared<SampleLoop>(samples, parts, std::min(parts * each, samples));
  }

  Node build(const std::vector<bool>& is_read_outside) {
    find_ends(is_read_outside);
    place_inner_values();
    for (const LoopedNode& looped : body_) {
      Step& step = loop_->steps.emplace_back(Step{looped.node.op, looped.node.as<Accumulating>()});
      for (size_t i = 0; i < looped.is_cut.size(); ++i)
        step.inputs.push_back(operand(looped.node.inputs[i], looped.is_cut[i]));
      for (const Ref& output : looped.node.outputs)
        step.outputs.push_back(operand(output, looped.joining == Joining::side_by_side));
    }
    result_.outputs.push_back(program_.add_value({{{std::max<int64_t>(memory_, 1)}, DType::uint8}}));
    for (const Ref& output : result_.outputs) loop_->specs.push_back(program_.values[output.value].spec);
    result_.op = loop_;
    return result_;
  }

 private:
  int64_t bytes_of(const Ref& ref) const { return program_.values[ref.value].bytes(); }

  void find_ends(const std::vector<bool>& is_read_outside) {
    std::unordered_map<size_t, bool> is_known;
    for (const LoopedNode& looped : body_) {
      for (const Ref& input : looped.node.inputs) {
        if (!std::exchange(is_known[input.value], true)) result_.inputs.push_back(input);
      }
      for (const Ref& output : looped.node.outputs) {
        is_known[output.value] = true;
        if (is_read_outside[output.value] || looped.joining != Joining::side_by_side) result_.outputs.push_back(output);
      }
    }
    for (const Refs* refs : {&result_.inputs, &result_.outputs}) {
      for (const Ref& ref : *refs)
        addresses_.emplace(ref.value, Address{addresses_.size(), 0, bytes_of(ref) / loop_->samples});
    }
  }

  void place_inner_values() {
    const size_t base = addresses_.size();
    // The plan works on numbers of its own, so that its cost follows the size of the loop and not of the program.
    std::unordered_map<size_t, size_t> numbers;
    std::vector<int64_t> sizes;
    Nodes nodes;
    for (const LoopedNode& looped : body_) {
      Node& node = nodes.emplace_back(looped.node);
      for (Refs* refs : {&node.inputs, &node.outputs}) {
        for (Ref& ref : *refs) {
          if (numbers.try_emplace(ref.value, sizes.size()).second) {
            sizes.push_back(addresses_.contains(ref.value)
                                ? 0
                                : bytes_of(ref) / loop_->samples * ceil_divide(loop_->samples, loop_->chunks));
          }
          ref.value = numbers[ref.value];
        }
      }
    }
    const MemoryPlan plan = plan_memory(nodes, sizes, {});
    for (const auto& [value, number] : numbers)
      addresses_.try_emplace(value, Address{base, plan.offsets[number], 0, plan.bytes});
    memory_ = plan.bytes * loop_->parts;

    for (const LoopedNode& looped : body_) {
      if (looped.joining == Joining::side_by_side) continue;
      const bool is_by_part = looped.joining == Joining::accumulation;
      for (const Ref& output : looped.node.outputs) {
        Address& address = addresses_[output.value];
        if (looped.joining != Joining::moments || &output == looped.node.outputs.data()) {
          loop_->merges.push_back({looped.joining, address.base - result_.inputs.size(), {}});
        }
        const int64_t pitch = round_up(bytes_of(output), 64);
        address = {base, memory_, 0, is_by_part ? pitch : 0, is_by_part ? 0 : pitch};
        loop_->merges.back().tables.push_back(address);
        memory_ += pitch * (is_by_part ? loop_->parts : loop_->chunks);
      }
    }
  }

  Piece operand(const Ref& ref, bool is_cut) const {
    Piece result{addresses_.at(ref.value), program_.values[ref.value].spec.dtype, {ref.shape, ref.shape}};
    if (!is_cut) result.address.per_sample = 0;
    for (int kind = 0; is_cut && kind < 2; ++kind)
      result.shapes[kind][0] = ref.shape[0] / loop_->samples * (loop_->samples / loop_->chunks + kind);
    return result;
  }

  Program& program_;
  const std::vector<LoopedNode>& body_;
  std::shared_ptr<SampleLoop> loop_;
  Node result_;
  std::unordered_map<size_t, Address> addresses_;
  int64_t memory_ = 0;
};

}  // namespace

Node make_sample_loop(Program& program, const std::vector<LoopedNode>& body, int64_t samples,
                      const std::vector<bool>& is_read_outside) {
  return LoopBuilder(program, body, samples).build(is_read_outside);
}

}  // namespace tarn::capture
