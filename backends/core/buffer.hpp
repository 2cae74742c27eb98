#pragma once

#include <tarn/device.hpp>
#include <tarn/shape.hpp>

namespace tarn {

/// The host's physical memory, in bytes.
int64_t machine_memory();
/// The bytes that a tensor needs. More than the device's memory is an error.
int64_t checked_bytes(const TensorSpec& spec, Device device = Device::host());

/// Uninitialised memory on a device.
class Buffer {
 public:
  Buffer(Device device, const TensorSpec& spec);
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;
  ~Buffer();

  Device device() const { return device_; }
  void* data() const { return data_; }
  int64_t bytes() const { return bytes_; }

 private:
  Device device_;
  int64_t bytes_;
  void* data_;
};

}  // namespace tarn
