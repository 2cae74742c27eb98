#pragma once

// The little of HDF5 that Keras's files need. One file is open at a time, because the library is not thread-safe.

#include <tarn/tensor.hpp>

#include <map>
#include <optional>

namespace tarn {

inline constexpr std::string_view hdf5_signature = "\x89HDF\r\n\x1a\n";

class Hdf5Session;

class Hdf5Reader {
 public:
  /// Links, and data stored in other files, are refused.
  static Hdf5Reader open(const std::string& path);
  static Hdf5Reader from_bytes(std::string_view bytes);

  /// The path of every dataset, without a leading slash, and with slashes for backslashes.
  std::vector<std::string> datasets() const;
  bool has_group(const std::string& path) const;
  Shape shape(const std::string& dataset) const;
  /// On the cpu.
  Tensor read(const std::string& dataset, DType dtype) const;

  /// An attribute of a group, "" being the root: one string or a list, even if it was split into name0, name1, ...
  std::optional<std::vector<std::string>> strings(const std::string& group, const std::string& name) const;

 private:
  explicit Hdf5Reader(std::shared_ptr<Hdf5Session> session);
  const std::string& stored_path(const std::string& dataset) const;

  std::shared_ptr<Hdf5Session> session_;
  std::map<std::string, std::string> datasets_;
  std::map<std::string, std::string> groups_;
};

/// The bytes of a file that holds these groups and datasets.
std::string hdf5_bytes(const std::vector<std::string>& groups,
                       const std::vector<std::pair<std::string, Tensor>>& datasets);

}  // namespace tarn
