// The batch is split into tiles, and each thread takes a run of them. Eleven samples on two threads, at three to a
// tile:
//
//   thread 0: tiles [0, 2) [2, 5)      thread 1: tiles [5, 8) [8, 11)
//
// Tiles differ by at most one sample, so each operand needs just two shapes. An op that sums over the batch writes a
// row of a table, one for each tile or thread, and the rows are merged in a fixed order after the loop.

#include "backends/cpu/compile/sample_loop.hpp"

#include <tarn/device.hpp>

#include <algorithm>
#include <cstring>
#include <unordered_map>
#include <unordered_set>

#include "backends/cpu/runtime/lookahead.hpp"
#include "backends/ir/memory_plan.hpp"
#include "backends/ir/profile.hpp"
#include "backends/support/arithmetic.hpp"
#include "backends/support/caches.hpp"
#include "backends/support/parallel.hpp"

namespace tarn::cpu {
namespace {

/// What one op should touch of a tile: half of a core's second-level cache, up to a size beyond which nothing is
/// gained.
int64_t tile_bytes() {
  constexpr int64_t most = 512 << 10;
  return std::min(most, core_cache_bytes() / 2);
}
/// A tile holds at least this fraction of the bytes that an op reads whole, or loading the weights becomes the cost.
constexpr int64_t weight_bytes_per_tile_byte = 3;
constexpr int64_t cache_line_bytes = 64;

/// Where a tile of a value lies. `base` counts the loop's inputs and then its outputs, of which the last is its
/// working memory. The rest is in bytes.
struct Address {
  size_t base = 0;
  int64_t offset = 0;
  int64_t per_sample = 0;
  int64_t per_thread = 0;
  int64_t per_tile = 0;
};

struct TileOperand {
  Address address;
  DType dtype;
  Shape in_small_tile;
  Shape in_large_tile;
};

struct TileStep {
  const ir::Kernel* kernel;
  const AccumulatingKernel* accumulating;  ///< The same kernel, or null if it is not of that class.
  std::vector<TileOperand> inputs{};
  std::vector<TileOperand> outputs{};
  /// The loop's `streams` up to here are touched by this step or by earlier ones.
  size_t streams_touched = 0;
};

/// A table with a row for each tile or thread, to be reduced to one output. Moments have two tables and two outputs.
struct TableMerge {
  Merge merge;
  size_t output;
  std::vector<Address> tables;
};

struct Tiling {
  int64_t samples;
  int threads;
  int64_t tiles;

  int64_t first_sample(int64_t tile) const { return samples * tile / tiles; }
  int64_t samples_in(int64_t tile) const { return first_sample(tile + 1) - first_sample(tile); }
  int64_t small_tile() const { return samples / tiles; }
};

class SampleLoop final : public ir::Kernel {
 public:
  explicit SampleLoop(const Tiling& tiling) : tiling_(tiling) {}

  std::string_view name() const override { return "sample loop"; }
  std::vector<TensorSpec> infer(const std::vector<TensorSpec>& /*inputs*/) const override { return output_specs; }
  const ir::Nodes* body() const override { return &nodes; }

  void run(Backend& backend, std::span<const In> in, std::span<const Out> out) const override {
    ScratchVector<char*> bases;
    for (const In& input : in) bases.push_back(const_cast<char*>(input.as<char>()));
    for (const Out& output : out) bases.push_back(output.as<char>());
    Profile* const profile = Profile::current();
    if (profile != nullptr) profile->threads = tiling_.threads;
    parallel_parts(tiling_.threads, tiling_.tiles, [&](Share share) { run_tiles(backend, bases, share); });
    if (profile != nullptr) profile->threads = 1;

    const char* memory = bases.back();
    for (const TableMerge& table : merges) {
      if (table.merge == Merge::accumulation) {
        add_threads_rows(backend, memory, table.tables[0], out[table.output]);
      } else {
        merge_tiles_rows(memory, table, out.subspan(table.output));
      }
    }
  }

  ir::Nodes nodes;  ///< They own the kernels of `steps`.
  std::vector<TileStep> steps;
  std::vector<TableMerge> merges;
  /// The values whose tiles come from memory or go there, in the order that the steps first touch them.
  std::vector<Address> streams;
  std::vector<TensorSpec> output_specs;

