// A file is the length of a JSON header in 8 bytes, that header, and the tensors' bytes without gaps.

#include "framework/formats/safetensors/safetensors.hpp"

#include <tarn/pretrained.hpp>

#include <cmath>
#include <cstring>

#include "backends/support/arithmetic.hpp"
#include "backends/support/files/files.hpp"
#include "framework/formats/stored_elements.hpp"
#include "layers/config/json_text.hpp"
#include "layers/config/names.hpp"

namespace tarn {
namespace {

constexpr const char* safetensors_metadata_key = "__metadata__";
constexpr int header_length_bytes = 8;

/// In the order of ElementType.
const std::vector<std::string> safetensors_types{"BOOL", "U8", "I8", "I16", "I32", "I64", "F16", "BF16", "F32", "F64"};

struct HeaderEntry {
  std::string name;
  ElementType type;
  Shape shape;
  int64_t first;
  int64_t end;
};

HeaderEntry header_entry(const std::string& name, const Config& described) {
  std::vector<int64_t> sizes;
  std::vector<int64_t> offsets;
  from_config(described["shape"], sizes);
  from_config(described["data_offsets"], offsets);
  if (offsets.size() != 2 || offsets[0] < 0 || offsets[1] < offsets[0])
    fail("data_offsets is {}", shown(described["data_offsets"]));
  const auto type = static_cast<ElementType>(choice_of("dtype", described["dtype"].as_string(), safetensors_types));
  return {name, type, sizes, offsets[0], offsets[1]};
}

std::string next_bytes(InputFile& file, int64_t count, std::string_view what) {
  file.expect_room(count, what);
  std::string bytes(count, '\0');
  file.read(bytes.data(), count, what);
  return bytes;
}

Safetensors read_contents(InputFile& file) {
  int64_t length = 0;
  file.read(&length, header_length_bytes, "the header's length");
  if (std::cmp_greater(length, most_config_bytes))
    fail("the header has {} bytes; the limit is {}", length, most_config_bytes);
  const Config header = in_context("the header", [&] { return Config::parse(next_bytes(file, length, "the header")); });

  Safetensors contents;
  std::vector<HeaderEntry> entries;
  for (const auto& member : header.members()) {
    in_context("'" + member.first + "'", [&] {
      if (member.first != safetensors_metadata_key) {
        entries.push_back(header_entry(member.first, member.second));
      } else if (!member.second.is_null()) {
        for (const auto& [key, value] : member.second.members()) contents.metadata[key] = value.as_string();
      }
    });
  }
  std::ranges::sort(entries, {}, [](const HeaderEntry& entry) { return std::pair(entry.first, entry.end); });
  int64_t position = 0;
  for (const HeaderEntry& entry : entries) {
    in_context("'" + entry.name + "'", [&] {
      if (entry.first != position)
        fail("the tensor starts at byte {}, but the one before it ends at {}", entry.first, position);
      contents.tensors[entry.name] =
          stored_tensor(entry.type, entry.shape, next_bytes(file, entry.end - entry.first, "the tensor"));
      position = entry.end;
    });
  }
  file.expect_end("the last tensor");
  return contents;
}

ElementType element_type_of(DType dtype) {
  switch (dtype) {
    case DType::boolean: return ElementType::boolean;
    case DType::uint8: return ElementType::uint8;
    case DType::int32: return ElementType::int32;
    case DType::int64: return ElementType::int64;
    case DType::float32: return ElementType::float32;
    case DType::float64: return ElementType::float64;
  }
  fail_for_enumerator(dtype);
}

bool has_16_bits(ElementType type) { return type == ElementType::float16 || type == ElementType::bfloat16; }

std::string element_bytes(const Tensor& tensor, ElementType type) {
  std::string bytes;
  if (!has_16_bits(type)) {
    bytes.resize(tensor.size() * size_of(tensor.dtype()));
    tensor.read(tensor.dtype(), bytes.data());
    return bytes;
  }
  const auto narrow = type == ElementType::float16 ? to_half : to_bfloat16;
  for (const float value : tensor.to_vector()) {
    if (std::isfinite(value) && narrow(std::abs(value)) == narrow(INFINITY)) fail("{} is too large for 16 bits", value);
    bytes += little_endian(narrow(value), sizeof(uint16_t));
  }
  return bytes;
}

}  // namespace

Safetensors read_safetensors(const ModelSource& source) {
  if (!starts_like_safetensors(source.start(header_length_bytes + 1))) fail("the file is not a safetensors file");
  std::string_view rest = source.bytes.value_or("");
  const auto take = [&rest](void* data, int64_t bytes) {
    const size_t count = rest.copy(static_cast<char*>(data), bytes);
    rest.remove_prefix(count);
    return static_cast<int64_t>(count);
  };
  InputFile file = source.bytes ? InputFile(take, std::ssize(rest)) : InputFile(source.path);
  return read_contents(file);
}

Safetensors load_safetensors(const std::string& path) {
  return in_context(path, [&] { return read_safetensors({path}); });
}

void save_safetensors(const std::string& path, const Safetensors& contents, const SafetensorsOptions& options) {
  std::optional<ElementType> narrow;
  if (!options.float_type.empty()) {
    const bool is_half = choice_of("float_type", options.float_type, {"float16", "bfloat16"}) == 0;
    narrow = is_half ? ElementType::float16 : ElementType::bfloat16;
  }
  Config::Members header;
  if (!contents.metadata.empty()) {
    header.emplace_back(safetensors_metadata_key, Config::object({contents.metadata.begin(), contents.metadata.end()}));
  }
  // With the widest elements first, each tensor is aligned for a reader that maps the file.
  std::vector<std::pair<std::string, Tensor>> entries(contents.tensors.begin(), contents.tensors.end());
  const auto is_narrowed = [&](const Tensor& tensor) { return narrow && is_floating(tensor.dtype()); };
  std::ranges::stable_sort(entries, std::greater(), [&](const auto& entry) -> int64_t {
    return is_narrowed(entry.second) ? sizeof(uint16_t) : size_of(entry.second.dtype());
  });
  std::string data;
  for (const auto& entry : entries) {
    const Tensor& tensor = entry.second;
    if (entry.first == safetensors_metadata_key) fail("{}: no tensor may be named {}", path, entry.first);
    const ElementType type = is_narrowed(tensor) ? *narrow : element_type_of(tensor.dtype());
    const size_t first = data.size();
    data += in_context(fmt::format("{}: '{}'", path, entry.first), [&] { return element_bytes(tensor, type); });
    header.emplace_back(entry.first, Config::object({{"dtype", safetensors_types[static_cast<size_t>(type)]},
                                                     {"shape", to_config(tensor.shape())},
                                                     {"data_offsets", Config::list({first, data.size()})}}));
  }
  std::string text = Config::object(header).dump();
  text.resize(round_up(std::ssize(text), header_length_bytes), ' ');
  write_file(path, [&](const ByteSink& write) {
    write(little_endian(text.size(), header_length_bytes) + text);
    write(data);
  });
}

}  // namespace tarn
