// A manifest lists groups of named tensors, each group stored end to end in one or more shards.

#include <tarn/ops.hpp>

#include <bit>
#include <filesystem>

#include "backends/support/arithmetic.hpp"
#include "backends/support/files/files.hpp"
#include "framework/data/arrays/raw_array.hpp"
#include "framework/formats/keras/weight_names.hpp"
#include "framework/formats/keras/weights.hpp"
#include "framework/models/model_impl.hpp"

namespace tarn {
namespace {

namespace fs = std::filesystem;

struct StoredWeight {
  Shape shape;
  std::string type;
  Config quantization;
  size_t group;
  int64_t offset;
};

int64_t width_of(const std::string& type) {
  if (type == "float32" || type == "int32") return 4;
  if (type == "float16" || type == "uint16") return 2;
  if (type == "uint8") return 1;
  fail("weights of type {} are not supported", type);
}

Tensor decoded(const StoredWeight& weight, std::string_view bytes) {
  const int64_t width = width_of(weight.type);
  if (weight.offset + weight.shape.size() * width > std::ssize(bytes)) {
    fail("the shards are cut off: they hold only {} bytes", bytes.size());
  }
  std::vector<float> values(weight.shape.size());
  const bool is_float = weight.type.starts_with("float");
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    uint32_t bits = 0;
    for (int64_t byte = 0; byte < width; ++byte) {
      bits |= uint32_t{static_cast<uint8_t>(bytes[weight.offset + i * width + byte])} << 8 * byte;
    }
    if (is_float) {
      values[i] = width == 2 ? from_half(bits) : std::bit_cast<float>(bits);
    } else {
      values[i] = static_cast<float>(static_cast<int32_t>(bits));
    }
  }
  Tensor tensor(weight.shape, values, Device::host());
  if (!weight.quantization.contains("scale")) return tensor;
  return tensor * weight.quantization["scale"].as_number() + weight.quantization["min"].as_number();
}

}  // namespace

bool read_tfjs_weights(const Model& model, const Config& manifest, const std::string& folder, LoadedValues& values) {
  std::vector<StoredWeight> stored;
  std::vector<std::string> names;
  std::vector<std::string> groups;
  for (const Config& group : manifest.items()) {
    int64_t size = 0;
    for (const Config& entry : group["weights"].items()) {
      const Config& quantization = entry["quantization"];
      StoredWeight weight{
          {}, (quantization.is_null() ? entry : quantization)["dtype"].as_string(), quantization, groups.size(), size};
      from_config(entry["shape"], weight.shape);
      if (!weight.shape.is_known()) fail("weight '{}' has free sizes", entry["name"].as_string());
      size = checked_add(size, checked_multiply(weight.shape.size(), width_of(weight.type)));
      if (entry["group"] == "optimizer") continue;
      stored.push_back(weight);
      names.push_back(entry["name"].as_string());
    }
    std::string& bytes = groups.emplace_back();
    for (const Config& name : group["paths"].items()) {
      const fs::path shard = fs::path(folder) / fs::path(name.as_string()).filename();  // Never outside the folder.
      if (!fs::is_regular_file(shard)) return false;
      bytes += in_context(shard.string(), [&] { return read_start(shard.string(), size - std::ssize(bytes)); });
    }
  }
  known_inputs(model);
  std::vector<bool> is_used(stored.size());
  for (const PairedWeight& weight : pair_by_name(model, names)) {
    if (!weight.stored) {
      fail("{}: the manifest has no weight '{}', or none that can be told from another layer's", place_of(weight.owner),
           weight.variable.name());
    }
    const StoredWeight& found = stored[*weight.stored];
    is_used[*weight.stored] = true;
    values.add(place_of(weight.owner), weight.variable, found.shape,
               [&] { return decoded(found, groups[found.group]); });
  }
  for (size_t i = 0; i < stored.size(); ++i) {
    if (!is_used[i]) fail("the stored weight '{}' belongs to no layer of the model", names[i]);
  }
  return true;
}

}  // namespace tarn