 private:
  void run_tiles(Backend& backend, const ScratchVector<char*>& bases, Share share) const {
    ScratchVector<In> in;
    ScratchVector<Out> out;
    size_t listed = 0;
    lookahead().activations.clear();
    for (int64_t tile = share.begin; tile < share.end; ++tile) {
      const int64_t first = tiling_.first_sample(tile);
      const bool is_small = tiling_.samples_in(tile) == tiling_.small_tile();
      const auto view = [&](const TileOperand& operand) {
        const Address& at = operand.address;
        const int64_t offset = at.offset + first * at.per_sample + share.part * at.per_thread + tile * at.per_tile;
        return Out{bases[at.base] + offset, operand.dtype, is_small ? &operand.in_small_tile : &operand.in_large_tile};
      };
      for (const TileStep& step : steps) {
        look_ahead(bases, share, (tile - share.begin) * streams.size() + step.streams_touched, listed);
        in.clear();
        out.clear();
        for (const TileOperand& input : step.inputs) {
          const Out tile_view = view(input);
          in.push_back({tile_view.data, tile_view.dtype, tile_view.sizes});
        }
        for (const TileOperand& output : step.outputs) out.push_back(view(output));
        // A thread's first tile starts its sums.
        if (step.accumulating == nullptr || tile == share.begin) {
          run_kernel(*step.kernel, backend, in, out);
        } else if (Profile::current() == nullptr) {
          step.accumulating->add_to(in, out[0]);
        } else {
          Profile::current()->time(*step.kernel, backend, in, out, [&] { step.accumulating->add_to(in, out[0]); });
        }
      }
    }
  }

  /// Keeps the thread's prefetch list ahead of its steps, by as much as the cache can spare. `touched` and `listed`
  /// count the streams of all its tiles.
  void look_ahead(const ScratchVector<char*>& bases, Share tiles, size_t touched, size_t& listed) const {
    const auto tile_of = [&](size_t run) { return tiles.begin + static_cast<int64_t>(run / streams.size()); };
    const auto bytes_of = [&](size_t run) {
      return streams[run % streams.size()].per_sample * tiling_.samples_in(tile_of(run));
    };
    if (streams.empty()) return;
    PrefetchList& list = lookahead().activations;
    list.skip_to_run(touched);
    int64_t room = core_cache_bytes() / 3;
    for (size_t run = touched; run < listed; ++run) room -= bytes_of(run);
    for (; (room > 0 || listed < touched) && tile_of(listed) < tiles.end; ++listed) {
      const Address& at = streams[listed % streams.size()];
      list.add(bases[at.base] + tiling_.first_sample(tile_of(listed)) * at.per_sample,
               std::min<int64_t>(bytes_of(listed), core_cache_bytes() / 2));
      if (listed >= touched) room -= bytes_of(listed);
    }
  }

  void add_threads_rows(Backend& backend, const char* memory, const Address& table, Out total) const {
    const auto row = [&](int thread) {
      return In{memory + table.offset + thread * table.per_thread, total.dtype, total.sizes};
    };
    if (tiling_.threads == 1) {
      std::memcpy(total.data, row(0).data, total.size() * sizeof(float));
      return;
    }
    backend.binary(Binary::add, row(0), row(1), total);
    for (int thread = 2; thread < tiling_.threads; ++thread)
      backend.binary(Binary::add, {total.data, total.dtype, total.sizes}, row(thread), total);
  }

  /// A variance is the mean of the tiles' variances plus the variance of their means, so nothing cancels.
  void merge_tiles_rows(const char* memory, const TableMerge& table, std::span<const Out> out) const {
    const auto row = [&](const Address& rows, int64_t tile) {
      return reinterpret_cast<const float*>(memory + rows.offset + tile * rows.per_tile);
    };
    const bool is_moments = table.merge == Merge::moments;
    ScratchVector<double> weights(tiling_.tiles, 1);
    for (int64_t tile = 0; is_moments && tile < tiling_.tiles; ++tile)
      weights[tile] = static_cast<double>(tiling_.samples_in(tile)) / static_cast<double>(tiling_.samples);

    const int64_t size = out[0].size();
    for (int64_t i = 0; i < size; ++i) {
      double total = 0;
      for (int64_t tile = 0; tile < tiling_.tiles; ++tile) total += weights[tile] * row(table.tables[0], tile)[i];
      out[0].as<float>()[i] = static_cast<float>(total);
      if (!is_moments) continue;
      double variance = 0;
      for (int64_t tile = 0; tile < tiling_.tiles; ++tile) {
        const double distance = row(table.tables[0], tile)[i] - total;
        variance += weights[tile] * (row(table.tables[1], tile)[i] + distance * distance);
      }
      out[1].as<float>()[i] = static_cast<float>(variance);
    }
  }

