#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "backends/core/buffer.hpp"

namespace tarn::capture {

/// The working memory of plans. It holds one arena for each call that has run at the same time as others, each as
/// large as the largest plan has needed.
class ArenaPool {
 public:
  std::unique_ptr<Buffer> take(Device device, int64_t bytes);
  void give_back(std::unique_ptr<Buffer> arena);

 private:
  std::mutex mutex_;
  std::vector<std::unique_ptr<Buffer>> idle_;
};

}  // namespace tarn::capture
