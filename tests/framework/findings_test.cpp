// Inputs on which a fuzzer once found a fault. Each is in the folder of its reader.
#include <filesystem>

#include "tests/fuzz/readers.hpp"
#include "tests/support/support.hpp"

using namespace tarn;
using namespace tarn::testing;

TEST_CASE("each finding is refused with an error") {
  for (const auto& entry : std::filesystem::recursive_directory_iterator(source_path("tests/fuzz/findings"))) {
    if (entry.is_directory()) continue;
    CAPTURE(entry.path());
    CHECK_THROWS_AS(feed_reader(entry.path().parent_path().filename(), contents_of(entry.path())), Error);
  }
}