  Tiling tiling_;
};

/// As many samples as fit the cache, unless some op's weights need more to repay their loading.
int64_t samples_per_tile(const ir::Program& program, const std::vector<TiledNode>& body, int64_t samples) {
  int64_t fitting = samples;
  int64_t needed = 1;
  for (const TiledNode& tiled : body) {
    int64_t split_bytes = 0;
    int64_t whole_bytes = 0;
    const auto count = [&](const ir::Ref& ref, bool is_split) {
      int64_t& total = is_split ? split_bytes : whole_bytes;
      total += program.values[ref.value].bytes();
    };
    for (size_t i = 0; i < tiled.is_split.size(); ++i) count(tiled.node.inputs[i], tiled.is_split[i]);
    for (size_t i = 0; i < tiled.node.outputs.size(); ++i) count(tiled.node.outputs[i], tiled.concatenates(i));
    const int64_t sample_bytes = ceil_divide(split_bytes, samples);
    fitting = std::min(fitting, tile_bytes() / sample_bytes);
    needed = std::max(needed, whole_bytes / sample_bytes / weight_bytes_per_tile_byte);
  }
  return std::max(fitting, needed);
}

/// Each thread gets the same number of tiles.
Tiling choose_tiling(const ir::Program& program, const std::vector<TiledNode>& body, int64_t samples) {
  const int threads = static_cast<int>(std::min<int64_t>(thread_count(), samples));
  const int64_t tiles_each = ceil_divide(ceil_divide(samples, threads), samples_per_tile(program, body, samples));
  return {samples, threads, std::min(threads * tiles_each, samples)};
}

class LoopBuilder {
 public:
  LoopBuilder(ir::Program& program, const std::vector<TiledNode>& body, int64_t samples)
      : program_(program),
        body_(body),
        tiling_(choose_tiling(program, body, samples)),
        loop_(std::make_shared<SampleLoop>(tiling_)) {}

  ir::Node build(const std::vector<bool>& escapes) {
    place_inputs_and_outputs(escapes);
    place_inner_values();
    place_merge_tables();
    for (const TiledNode& tiled : body_) add_step(tiled);
    outputs_.push_back(program_.add_value({{{std::max<int64_t>(working_bytes_, 1)}, DType::uint8}}));
    loop_->output_specs = program_.specs_of(outputs_);
    return {ir::Lowered{}, loop_, inputs_, outputs_};
  }

 private:
  int64_t bytes_of(const ir::Ref& ref) const { return program_.values[ref.value].bytes(); }
  size_t working_memory() const { return inputs_.size() + outputs_.size(); }

  void place_inputs_and_outputs(const std::vector<bool>& escapes) {
    std::unordered_set<size_t> seen;
    for (const TiledNode& tiled : body_) {
      for (const ir::Ref& input : tiled.node.inputs) {
        if (seen.insert(input.value).second) inputs_.push_back(input);
      }
      for (size_t i = 0; i < tiled.node.outputs.size(); ++i) {
        const ir::Ref& output = tiled.node.outputs[i];
        seen.insert(output.value);
        if (escapes[output.value] || !tiled.concatenates(i)) outputs_.push_back(output);
      }
    }
    for (const ir::Refs* refs : {&inputs_, &outputs_}) {
      for (const ir::Ref& ref : *refs)
        addresses_.emplace(ref.value,
                           Address{.base = addresses_.size(), .per_sample = bytes_of(ref) / tiling_.samples});
    }
  }

