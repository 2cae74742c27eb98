#include <cmath>

#include "backends/core/block_layout.hpp"
#include "framework/formats/c/writers.hpp"

namespace tarn::c99 {
namespace {

/// Copies a block from its place in one array to its place in another, in as few loops as it takes.
void copy_block(Function& f, const Shape& block, const std::string& source, const Layout& from,
                const std::string& target, const Layout& to) {
  struct Axis {
    int64_t size;
    int64_t from_step;
    int64_t to_step;
  };
  std::vector<Axis> axes;
  for (int i = 0; i < block.rank(); ++i) {
    const Axis axis{block[i], from.strides[i], to.strides[i]};
    if (axis.size == 1) continue;
    const bool continues = !axes.empty() && axes.back().from_step == axis.size * axis.from_step &&
                           axes.back().to_step == axis.size * axis.to_step;
    if (continues) {
      axes.back() = {axes.back().size * axis.size, axis.from_step, axis.to_step};
    } else {
      axes.push_back(axis);
    }
  }
  const Function::Scope scope(f);
  std::vector<Term> reads;
  std::vector<Term> writes;
  for (const Axis& axis : axes) {
    const std::string i = f.loop(fmt::format("i{}", reads.size()), axis.size);
    reads.push_back({i, axis.from_step});
    writes.push_back({i, axis.to_step});
  }
  f.line("{}[{}] = {}[{}];", target, sum_of(writes, to.offset), source, sum_of(reads, from.offset));
}

Layout whole_layout(const Shape& shape, int64_t offset = 0) { return {offset, shape.strides()}; }

void fill_array(Function& f, const char* array, int64_t size, float value) {
  f.line("for (long i = 0; i < {}; ++i) {}[i] = {};", size, array, literal(value));
}

/// The loops of Gather and ScatterAdd over `listed`, which is (outer, entries, inner).
struct IndexedLoops {
  std::string in_listed;
  std::string in_table;
  std::string is_in_range;

  IndexedLoops(Function& f, const Shape& listed, const Shape& table) {
    const Shape& indices = f.input_shape(ir::Gather::indices);
    if (table[1] > largest_exact_integer) fail("a float cannot index {} entries", table[1]);
    const std::string outer = f.loop("outer", listed[0]);
    const std::string entry = f.loop("entry", listed[1]);
    std::string inner = indices[2] > 1 ? f.loop("inner", listed[2]) : "";
    f.line("const float index = indices[{}];",
           sum_of({{outer, indices[0] > 1 ? indices[1] * indices[2] : 0}, {entry, indices[2]}, {inner}}));
    if (indices[2] == 1) inner = f.loop("inner", listed[2]);
    in_listed = sum_of({{outer, listed[1] * listed[2]}, {entry, listed[2]}, {inner}});
    in_table = sum_of({{outer, table[1] * table[2]}, {"(long)index", table[2]}, {inner}});
    is_in_range = fmt::format("index >= 0.0f && index < {}", literal(static_cast<float>(table[1])));
  }
};

}  // namespace

void write_copy(Function& f) {
  f.kind = "copy";
  const Layout layout = whole_layout(f.output_shape());
  const std::string x = f.input(0, "x");
  copy_block(f, f.output_shape(), x, layout, f.output(0, "y"), layout);
}

void write_transpose(Function& f, const std::vector<int64_t>& axes) {
  f.kind = "transpose";
  const std::vector<int64_t> strides = f.input_shape(0).strides();
  Layout from;
  for (const int64_t axis : axes) from.strides.push_back(strides[axis]);
  const std::string x = f.input(0, "x");
  copy_block(f, f.output_shape(), x, from, f.output(0, "y"), whole_layout(f.output_shape()));
}

void write_slice(Function& f, const ir::Placement& at) {
  f.kind = "slice";
  const std::string x = f.input(0, "x");
  copy_block(f, at.block, x, *BlockLayout(at), f.output(0, "y"), whole_layout(at.block));
}

void write_pad(Function& f, const ir::Pad& kind) {
  const ir::Placement& at = kind.placement;
  f.kind = "pad";
  if (at.block.size() > 0) f.input(0, "x");
  f.output(0, "y");
  fill_array(f, "y", at.whole.size(), static_cast<float>(kind.background));
  if (at.block.size() > 0) copy_block(f, at.block, "x", whole_layout(at.block), "y", *BlockLayout(at));
}

void write_concatenation(Function& f, int axis) {
  f.kind = "concatenate";
  const Shape& whole = f.output_shape();
  const int64_t step = whole.strides()[whole.resolve_axis(axis)];
  int64_t start = 0;
  for (size_t i = 0; i < f.node().inputs.size(); ++i) {
    const Shape& part = f.input_shape(i);
    if (part.size() > 0)
      copy_block(f, part, f.input(i, fmt::format("x{}", i)), whole_layout(part), "y",
                 whole_layout(whole, start * step));
    start += part[axis];
  }
  f.output(0, "y");
}

void write_unstack(Function& f, int axis) {
  f.kind = "unstack";
  const Shape& whole = f.input_shape(0);
  const Shape part = whole.with(axis, 1);
  const int64_t step = whole.strides()[whole.resolve_axis(axis)];
  f.input(0, "x");
  for (int64_t i = 0; i < whole[axis]; ++i)
    copy_block(f, part, "x", whole_layout(whole, i * step), f.output(i, fmt::format("y{}", i)), whole_layout(part));
}

void write_gather(Function& f) {
  f.kind = "gather";
  f.description = "an index out of range gives NaN";
  f.input(ir::Gather::x, "x");
  f.input(ir::Gather::indices, "indices");
  f.output(0, "y");
  const IndexedLoops loops(f, f.output_shape(), f.input_shape(ir::Gather::x));
  f.line("y[{}] = {} ? x[{}] : NAN;", loops.in_listed, loops.is_in_range, loops.in_table);
}

void write_scatter_add(Function& f) {
  f.kind = "scatter_add";
  f.description = "an index out of range makes all results NaN";
  f.input(ir::ScatterAdd::x, "x");
  f.input(ir::ScatterAdd::indices, "indices");
  f.output(0, "y");
  fill_array(f, "y", f.output_shape().size(), 0);
  f.line("int has_bad_index = 0;");
  {
    const Function::Scope scope(f);
    const IndexedLoops loops(f, f.input_shape(ir::ScatterAdd::x), f.output_shape());
    f.line("if ({}) y[{}] += x[{}];", loops.is_in_range, loops.in_table, loops.in_listed);
    f.line("else has_bad_index = 1;");
  }
  f.open("if (has_bad_index)");
  fill_array(f, "y", f.output_shape().size(), NAN);
}

void write_resample(Function& f) {
  using enum ir::Resample::Operand;
  f.kind = "resample";
  const Shape& from = f.input_shape(x);
  const Shape& to = f.output_shape();
  const int64_t taps = f.input_shape(sources)[1];
  f.input(x, "x");
  f.input(sources, "sources");
  f.input(weights, "weights");
  f.output(0, "y");
  fill_array(f, "y", to.size(), 0);
  const std::string outer = f.loop("outer", to[0]);
  const std::string place = f.loop("place", to[1]);
  const std::string tap = sum_of({{place, taps}, {f.loop("tap", taps)}});
  const std::string inner = f.loop("inner", to[2]);
  f.line("y[{}] += weights[{}] * x[{}];", sum_of({{outer, to[1] * to[2]}, {place, to[2]}, {inner}}), tap,
         sum_of({{outer, from[1] * from[2]}, {fmt::format("(long)sources[{}]", tap), from[2]}, {inner}}));
}

}  // namespace tarn::c99
