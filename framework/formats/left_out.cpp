// What stands in for the sources of each library that the build leaves out.

#include <tarn/callbacks.hpp>

#include "backends/support/fail.hpp"
#include "framework/data/audio/sounds.hpp"
#include "framework/data/images/encode.hpp"
#include "framework/formats/keras/hdf5_file.hpp"
#include "framework/formats/onnx/import.hpp"
#include "framework/formats/zip_file.hpp"

namespace tarn {
namespace {

[[noreturn, maybe_unused]] void left_out(const char* files, const char* option) {
  fail("this tarn was built with TARN_WITH_{} off, and so without {}", option, files);
}

}  // namespace

#if !TARN_WITH_HDF5
[[noreturn]] static void without_hdf5() { left_out("Keras's weights; .safetensors needs no library", "HDF5"); }
Hdf5Reader Hdf5Reader::open(const std::string& /*path*/) { without_hdf5(); }
Hdf5Reader Hdf5Reader::from_bytes(std::string_view /*bytes*/) { without_hdf5(); }
std::vector<std::string> Hdf5Reader::datasets() const { without_hdf5(); }
bool Hdf5Reader::has_group(const std::string& /*path*/) const { without_hdf5(); }
Shape Hdf5Reader::shape(const std::string& /*dataset*/) const { without_hdf5(); }
Tensor Hdf5Reader::read(const std::string& /*dataset*/, DType /*dtype*/) const { without_hdf5(); }
std::optional<std::vector<std::string>> Hdf5Reader::strings(const std::string& /*group*/,
                                                            const std::string& /*name*/) const {
  without_hdf5();
}
std::string hdf5_bytes(const std::vector<std::string>& /*groups*/,
                       const std::vector<std::pair<std::string, Tensor>>& /*datasets*/) {
  without_hdf5();
}
#endif

#if !TARN_WITH_ZIP
[[noreturn]] static void without_zip() { left_out(".keras and .npz files", "ZIP"); }
ZipReader::ZipReader(const std::string& /*path*/) : archive_(nullptr, nullptr) { without_zip(); }
ZipReader ZipReader::from_bytes(std::string_view /*bytes*/) { without_zip(); }
bool ZipReader::has(const std::string& /*member*/) const { without_zip(); }
std::vector<std::string> ZipReader::names() const { without_zip(); }
std::unique_ptr<InputFile> ZipReader::open(const std::string& /*member*/, int64_t /*limit*/) const { without_zip(); }
std::string ZipReader::read(const std::string& /*member*/, int64_t /*limit*/) const { without_zip(); }
std::string zip_bytes(const std::vector<std::pair<std::string, std::string_view>>& /*members*/) { without_zip(); }
#endif

#if !TARN_WITH_PROTOZERO
Model import_onnx(const ModelSource& /*source*/, const LoadOptions& /*options*/) {
  left_out("ONNX files", "PROTOZERO");
}
void Model::export_onnx(const std::string& /*path*/) const { left_out("ONNX files", "PROTOZERO"); }
CallbackPtr TensorBoard(const LogOptions& /*options*/) { left_out("TensorBoard's logs", "PROTOZERO"); }
#endif

#if !TARN_WITH_PNG
StoredImage decode_png(std::string_view /*bytes*/, PaletteUse /*palette*/) { left_out("PNG images", "PNG"); }
std::string encode_png(const StoredImage& /*image*/, const std::vector<uint8_t>& /*palette*/) {
  left_out("PNG images", "PNG");
}
#endif

#if !TARN_WITH_JPEG
StoredImage decode_jpeg(std::string_view /*bytes*/) { left_out("JPEG images", "JPEG"); }
#endif

#if !TARN_WITH_TIFF
StoredImage decode_tiff(std::string_view /*bytes*/, PaletteUse /*palette*/) { left_out("TIFF images", "TIFF"); }
#endif

#if !TARN_WITH_WEBP
StoredImage decode_webp(std::string_view /*bytes*/) { left_out("WebP images", "WEBP"); }
#endif

#if !TARN_WITH_STB
StoredImage decode_bmp_or_gif(std::string_view /*bytes*/, PaletteUse /*palette*/) {
  left_out("BMP and GIF images", "STB");
}
#endif

#if !TARN_WITH_SNDFILE
MonoSound decode_sound(const std::string& /*path*/, const SoundOptions& /*options*/) { left_out("sounds", "SNDFILE"); }
std::vector<float> resampled(const MonoSound& /*sound*/, int64_t /*sample_rate*/) { left_out("sounds", "SNDFILE"); }
#endif

}  // namespace tarn
