#include "backends/core/staging.hpp"

#include <memory>
#include <vector>

namespace tarn {
namespace {

/// The arrays as plain bytes, and their places in one block.
class Packing {
 public:
  template <class View>
  explicit Packing(std::span<const View> arrays) {
    for (const View& array : arrays) {
      const int64_t size = array.size() * size_of(array.dtype);
      if (size > 0) parts_.push_back({const_cast<void*>(array.data), bytes_, {size}});
      bytes_ += size;
    }
  }

  int64_t bytes() const { return bytes_; }

  enum class Direction { into_block, out_of_block };
  void copy(Backend& backend, void* block, Direction direction) const {
    std::vector<Backend::Transfer> transfers;
    for (const Part& part : parts_) {
      void* from = part.data;
      void* to = static_cast<char*>(block) + part.offset;
      if (direction == Direction::out_of_block) std::swap(from, to);
      transfers.push_back({{from, DType::uint8, &part.bytes}, {to, DType::uint8, &part.bytes}});
    }
    backend.transfer(transfers);
  }

  /// Memory of the block's size on the device.
  std::shared_ptr<void> allocate_block(Backend& backend) const {
    return {backend.allocate(bytes_), [&backend, bytes = bytes_](void* data) { backend.release(data, bytes); }};
  }

 private:
  struct Part {
    void* data;
    int64_t offset;
    Shape bytes;
  };
  std::vector<Part> parts_;
  int64_t bytes_ = 0;
};

}  // namespace

void download_together(Backend& backend, std::span<const In> arrays, void* host) {
  const Packing packing(arrays);
  if (backend.uses_host_memory()) {
    packing.copy(backend, host, Packing::Direction::into_block);
    return;
  }
  const std::shared_ptr<void> block = packing.allocate_block(backend);
  packing.copy(backend, block.get(), Packing::Direction::into_block);
  backend.download(block.get(), host, packing.bytes());
}

void upload_together(Backend& backend, const void* host, std::span<const Out> arrays) {
  const Packing packing(arrays);
  if (backend.uses_host_memory()) {
    packing.copy(backend, const_cast<void*>(host), Packing::Direction::out_of_block);
    return;
  }
  const std::shared_ptr<void> block = packing.allocate_block(backend);
  backend.upload(host, block.get(), packing.bytes());
  packing.copy(backend, block.get(), Packing::Direction::out_of_block);
}

}  // namespace tarn
