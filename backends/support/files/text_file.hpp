// A file's text as UTF-8, a chunk at a time, so that a file of any size fits in memory.
#pragma once

#include "backends/support/encoding.hpp"
#include "backends/support/files/files.hpp"

namespace tarn {

class TextFile {
 public:
  TextFile(const std::string& path, const std::string& encoding) : file_(path), decoder_(encoding) {}

  /// Puts the next chunk in `text`, which is empty only at the end. Gives false, with the text up to them, at bytes
  /// that are not in the encoding. A byte-order mark is left out.
  bool read(std::string& text);

 private:
  InputFile file_;
  Decoder decoder_;
  std::string bytes_;
  bool has_ended_ = false;
};

/// UTF-16 if the file has its byte-order mark, and else the first of `unmarked_encodings` that fits all of it.
std::string encoding_of_file(const std::string& path);

}  // namespace tarn
