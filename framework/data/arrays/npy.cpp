#include <tarn/data.hpp>
#include <tarn/ops/shape.hpp>

#include <bit>
#include <charconv>

#include "backends/support/fail.hpp"
#include "framework/data/arrays/raw_array.hpp"

namespace tarn {
namespace {

constexpr std::string_view npy_magic = "\x93NUMPY";
/// Version 1 has the magic, two bytes of version and two of length before its header, and aligns the values.
constexpr size_t npy_prefix_bytes = 10;
constexpr size_t npy_alignment = 64;
constexpr int64_t longest_npy_header = 1 << 20;

/// NumPy's letter for the type.
char npy_kind(DType dtype) {
  if (is_floating(dtype)) return 'f';
  if (dtype == DType::boolean) return 'b';
  return dtype == DType::uint8 ? 'u' : 'i';
}

/// The text from the start of a key's value in the header, which is a Python dict:
///   {'descr': '<f4', 'fortran_order': False, 'shape': (60000, 28, 28), }
std::string_view value_of(std::string_view header, std::string_view key) {
  const size_t start = header.find_first_not_of(" :", header.find(':', header.find(key)));
  if (start == std::string_view::npos) fail("the header has no '{}'", key);
  return header.substr(start);
}

int64_t take_number(std::string_view& text) {
  int64_t number = -1;
  const char* end = std::from_chars(text.data(), text.data() + text.size(), number).ptr;
  if (number < 0) fail("the header is damaged: expected a size at \"{}\"", text.substr(0, 24));
  text.remove_prefix(end - text.data());
  return number;
}

StoredType type_in(std::string_view header) {
  std::string_view text = value_of(header, "descr");
  if (text.starts_with('[')) fail("the file holds records with named fields; save a plain array");
  if (text.size() < 4) fail("the header is damaged: the element type is missing");
  if (text[2] == 'O') fail("the file holds pickled Python objects, which tarn does not read; save a numeric array");
  const bool is_big_endian = text[1] == '>' || (text[1] == '=' && std::endian::native == std::endian::big);
  const char kind = text[2];
  text.remove_prefix(3);
  return {kind, take_number(text), is_big_endian};
}

std::vector<int64_t> sizes_in(std::string_view header) {
  std::vector<int64_t> sizes;
  std::string_view text = value_of(header, "shape");
  while (true) {
    text.remove_prefix(std::min(text.find_first_not_of("(, L"), text.size()));  // Python 2 wrote 28L.
    if (text.starts_with(')')) return sizes;
    sizes.push_back(take_number(text));
  }
}

}  // namespace

Rows read_npy(InputFile& file, const DataOptions& options) {
  char start[8] = {};
  if (file.read_some(start, 8) < 8 || std::string_view(start, 6) != npy_magic) {
    fail("the file is not a .npy file{}", start[0] == 'P' && start[1] == 'K' ? ", but a zip archive such as .npz" : "");
  }
  if (start[6] < 1 || start[6] > 3) fail("the .npy version is {}; expected 1 to 3", int{start[6]});
  uint8_t digits[4] = {};
  file.read(digits, start[6] == 1 ? 2 : 4, "the header's length");
  const int64_t length = int64_t{digits[3]} << 24 | digits[2] << 16 | digits[1] << 8 | digits[0];
  if (length > longest_npy_header) fail("the header is damaged: it claims {} bytes", length);
  std::string header(length, ' ');
  file.read(header.data(), length, "the header");

  const StoredType type = type_in(header);
  const std::vector<int64_t> sizes = sizes_in(header);
  if (!value_of(header, "fortran_order").starts_with("True")) return read_array(file, sizes, type, options);
  // A row of such an array is spread over the whole file, so it is read into memory.
  return ops::transpose(
      read_array(file, std::vector<int64_t>(sizes.rbegin(), sizes.rend()), type, all_in_memory()).in_memory());
}

Dataset open_npy_dataset(const std::vector<std::string>& x, const std::vector<std::string>& y,
                         const DataOptions& options) {
  Columns columns{{}, {}, {}, {options.class_names}};
  for (const auto& [paths, group] : {std::pair(&x, &columns.x), {&y, &columns.y}}) {
    for (const std::string& path : *paths) {
      group->push_back(in_context(path, [&] {
        InputFile file(path);
        return read_npy(file, options);
      }));
    }
  }
  return in_context(comma_separated(x) + (y.empty() ? "" : " and " + comma_separated(y)),
                    [&] { return dataset_of(std::move(columns)); });
}

Tensor load_npy(const std::string& path) {
  return in_context(path, [&] {
    InputFile file(path);
    return read_npy(file, all_in_memory()).in_memory().to(Device());
  });
}

void save_npy(const std::string& path, const Tensor& tensor) {
  const DType dtype = tensor.dtype();
  const char kind = npy_kind(dtype);
  constexpr char native_order = std::endian::native == std::endian::big ? '>' : '<';
  const char order = size_of(dtype) == 1 ? '|' : native_order;
  std::string header = fmt::format("{{'descr': '{}{}{}', 'fortran_order': False, 'shape': {}, }}", order, kind,
                                   size_of(dtype), tensor.shape());
  header.append(npy_alignment - 1 - (npy_prefix_bytes + header.size()) % npy_alignment, ' ');
  header += '\n';
  const char version_and_length[] = {1, 0, static_cast<char>(header.size() & 255),
                                     static_cast<char>(header.size() >> 8)};
  std::string values(tensor.size() * size_of(dtype), '\0');
  tensor.read(dtype, values.data());
  write_file(path, [&](const ByteSink& write) {
    write(npy_magic);
    write({version_and_length, 4});
    write(header);
    write(values);
  });
}

}  // namespace tarn
