// Inputs on which a fuzzer once found a fault. Each is in the folder of its reader.
#include <filesystem>

#include "tests/fuzz/readers.hpp"
#include "tests/support/support.hpp"

using namespace tarn;
using namespace tarn::testing;

TEST_CASE("each finding is read, or refused with an error if its name says so") {
  for (const auto& entry : std::filesystem::recursive_directory_iterator(source_path("tests/fuzz/findings"))) {
    if (entry.is_directory()) continue;
    CAPTURE(entry.path());
    const auto feed = [&] { feed_reader(entry.path().parent_path().filename(), contents_of(entry.path())); };
    if (entry.path().filename().string().starts_with("refused_")) {
      CHECK_THROWS_AS(feed(), Error);
    } else {
      CHECK_NOTHROW(feed());
    }
  }
}
