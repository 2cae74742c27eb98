#include "layers/keras_ops/item_key.hpp"

#include <tarn/fields.hpp>

#include "layers/config/names.hpp"

namespace tarn {
namespace {

void describe_slice(Fields& fields, Slice& range) {
  fields("start", range.start);
  fields("stop", range.stop);
  fields("step", range.step);
}

TensorIndex read_index(const Config& entry) {
  if (entry.is_null()) return new_axis;
  if (entry.is_integer()) return entry.as_integer();
  if (entry["class_name"] == "__ellipsis__") return ellipsis;
  if (entry["class_name"] != "__slice__") {
    fail("indexing by {} is not supported; expected integers and slices", shown(entry));
  }
  Slice range;
  Fields fields(entry["config"]);
  describe_slice(fields, range);
  fields.finish_strictly();
  return range;
}

struct IndexWriter {
  Config operator()(int64_t position) const { return position; }
  Config operator()(TensorIndex::NewAxis /*marker*/) const { return nullptr; }
  Config operator()(TensorIndex::Ellipsis /*marker*/) const {
    return Config::object({{"class_name", "__ellipsis__"}, {"config", Config::object()}});
  }
  Config operator()(Slice range) const {
    Fields fields;
    describe_slice(fields, range);
    return Config::object({{"class_name", "__slice__"}, {"config", fields.config()}});
  }
};

}  // namespace

std::vector<TensorIndex> read_item_key(const Config& key) {
  if (!key.is_list()) return {read_index(key)};
  std::vector<TensorIndex> indices;
  for (const Config& entry : key.items()) indices.push_back(read_index(entry));
  return indices;
}

Config write_item_key(const std::vector<TensorIndex>& indices) {
  Config::Items entries;
  for (const TensorIndex& index : indices) entries.push_back(std::visit(IndexWriter(), index.entry));
  return Config::list(std::move(entries));
}

}  // namespace tarn
