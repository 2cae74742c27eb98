#include <zlib.h>

#include <filesystem>

#include "backends/support/files/files.hpp"
#include "tests/support/support.hpp"

using namespace tarn;
using namespace tarn::testing;
using namespace std::string_literals;

namespace {

std::string npy(const std::string& type, const std::string& order, const std::string& shape,
                const std::string& values) {
  const std::string header = "{'descr': " + type + ", 'fortran_order': " + order + ", 'shape': " + shape + ", }\n";
  return "\x93NUMPY\1\0"s + static_cast<char>(header.size()) + '\0' + header + values;
}

std::string gzipped(const TemporaryFolder& folder, const std::string& bytes) {
  gzFile file = gzopen(folder.path("packing").c_str(), "wb");
  gzwrite(file, bytes.data(), static_cast<unsigned>(bytes.size()));
  gzclose(file);
  return contents_of(folder.path("packing"));
}

const std::string idx_images = "\0\0\x08\3\0\0\0\2\0\0\0\1\0\0\0\3\1\2\3\4\5\xFF"s;
const std::string idx_labels = "\0\0\x08\1\0\0\0\2\7\x09"s;

}  // namespace

TEST_CASE("npy files are written as NumPy writes them, and read back in every type") {
  const TemporaryFolder folder;
  save_npy(folder.path("a.npy"), floats({1}, {1}));
  const std::string header = "{'descr': '<f4', 'fortran_order': False, 'shape': (1,), }";
  CHECK_EQ(contents_of(folder.path("a.npy")),
           "\x93NUMPY\1\0\x76\0"s + header + std::string(117 - header.size(), ' ') + "\n\0\0\x80\x3F"s);
  for (const DType dtype : {DType::boolean, DType::uint8, DType::int32, DType::int64, DType::float32, DType::float64}) {
    for (const Shape& shape : {Shape{}, Shape{0, 2}, Shape{3, 2}}) {
      const Tensor saved = (noise(shape, 1) * 9).to(dtype);
      save_npy(folder.path("a.npy"), saved);
      CHECK_EQ(load_npy(folder.path("a.npy")).dtype(), dtype);
      CHECK_CLOSE(load_npy(folder.path("a.npy")), saved, 0);
    }
  }
}

TEST_CASE("other byte orders, memory orders and widths load") {
  const TemporaryFolder folder;
  const auto load = [&](const std::string& bytes) { return load_npy(folder.write("a.npy", bytes)); };
  CHECK_CLOSE(load(npy("'>i2'", "False", "(2L,)", "\1\2\xFF\xFE")), floats({2}, {258, -2}));
  CHECK_CLOSE(load(npy("'|u1'", "True", "(2, 3)", "\1\2\3\4\5\6")), floats({2, 3}, {1, 3, 5, 2, 4, 6}));
  CHECK_CLOSE(load(npy("'<f2'", "False", "(2,)", "\0\x3E\0\xC0"s)), floats({2}, {1.5, -2}));
  CHECK_ERROR(load(npy("'|O'", "False", "(1,)", "")), "a.npy", "pickled");
  CHECK_ERROR(load(npy("'<c8'", "False", "(1,)", "")), "'c8'");
  CHECK_ERROR(load(npy("'<f4'", "False", "(100000000000,)", "1234")), "cut off", "400000000000 bytes", "only 4");
  CHECK_ERROR(load("1,2,3\n4,5,6\n"), "not a .npy file");
  CHECK_ERROR(load_npy(folder.path("missing.npy")), "missing.npy", "No such file");
}

TEST_CASE("an IDX folder loads, gzipped or not") {
  const TemporaryFolder folder;
  CHECK_ERROR(load_idx_folder(folder.path()), "no IDX files");
  folder.write("train-images-idx3-ubyte.gz", gzipped(folder, idx_images));
  CHECK_ERROR(load_idx_folder(folder.path()), "no labels file");
  folder.write("train-labels.idx1-ubyte", idx_labels);
  const IdxData data = load_idx_folder(folder.path());
  CHECK_CLOSE(data.x_train, floats({2, 1, 3}, {1, 2, 3, 4, 5, 255}));
  CHECK_CLOSE(data.y_train, floats({2}, {7, 9}));
  CHECK_FALSE(data.x_test.defined());
  CHECK_CLOSE(load_idx(folder.write("floats", "\0\0\x0D\1\0\0\0\1\x3F\xC0\0\0"s)), floats({1}, {1.5}));
}

TEST_CASE("an IDX file that is cut off anywhere is refused") {
  const TemporaryFolder folder;
  for (const std::string& whole : {idx_images, gzipped(folder, idx_images)}) {
    for (size_t length = 0; length < whole.size(); ++length) {
      CHECK_ERROR(load_idx(folder.write("cut", whole.substr(0, length))), "/cut: ", "cut off");
    }
  }
  CHECK_ERROR(load_idx(folder.write("huge", gzipped(folder, "\0\0\x08\1\x7F\0\0\0"s))), "cannot hold");
  CHECK_ERROR(load_idx(folder.write("text", "label,pixel")), "not an IDX file");
}

TEST_CASE("a failed write leaves the earlier file and nothing else") {
  const TemporaryFolder folder;
  const std::string path = folder.write("kept", "earlier");
  const auto failing = [](const ByteSink& write) {
    write("half");
    throw Error("disk full");
  };
  CHECK_ERROR(write_file(path, failing), "kept", "disk full");
  CHECK_EQ(contents_of(path), "earlier");
  CHECK_EQ(std::distance(std::filesystem::directory_iterator(folder.path()), {}), 1);
  CHECK_ERROR(check_writable(folder.path("missing/a.npy")), "missing/a.npy", "cannot write");
}
