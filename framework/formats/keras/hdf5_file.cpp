#include "framework/formats/keras/hdf5_file.hpp"

#include <hdf5.h>

#include <algorithm>
#include <bit>
#include <mutex>

#include "backends/support/arithmetic.hpp"

namespace tarn {
namespace {

/// The library's own innermost complaint.
[[noreturn]] void hdf5_failed(std::string_view action) {
  std::string cause;
  const auto note = [](unsigned /*depth*/, const H5E_error2_t* error, void* text) {
    *static_cast<std::string*>(text) = error->desc != nullptr ? error->desc : "";
    return herr_t{0};
  };
  H5Ewalk2(H5E_DEFAULT, H5E_WALK_DOWNWARD, note, &cause);
  fail("cannot {}: {}", action, cause.empty() ? "the HDF5 data is damaged" : cause);
}

template <class Result>
Result checked(Result result, std::string_view action) {
  if (result < 0) hdf5_failed(action);
  return result;
}

class Handle {
 public:
  Handle(hid_t id, std::string_view action) : id_(checked(id, action)) {}
  Handle(const Handle&) = delete;
  Handle& operator=(const Handle&) = delete;
  ~Handle() { H5Idec_ref(id_); }
  operator hid_t() const { return id_; }

 private:
  hid_t id_;
};

hid_t native_type(DType dtype) {
  switch (dtype) {
    case DType::float32: return H5T_NATIVE_FLOAT;
    case DType::float64: return H5T_NATIVE_DOUBLE;
    case DType::int32: return H5T_NATIVE_INT32;
    case DType::int64: return H5T_NATIVE_INT64;
    case DType::boolean:
    case DType::uint8: return H5T_NATIVE_UINT8;
  }
  fail_for_enumerator(dtype);
}

std::vector<std::string> read_strings(hid_t attribute) {
  constexpr std::string_view action = "read an attribute";
  constexpr int64_t most_bytes = 1 << 27;  // Twice the largest config, which an attribute may hold.
  const Handle space(H5Aget_space(attribute), action);
  const Handle type(H5Aget_type(attribute), action);
  const int64_t count = checked(H5Sget_simple_extent_npoints(space), action);
  if (count == 0) return {};  // h5py stores an empty list as floats.
  const auto width = static_cast<int64_t>(H5Tget_size(type));
  if (H5Tget_class(type) != H5T_STRING || checked_multiply(count, width) > most_bytes) {
    fail("an attribute is not a list of names");
  }
  std::vector<std::string> strings;
  if (H5Tis_variable_str(type) > 0) {
    std::vector<char*> texts(count);
    checked(H5Aread(attribute, type, texts.data()), action);
    for (char* text : texts) {
      strings.emplace_back(text != nullptr ? text : "");
      H5free_memory(text);
    }
    return strings;
  }
  std::string bytes(count * width, '\0');
  checked(H5Aread(attribute, type, bytes.data()), action);
  for (int64_t i = 0; i < count; ++i) {
    strings.push_back(bytes.substr(i * width, std::min<size_t>(bytes.find('\0', i * width) - i * width, width)));
  }
  return strings;
}

/// Filters other than these would make the library load plug-ins.
void check_storage(hid_t dataset, const std::string& name) {
  const Handle properties(H5Dget_create_plist(dataset), "read a dataset's properties");
  if (H5Pget_layout(properties) == H5D_VIRTUAL || H5Pget_external_count(properties) > 0) {
    fail("dataset '{}' keeps its values in other files, which is refused", name);
  }
  for (int i = 0; i < H5Pget_nfilters(properties); ++i) {
    const H5Z_filter_t filter = H5Pget_filter2(properties, i, nullptr, nullptr, nullptr, 0, nullptr, nullptr);
    if (filter != H5Z_FILTER_DEFLATE && filter != H5Z_FILTER_SHUFFLE && filter != H5Z_FILTER_FLETCHER32) {
      fail("dataset '{}' is packed with filter {}; only gzip is supported", name, filter);
    }
  }
}

}  // namespace

/// Holds the lock and an open file, and keeps the library from printing meanwhile.
class Hdf5Session {
 public:
  template <class Open>
  explicit Hdf5Session(const Open& open) : file(open(), "open the HDF5 data") {}

