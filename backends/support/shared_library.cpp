#include "backends/support/shared_library.hpp"

#include <dlfcn.h>

#include <tarn/plugin.hpp>

#include <cstdlib>
#include <filesystem>
#include <sstream>

#include "backends/support/fail.hpp"

namespace tarn {

namespace fs = std::filesystem;

namespace {

/// Where the dynamic loader looks for the program's own libraries.
std::vector<fs::path> loader_folders() {
  const std::unique_ptr<void, int (*)(void*)> program(dlopen(nullptr, RTLD_LAZY), dlclose);
  Dl_serinfo size{};
  if (!program || dlinfo(program.get(), RTLD_DI_SERINFOSIZE, &size) != 0) return {};
  // The entries and their names lie behind the first element.
  std::vector<Dl_serinfo> list(size.dls_size / sizeof(size) + 1, size);
  if (dlinfo(program.get(), RTLD_DI_SERINFO, list.data()) != 0) return {};
  const Dl_serpath* entries = list[0].dls_serpath;
  std::vector<fs::path> folders;
  for (unsigned i = 0; i < size.dls_cnt; ++i) {
    const fs::path folder = entries[i].dls_name;
    if (folder.is_absolute()) folders.insert(folders.end(), {folder, folder / "tarn"});
  }
  return folders;
}

}  // namespace

SharedLibrary::SharedLibrary(const std::string& path)
    : path_(path), handle_(dlopen(fs::absolute(path).c_str(), RTLD_NOW | RTLD_LOCAL)) {
  if (handle_ == nullptr) {
    fail("cannot load {}: {}. If it needs a library that is installed, add that library's folder to LD_LIBRARY_PATH",
         path, dlerror());
  }
  const int version = function<int()>("tarn_plugin_version")();
  if (version != plugin_interface_version) {
    fail("{} was built for plug-in interface {}, and this tarn has {}; rebuild it against this tarn", path, version,
         plugin_interface_version);
  }
}

void* SharedLibrary::symbol(const char* name) const {
  void* address = dlsym(handle_, name);
  if (address == nullptr) fail("{} is not a tarn plug-in of this kind: it has no function {}", path_, name);
  return address;
}

std::string SharedLibrary::find(const std::string& file_name) {
  std::vector<fs::path> folders;
  const char* listed = std::getenv("TARN_PLUGIN_PATH");
  std::istringstream list(listed != nullptr ? listed : "");
  for (std::string folder; std::getline(list, folder, ':');) {
    if (!folder.empty()) folders.emplace_back(folder);
  }
  std::error_code error;
  const fs::path program = fs::read_symlink("/proc/self/exe", error).parent_path();
  if (!error) folders.insert(folders.end(), {program, program / "../lib", program / "../lib/tarn"});
  for (const fs::path& folder : loader_folders()) folders.push_back(folder);
  folders.emplace_back("/usr/local/lib/tarn");
  for (const fs::path& folder : folders) {
    if (fs::exists(folder / file_name, error)) return folder / file_name;
  }
  return {};
}

}  // namespace tarn
