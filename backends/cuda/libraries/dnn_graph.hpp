// A convolution in cuDNN's words: a graph of the convolution and perhaps a bias and ReLU, on channels-last arrays.
#pragma once

#include <optional>

#include "backends/cuda/libraries/conv_task.hpp"
#include "backends/cuda/libraries/dnn_descriptor.hpp"

namespace tarn::cuda {

enum class KernelLayout {
  packed,  ///< (filters, taps..., channels of a group), which is cuDNN's own for channels-last data.
  keras    ///< (taps..., channels of a group, filters).
};

/// The padding after an axis with which cuDNN arrives at its output size: the same as before it, if that does.
std::optional<int64_t> padding_after(const ConvAxis& axis);

/// Nothing if cuDNN cannot express the task.
std::optional<Descriptor> make_operation_graph(cudnnHandle_t handle, const ConvTask& task, KernelLayout layout);

/// Ties the graph's tensors to memory.
Descriptor make_variant_pack(const ConvArrays& arrays, void* workspace);

}  // namespace tarn::cuda
