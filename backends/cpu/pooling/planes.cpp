#include "backends/cpu/pooling/planes.hpp"

#include <deque>

#include "backends/cpu/kernels/panel.hpp"
#include "backends/cpu/runtime/allocator.hpp"
#include "backends/support/recycled.hpp"

namespace tarn::cpu {
namespace {

/// A group's inputs and outputs stay in the second-level cache up to here.
constexpr int64_t most_group_floats = 160 << 10;
/// Smaller planes go in larger groups, to spread the cost of the kernel's tables.
constexpr int64_t usual_group_floats = 12 << 10;
constexpr int64_t least_group = 16;

int64_t plane_floats(const PoolGeometry& g) { return g.input_cells() + g.output_cells(); }

bool suits_transposed_planes(const PoolGeometry& g) {
  // A window over a whole plane reads one run of memory, and is fastest as it is.
  return g.channels == 1 && g.batch >= least_group && g.output_cells() > 1 &&
         least_group * plane_floats(g) <= most_group_floats;
}

}  // namespace

void pool_in_best_layout(const PoolGeometry& geometry, std::span<const In> inputs, std::span<const Out> outputs,
                         FunctionRef<const PoolGeometry&, std::span<const In>, std::span<const Out>> pool) {
  if (!suits_transposed_planes(geometry)) {
    pool(geometry, inputs, outputs);
    return;
  }
  constexpr int64_t most_group = 128;
  const int64_t group =
      std::clamp(usual_group_floats / plane_floats(geometry) / least_group * least_group, least_group, most_group);
  parallel_for(ceil_divide(geometry.batch, least_group), least_group * plane_floats(geometry), [&](Share share) {
    const SerialScope serial;
    const auto cells_of = [&](const auto& view) { return view.size() / geometry.batch; };
    std::deque<Scratch<float>, ScratchAllocator<Scratch<float>>> rooms;
    const auto in_rooms = [&]<class View>(std::span<const View> views) {
      ScratchVector<View> moved(views.begin(), views.end());
      for (View& view : moved) {
        if (view) view.data = rooms.emplace_back(group * cells_of(view)).data();
      }
      return moved;
    };
    const ScratchVector<In> in = in_rooms(inputs);
    const ScratchVector<Out> out = in_rooms(outputs);
    Recycled<PoolGeometry> transposed;
    *transposed = geometry;
    transposed->batch = 1;
    const int64_t end = std::min(geometry.batch, share.end * least_group);
    for (int64_t first = share.begin * least_group; first < end; first += group) {
      const int64_t planes = std::min(group, end - first);
      transposed->channels = planes;
      for (size_t i = 0; i < in.size(); ++i) {
        const int64_t cells = cells_of(inputs[i]);
        copy_matrix({inputs[i].as<float>() + first * cells, 1, cells}, cells, planes, rooms[i].data(), planes);
      }
      pool(*transposed, in, out);
      for (size_t i = 0; i < out.size(); ++i) {
        if (!outputs[i]) continue;
        const int64_t cells = cells_of(outputs[i]);
        copy_matrix({out[i].as<float>(), 1, planes}, planes, cells, outputs[i].as<float>() + first * cells, cells);
      }
    }
  });
}

}  // namespace tarn::cpu
