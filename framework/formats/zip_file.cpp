#include "framework/formats/zip_file.hpp"

#include <zip.h>

#include <filesystem>

#include "backends/support/fail.hpp"

namespace tarn {

namespace {

/// Takes over the source, which may be null, and the error of making it.
zip_t* open_zip_source(zip_source_t* source, zip_error_t& error) {
  zip_t* archive = source != nullptr ? zip_open_from_source(source, ZIP_RDONLY, &error) : nullptr;
  const std::string cause = zip_error_strerror(&error);
  zip_error_fini(&error);
  if (archive != nullptr) return archive;
  zip_source_free(source);
  fail("the file starts like a zip archive, but is cut off or damaged: {}", cause);
}

}  // namespace

ZipReader::ZipReader(zip* archive, int64_t file_size) : archive_(archive, zip_discard), file_size_(file_size) {}

ZipReader::ZipReader(const std::string& path) : ZipReader(nullptr, 0) {
  zip_error_t error;
  zip_error_init(&error);
  archive_.reset(open_zip_source(zip_source_file_create(path.c_str(), 0, -1, &error), error));
  file_size_ = static_cast<int64_t>(std::filesystem::file_size(path));
}

ZipReader ZipReader::from_bytes(std::string_view bytes) {
  zip_error_t error;
  zip_error_init(&error);
  return {open_zip_source(zip_source_buffer_create(bytes.data(), bytes.size(), 0, &error), error), std::ssize(bytes)};
}

// Members are found in any folder, because people unpack an archive and zip the folder again.
bool ZipReader::has(const std::string& member) const {
  return zip_name_locate(archive_.get(), member.c_str(), 0) >= 0 ||
         zip_name_locate(archive_.get(), member.c_str(), ZIP_FL_NODIR) >= 0;
}

std::vector<std::string> ZipReader::names() const {
  std::vector<std::string> all;
  for (zip_int64_t index = 0; index < zip_get_num_entries(archive_.get(), 0); ++index) {
    if (const char* name = zip_get_name(archive_.get(), index, 0)) all.emplace_back(name);
  }
  return all;
}

std::unique_ptr<InputFile> ZipReader::open(const std::string& member, int64_t limit) const {
  zip_int64_t index = zip_name_locate(archive_.get(), member.c_str(), 0);
  if (index < 0) index = zip_name_locate(archive_.get(), member.c_str(), ZIP_FL_NODIR);
  zip_stat_t facts;
  if (index < 0 || zip_stat_index(archive_.get(), index, 0, &facts) != 0) fail("the archive has no {}", member);
  if (facts.size > static_cast<uint64_t>(limit)) {
    fail("{} claims {} bytes; the most it can need is {}", member, facts.size, limit);
  }
  if (facts.size / (facts.comp_method == ZIP_CM_STORE ? 1 : best_deflate_ratio) > static_cast<uint64_t>(file_size_)) {
    fail("{} claims {} bytes, which an archive of {} cannot hold", member, facts.size, file_size_);
  }
  zip_file_t* opened = zip_fopen_index(archive_.get(), index, 0);
  if (opened == nullptr) fail("cannot open {}: {}", member, zip_strerror(archive_.get()));
  const auto source = [member, file = std::shared_ptr<zip_file_t>(opened, zip_fclose)](void* data, int64_t bytes) {
    const int64_t count = zip_fread(file.get(), data, bytes);
    if (count < 0) fail("{} is damaged: {}", member, zip_file_strerror(file.get()));
    return count;
  };
  return std::make_unique<InputFile>(source, facts.size);
}

std::string ZipReader::read(const std::string& member, int64_t limit) const {
  const std::unique_ptr<InputFile> file = open(member, limit);
  std::string bytes(file->stored_size(), '\0');
  file->read(bytes.data(), std::ssize(bytes), member);
  file->expect_end(member);  // Reading past the end makes the library compare the checksum.
  return bytes;
}

std::string zip_bytes(const std::vector<std::pair<std::string, std::string_view>>& members) {
  const std::unique_ptr<zip_source_t, void (*)(zip_source_t*)> memory(zip_source_buffer_create(nullptr, 0, 0, nullptr),
                                                                      zip_source_free);
  std::unique_ptr<zip_t, void (*)(zip_t*)> archive(
      memory ? zip_open_from_source(memory.get(), ZIP_TRUNCATE, nullptr) : nullptr, zip_discard);
  if (!archive) fail("cannot start a zip archive");
  zip_source_keep(memory.get());  // The archive owns one reference now.
  const auto check = [&](bool succeeded) {
    if (!succeeded) fail("cannot make the zip archive: {}", zip_strerror(archive.get()));
  };
  for (const auto& [name, bytes] : members) {
    zip_source_t* source = zip_source_buffer(archive.get(), bytes.data(), bytes.size(), 0);
    const zip_int64_t index = zip_file_add(archive.get(), name.c_str(), source, 0);
    if (index < 0) zip_source_free(source);
    check(index >= 0 && zip_set_file_compression(archive.get(), index, ZIP_CM_STORE, 0) == 0);
  }
  check(zip_close(archive.get()) == 0);
  [[maybe_unused]] const zip_t* const closed = archive.release();

  zip_stat_t facts;
  if (zip_source_stat(memory.get(), &facts) != 0 || zip_source_open(memory.get()) != 0) {
    fail("cannot read back the zip archive");
  }
  std::string bytes(facts.size, '\0');
  const bool is_whole = zip_source_read(memory.get(), bytes.data(), bytes.size()) == std::ssize(bytes);
  zip_source_close(memory.get());
  if (!is_whole) fail("cannot read back the zip archive");
  return bytes;
}

}  // namespace tarn
