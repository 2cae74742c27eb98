#pragma once

#include <string>

namespace tarn {

/// One of tarn's plug-ins, which stays loaded for the rest of the process. Errors name the file.
class SharedLibrary {
 public:
  explicit SharedLibrary(const std::string& path);

  /// The path of the library with that file name: in the folders of TARN_PLUGIN_PATH, beside the program, in ../lib or
  /// ../lib/tarn from it, in each folder of the dynamic loader and its subfolder "tarn", or in /usr/local/lib/tarn.
  /// Empty if there is none.
  static std::string find(const std::string& file_name);

  template <class Function>
  Function* function(const char* name) const {
    return reinterpret_cast<Function*>(symbol(name));
  }

 private:
  void* symbol(const char* name) const;

  std::string path_;
  void* handle_;
};

}  // namespace tarn
