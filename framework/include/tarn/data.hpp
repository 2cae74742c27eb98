#pragma once

#include <tarn/tensor.hpp>

namespace tarn {

/// A NumPy array of bools, integers or floats, in either byte order and either memory order. A type that Tensor lacks
/// becomes the next wider one. Pickled objects are refused.
Tensor load_npy(const std::string& path);
/// Writes a tensor as a NumPy array of the same shape and type.
void save_npy(const std::string& path, const Tensor& tensor);

/// Values from 0 to 255, as (H, W), (H, W, C), or (N, H, W, C) for a sheet of N images. C is 1 to 4.
void save_png(const std::string& path, const Tensor& images);

/// One file in the format of MNIST, gzipped or not.
Tensor load_idx(const std::string& path);

/// The images and labels of a folder of IDX files. The test tensors are absent if the folder has no test files.
struct IdxData {
  Tensor x_train;
  Tensor y_train;
  Tensor x_test;
  Tensor y_test;
};

/// A folder with files named as MNIST's are: "train", "t10k" or "test", and "images" or "labels".
IdxData load_idx_folder(const std::string& path);

}  // namespace tarn
