// The results of hoisted nodes, such as packed weights. They are computed again only when a variable under them has
// changed, and plans that compute the same thing keep one copy of it.
#pragma once

#include <map>
#include <mutex>

#include "autograd/capture/recording.hpp"

namespace tarn::capture {

struct HoistedNode;

/// The hoisted nodes of all the plans that share it. A node lives as long as a plan that needs it.
class HoistedPool {
 private:
  friend class HoistedValues;

  std::shared_ptr<HoistedNode> intern(HoistedNode node);

  std::mutex mutex_;  ///< Guards this, and the results within the nodes.
  /// By the address of the variable or node that is their first operand.
  std::multimap<const void*, std::weak_ptr<HoistedNode>> nodes_;
};

/// One plan's part of a pool.
class HoistedValues {
 public:
  /// `wanted` lists the values of `recording.program.hoisted` that the rest of the step reads.
  HoistedValues(const Recording& recording, const std::vector<size_t>& wanted, std::shared_ptr<HoistedPool> pool);

  /// The wanted values, up to date, in their order.
  Tensors current() const;

  /// The bytes of each node that holds some of them, by the node's address.
  std::map<const void*, int64_t> sizes() const;

 private:
  struct Output {
    size_t node;  ///< The index in `nodes_`.
    size_t index;
  };

  void refresh() const;

  Device device_;
  std::shared_ptr<HoistedPool> pool_;
  std::vector<std::shared_ptr<HoistedNode>> nodes_;  ///< Each after those that feed it.
  std::vector<Output> wanted_;
};

}  // namespace tarn::capture
