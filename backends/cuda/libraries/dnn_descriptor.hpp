// cuDNN's graph API has one kind of object: a descriptor, which is given attributes, is finalized, and can then be
// read.
#pragma once

#include <cudnn.h>

#include <cstdint>
#include <memory>
#include <vector>

namespace tarn::cuda {

/// Any status but success is an Error that names `call`, and says what to do if the installation is at fault.
void check_dnn(cudnnStatus_t status, const char* call);

/// Copies share one descriptor, which keeps alive the others that are its attributes.
class Descriptor {
 public:
  using Name = cudnnBackendAttributeName_t;
  using Type = cudnnBackendAttributeType_t;

  explicit Descriptor(cudnnBackendDescriptorType_t type);

  template <class T>
  Descriptor& set(Name name, Type type, const std::vector<T>& values) {
    return set_array(name, type, std::ssize(values), values.data());
  }
  template <class T>
  Descriptor& set(Name name, Type type, T value) {
    return set_array(name, type, 1, &value);
  }
  Descriptor& set(Name name, const std::vector<Descriptor>& parts);

  /// False if cuDNN cannot do what is described. A broken installation is an Error.
  bool try_finalize();
  Descriptor& finalize();

  /// At most `most` values.
  template <class T>
  std::vector<T> get(Name name, Type type, int64_t most = 1) const {
    std::vector<T> values(most);
    values.resize(get_array(name, type, most, values.data()));
    return values;
  }
  std::vector<Descriptor> get_parts(Name name, cudnnBackendDescriptorType_t type, int64_t most = 1) const;

  cudnnBackendDescriptor_t handle() const;

 private:
  struct State;

  Descriptor& set_array(Name name, Type type, int64_t count, const void* values);
  int64_t get_array(Name name, Type type, int64_t most, void* values) const;

  std::shared_ptr<State> state_;
};

}  // namespace tarn::cuda
