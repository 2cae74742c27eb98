#pragma once

#include <vector>

namespace tarn {

/// A T as this thread's last user left it, so that filling its vectors again allocates nothing. It serves the structs
/// of the backends' interface, whose allocator is fixed.
template <class T>
class Recycled {
 public:
  Recycled() : value_(take()) {}
  Recycled(const Recycled&) = delete;
  Recycled& operator=(const Recycled&) = delete;
  ~Recycled() { idle().push_back(std::move(value_)); }

  T& operator*() { return value_; }
  const T& operator*() const { return value_; }
  T* operator->() { return &value_; }
  const T* operator->() const { return &value_; }

 private:
  static std::vector<T>& idle() {
    thread_local std::vector<T> own;
    return own;
  }

  static T take() {
    if (idle().empty()) return T();
    T value = std::move(idle().back());
    idle().pop_back();
    return value;
  }

  T value_;
};

}  // namespace tarn