  /// Gives each thread a block in which to keep one tile of each value that stays inside the loop.
  void place_inner_values() {
    // The values get numbers of their own, so that planning costs the size of the loop and not of the program.
    std::unordered_map<size_t, size_t> numbers;
    std::vector<int64_t> sizes;
    const int64_t large_tile = ceil_divide(tiling_.samples, tiling_.tiles);
    const auto renumber = [&](ir::Ref& ref) {
      if (numbers.try_emplace(ref.value, sizes.size()).second) {
        const bool is_inner = !addresses_.contains(ref.value);
        sizes.push_back(is_inner ? bytes_of(ref) / tiling_.samples * large_tile : 0);
      }
      ref.value = numbers[ref.value];
    };
    ir::Nodes nodes;
    for (const TiledNode& tiled : body_) {
      ir::Node& node = nodes.emplace_back(tiled.node);
      for (ir::Ref& input : node.inputs) renumber(input);
      for (ir::Ref& output : node.outputs) renumber(output);
    }
    const ir::MemoryPlan plan = ir::plan_memory(nodes, sizes, {});
    for (const auto& [value, number] : numbers) {
      addresses_.try_emplace(
          value, Address{.base = working_memory(), .offset = plan.offsets[number], .per_thread = plan.bytes});
    }
    working_bytes_ = plan.bytes * tiling_.threads;
  }

  /// Sends each output that must be merged to a table in the working memory.
  void place_merge_tables() {
    for (const TiledNode& tiled : body_) {
      for (size_t i = 0; i < tiled.node.outputs.size(); ++i) {
        if (tiled.concatenates(i)) continue;
        const ir::Ref& output = tiled.node.outputs[i];
        Address& address = addresses_[output.value];
        const bool is_variance = tiled.merge == Merge::moments && i > 0;
        if (!is_variance) loop_->merges.push_back({tiled.merge, address.base - inputs_.size(), {}});

        const int64_t row_bytes = round_up(bytes_of(output), cache_line_bytes);
        address = {.base = working_memory(), .offset = working_bytes_};
        if (tiled.merge == Merge::accumulation) {
          address.per_thread = row_bytes;
          working_bytes_ += row_bytes * tiling_.threads;
        } else {
          address.per_tile = row_bytes;
          working_bytes_ += row_bytes * tiling_.tiles;
        }
        loop_->merges.back().tables.push_back(address);
      }
    }
  }

  void add_step(const TiledNode& tiled) {
    const ir::Node& node = loop_->nodes.emplace_back(tiled.node);
    TileStep step{node.kernel.get(), dynamic_cast<const AccumulatingKernel*>(node.kernel.get())};
    for (size_t i = 0; i < node.inputs.size(); ++i) step.inputs.push_back(operand(node.inputs[i], tiled.is_split[i]));
    for (size_t i = 0; i < node.outputs.size(); ++i)
      step.outputs.push_back(operand(node.outputs[i], tiled.concatenates(i)));
    for (const std::vector<TileOperand>* operands : {&step.inputs, &step.outputs}) {
      for (const TileOperand& used : *operands) {
        const bool is_new = std::ranges::count(loop_->streams, used.address.base, &Address::base) == 0;
        if (used.address.per_sample > 0 && is_new) loop_->streams.push_back(used.address);
      }
    }
    step.streams_touched = loop_->streams.size();
    loop_->steps.push_back(std::move(step));
  }

  TileOperand operand(const ir::Ref& ref, bool is_split) const {
    TileOperand result{addresses_.at(ref.value), program_.spec_of(ref).dtype, ref.shape, ref.shape};
    if (is_split) {
      const int64_t rows_per_sample = ref.shape[0] / tiling_.samples;
      result.in_small_tile[0] = rows_per_sample * tiling_.small_tile();
      result.in_large_tile[0] = rows_per_sample * (tiling_.small_tile() + 1);
    } else {
      result.address.per_sample = 0;
    }
    return result;
  }

  ir::Program& program_;
  const std::vector<TiledNode>& body_;
  Tiling tiling_;
  std::shared_ptr<SampleLoop> loop_;
  ir::Refs inputs_;
  ir::Refs outputs_;
  std::unordered_map<size_t, Address> addresses_;  ///< By value.
  int64_t working_bytes_ = 0;
};

}  // namespace

ir::Node make_sample_loop(ir::Program& program, const std::vector<TiledNode>& body, int64_t samples,
                          const std::vector<bool>& escapes) {
  return LoopBuilder(program, body, samples).build(escapes);
}

}  // namespace tarn::cpu