 private:
  struct Quiet {
    static std::recursive_mutex& mutex() {
      static std::recursive_mutex instance;
      return instance;
    }
    std::lock_guard<std::recursive_mutex> lock{mutex()};
    H5E_auto2_t printer = nullptr;
    void* printer_data = nullptr;

    Quiet() {
      H5Eget_auto2(H5E_DEFAULT, &printer, &printer_data);
      H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr);
    }
    ~Quiet() { H5Eset_auto2(H5E_DEFAULT, printer, printer_data); }
  } quiet_;

 public:
  Handle file;
};

namespace {

/// An HDF5 file in memory: `bytes` to read, or a new one if there are none.
std::shared_ptr<Hdf5Session> memory_session(std::optional<std::string_view> bytes) {
  return std::make_shared<Hdf5Session>([&] {
    static int count = 0;
    const std::string name = fmt::format("/tarn/in/memory/{}", ++count);  // The library wants a name that is no file's.
    const Handle access(H5Pcreate(H5P_FILE_ACCESS), "set up HDF5");
    checked(H5Pset_fapl_core(access, size_t{1} << 20, false), "set up HDF5");
    if (!bytes) return checked(H5Fcreate(name.c_str(), H5F_ACC_TRUNC, H5P_DEFAULT, access), "make HDF5 data");
    checked(H5Pset_file_image(access, const_cast<char*>(bytes->data()), bytes->size()), "open the HDF5 data");
    return checked(H5Fopen(name.c_str(), H5F_ACC_RDONLY, access), "open the HDF5 data");
  });
}

}  // namespace

Hdf5Reader Hdf5Reader::open(const std::string& path) {
  return Hdf5Reader(std::make_shared<Hdf5Session>([&] { return H5Fopen(path.c_str(), H5F_ACC_RDONLY, H5P_DEFAULT); }));
}

Hdf5Reader Hdf5Reader::from_bytes(std::string_view bytes) { return Hdf5Reader(memory_session(bytes)); }

Hdf5Reader::Hdf5Reader(std::shared_ptr<Hdf5Session> session) : session_(std::move(session)), groups_{{"", "/"}} {
  using Links = std::vector<std::pair<std::string, bool>>;
  Links links;
  const auto note = [](hid_t /*group*/, const char* name, const H5L_info_t* link, void* found) {
    static_cast<Links*>(found)->emplace_back(name, link->type == H5L_TYPE_HARD);
    return herr_t{0};
  };
  checked(H5Lvisit(session_->file, H5_INDEX_NAME, H5_ITER_NATIVE, note, &links), "list the HDF5 data");
  for (const auto& [name, is_hard] : links) {
    if (!is_hard) fail("'{}' is a link, which could lead to another file and is refused", name);
    const Handle object(H5Oopen(session_->file, name.c_str(), H5P_DEFAULT), "open " + name);
    std::string path = name;
    std::replace(path.begin(), path.end(), '\\', '/');
    auto& paths = H5Iget_type(object) == H5I_DATASET ? datasets_ : groups_;
    paths[path] = name;
  }
}

std::vector<std::string> Hdf5Reader::datasets() const {
  std::vector<std::string> paths;
  for (const auto& entry : datasets_) paths.push_back(entry.first);
  return paths;
}

bool Hdf5Reader::has_group(const std::string& path) const { return groups_.contains(path); }

const std::string& Hdf5Reader::stored_path(const std::string& dataset) const {
  if (!datasets_.contains(dataset)) fail("the file has no dataset '{}'", dataset);
  return datasets_.at(dataset);
}

Shape Hdf5Reader::shape(const std::string& dataset) const {
  const std::string action = fmt::format("read dataset '{}'", dataset);
  const Handle data(H5Dopen2(session_->file, stored_path(dataset).c_str(), H5P_DEFAULT), action);
  check_storage(data, dataset);
  const Handle space(H5Dget_space(data), action);
  if (H5Sget_simple_extent_type(space) == H5S_NULL) return {0};
  std::vector<hsize_t> sizes(checked(H5Sget_simple_extent_ndims(space), action));
  H5Sget_simple_extent_dims(space, sizes.data(), nullptr);
  return std::vector<int64_t>(sizes.begin(), sizes.end());
}

