#pragma once

// Work is split into parts by its size and the thread count alone, never by timing, so results repeat bit for bit.

#include <tarn/dtype.hpp>

namespace tarn {

/// A borrowed callable.
template <class... Args>
class FunctionRef {
 public:
  template <class Function>
  FunctionRef(const Function& function)
      : object_(&function),
        call_([](const void* object, Args... args) { (*static_cast<const Function*>(object))(args...); }) {}
  void operator()(Args... args) const { call_(object_, args...); }

 private:
  const void* object_;
  void (*call_)(const void*, Args...);
};

/// The items from `begin` up to `end`, which one part works on. Parts are numbered from 0.
struct Share {
  int64_t begin = 0;
  int64_t end = 0;
  int part = 0;
};

/// While it lives, this thread's parallel loops run serially.
class SerialScope {
 public:
  SerialScope();
  SerialScope(const SerialScope&) = delete;
  SerialScope& operator=(const SerialScope&) = delete;
  ~SerialScope();

 private:
  bool previous_;
};

/// The parts worth making of `count` items that each cost as much as touching `cost` floats. 1 inside a part.
int part_count(int64_t count, int64_t cost);
/// Calls `work` on `parts` threads, each with an even share of `count` items. An exception in a part is rethrown here.
void parallel_parts(int parts, int64_t count, FunctionRef<Share> work);

/// A parallel loop on as many threads as its cost repays:
///
///     parallel_for(rows, columns, [&](Share share) {
///       for (int64_t row = share.begin; row < share.end; ++row) scale(row);
///     });
inline void parallel_for(int64_t count, int64_t cost, FunctionRef<Share> work) {
  parallel_parts(part_count(count, cost), count, work);
}

}  // namespace tarn
