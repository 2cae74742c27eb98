#include "framework/training/checkpoints/state_file.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

#include "autograd/ops/common.hpp"
#include "backends/support/files/checksum.hpp"
#include "backends/support/files/files.hpp"
#include "layers/config/names.hpp"

namespace tarn {
namespace {

static_assert(std::endian::native == std::endian::little, "tensors are stored as they lie in memory");

constexpr std::string_view magic = "TARNCKPT";
constexpr size_t length_bytes = 8;
constexpr size_t checksum_bytes = 4;
constexpr size_t header_start = magic.size() + length_bytes;
/// It rises whenever an older tarn would misread a newer checkpoint.
constexpr int64_t checkpoint_version = 1;

std::string checksum(std::string_view bytes) { return little_endian(crc32_of(bytes), checksum_bytes); }

/// Of two lists, the first items that differ. Any other values stay as they are.
std::pair<Config, Config> first_different_items(const Config& saved, const Config& own) {
  if (!saved.is_list() || !own.is_list()) return {saved, own};
  const auto [in_saved, in_own] = std::ranges::mismatch(saved.items(), own.items());
  return {in_saved == saved.items().end() ? "nothing more" : *in_saved,
          in_own == own.items().end() ? "nothing more" : *in_own};
}

}  // namespace

Config StateWriter::add(const Tensors& tensors) {
  Config::Items specs;
  for (const Tensor& tensor : tensors) {
    specs.push_back(Config::object({{"dtype", to_config(tensor.dtype())}, {"shape", to_config(tensor.shape())}}));
    const size_t start = elements_.size();
    elements_.resize(start + tensor.size() * size_of(tensor.dtype()));
    tensor.read(tensor.dtype(), &elements_[start]);
  }
  return Config::list(specs);
}

std::string StateWriter::finish(const Config& header) const {
  Config whole = Config::object({{"version", checkpoint_version}});
  for (const auto& [key, value] : header.members()) whole.set(key, value);
  whole.set("random_state", Config::list({random_state().seed, random_state().draws}));
  const std::string text = whole.dump();
  const std::string bytes = std::string(magic) + little_endian(text.size(), length_bytes) + text + elements_;
  return bytes + checksum(bytes);
}

StateReader::StateReader(std::string_view bytes) {
  check_state_is_whole(bytes);
  uint64_t header_length = 0;
  std::memcpy(&header_length, &bytes[magic.size()], length_bytes);
  const std::string_view body = bytes.substr(header_start, bytes.size() - header_start - checksum_bytes);
  header_ = Config::parse(body.substr(0, header_length));
  elements_ = body.substr(std::min<uint64_t>(header_length, body.size()));
  const int64_t version = header_["version"].as_integer();
  if (version > checkpoint_version) {
    fail("the checkpoint is in format {}, and this tarn reads up to {}; use a newer one", version, checkpoint_version);
  }
  const Config::Items& random = header_["random_state"].items();
  if (random.size() != 2) fail("the checkpoint is damaged: its random state is {}", shown(header_["random_state"]));
  random_seed_ = random[0].as_integer();
  random_draws_ = random[1].as_integer();
}

Tensors StateReader::take(const Config& specs) {
  Tensors tensors;
  for (const Config& entry : specs.items()) {
    TensorSpec spec;
    from_config(entry["dtype"], spec.dtype);
    from_config(entry["shape"], spec.shape);
    const int64_t size = checked_multiply(spec.shape.size(), size_of(spec.dtype));
    if (size < 0 || size > std::ssize(elements_)) {
      fail("the checkpoint is damaged: a tensor of shape {} does not fit the file", spec.shape);
    }
    const auto copy = [&](void* data) { std::memcpy(data, elements_.data(), size); };
    tensors.push_back(Tensor::generate(spec, copy, Device::host()));
    elements_.remove_prefix(size);
  }
  return tensors;
}

void StateReader::restore_random_state() const { set_random_state({random_seed_, random_draws_}); }

void check_state_is_whole(std::string_view bytes) {
  if (!bytes.starts_with(magic) || bytes.size() < header_start + checksum_bytes) {
    fail("the file is not a tarn checkpoint");
  }
  if (!bytes.ends_with(checksum(bytes.substr(0, bytes.size() - checksum_bytes)))) {
    fail("the checkpoint is cut off or damaged: its checksum is wrong");
  }
}

void check_identity(const Config& saved, const Config& own) {
  for (const auto& [key, value] : own.members()) {
    if (saved[key] == value) continue;
    const auto [theirs, ours] = first_different_items(saved[key], value);
    // The first key that differs says more than the start of two long configs.
    if (ours.is_object() && theirs.is_object()) {
      for (const auto& [name, option] : ours.members()) {
        if (theirs[name] == option) continue;
        fail("the checkpoint belongs to another model or run: its {} have {} {}, where this one has {}", key, name,
             shown(theirs[name]), shown(option));
      }
    }
    fail("the checkpoint belongs to another model or run: it has the {} {}, where this one has {}", key, shown(theirs),
         shown(ours));
  }
}

}  // namespace tarn