Tensor Hdf5Reader::read(const std::string& dataset, DType dtype) const {
  const std::string action = fmt::format("read dataset '{}'", dataset);
  const Shape sizes = shape(dataset);
  const Handle data(H5Dopen2(session_->file, stored_path(dataset).c_str(), H5P_DEFAULT), action);
  const Handle type(H5Dget_type(data), action);
  // Keras stores bfloat16, the upper half of a float32, as opaque pairs of bytes.
  const bool is_bfloat16 = H5Tget_class(type) == H5T_OPAQUE && H5Tget_size(type) == 2 && H5Aexists(data, "dtype") > 0;
  const auto fill = [&](void* values) {
    checked(H5Dread(data, is_bfloat16 ? type : native_type(dtype), H5S_ALL, H5S_ALL, H5P_DEFAULT, values), action);
    if (!is_bfloat16) return;
    const std::vector<uint16_t> halves(static_cast<uint16_t*>(values), static_cast<uint16_t*>(values) + sizes.size());
    std::transform(halves.begin(), halves.end(), static_cast<float*>(values),
                   [](uint32_t half) { return std::bit_cast<float>(half << 16); });
  };
  return Tensor::generate({sizes, is_bfloat16 ? DType::float32 : dtype}, fill, Device::host()).to(dtype);
}

std::optional<std::vector<std::string>> Hdf5Reader::strings(const std::string& group, const std::string& name) const {
  if (!has_group(group)) return std::nullopt;
  const Handle object(H5Oopen(session_->file, groups_.at(group).c_str(), H5P_DEFAULT), "open " + group);
  const auto read = [&](const std::string& key) {
    return read_strings(Handle(H5Aopen(object, key.c_str(), H5P_DEFAULT), "open " + key));
  };
  if (H5Aexists(object, name.c_str()) > 0) return read(name);
  std::optional<std::vector<std::string>> joined;
  for (int part = 0; H5Aexists(object, (name + std::to_string(part)).c_str()) > 0; ++part) {
    if (!joined) joined.emplace();
    for (std::string& text : read(name + std::to_string(part))) joined->push_back(std::move(text));
  }
  return joined;
}

std::string hdf5_bytes(const std::vector<std::string>& groups,
                       const std::vector<std::pair<std::string, Tensor>>& datasets) {
  constexpr std::string_view action = "write HDF5 data";
  const std::shared_ptr<Hdf5Session> session = memory_session(std::nullopt);
  const Handle links(H5Pcreate(H5P_LINK_CREATE), action);
  checked(H5Pset_create_intermediate_group(links, 1), action);
  // Without the time of writing, equal weights give equal bytes.
  const Handle timeless(H5Pcreate(H5P_DATASET_CREATE), action);
  checked(H5Pset_obj_track_times(timeless, false), action);
  for (const std::string& group : groups) {
    const Handle made(H5Gcreate2(session->file, group.c_str(), links, H5P_DEFAULT, H5P_DEFAULT), action);
  }
  for (const auto& [path, tensor] : datasets) {
    const std::vector<hsize_t> sizes(tensor.shape().begin(), tensor.shape().end());
    const Handle space(H5Screate_simple(tensor.rank(), sizes.data(), nullptr), action);
    const hid_t type = native_type(tensor.dtype());
    const Handle data(H5Dcreate2(session->file, path.c_str(), type, space, links, timeless, H5P_DEFAULT), action);
    std::string values(tensor.size() * size_of(tensor.dtype()), '\0');
    tensor.read(tensor.dtype(), values.data());
    checked(H5Dwrite(data, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, values.data()), action);
  }
  checked(H5Fflush(session->file, H5F_SCOPE_GLOBAL), action);
  std::string bytes(checked(H5Fget_file_image(session->file, nullptr, 0), action), '\0');
  checked(H5Fget_file_image(session->file, bytes.data(), bytes.size()), action);
  return bytes;
}

}  // namespace tarn
