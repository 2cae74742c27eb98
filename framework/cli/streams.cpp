#include "framework/cli/streams.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <system_error>

#include "backends/support/fail.hpp"
#include "backends/support/files/output.hpp"

namespace tarn::cli {
namespace {

int own_rank = 0;

}  // namespace

void guard_standard_streams() {
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    // `open` takes the lowest free number. Being read-only, the stand-in fails each write as the closed stream would.
    if (fcntl(stream, F_GETFD) < 0) open("/dev/null", O_RDONLY);
  }
}

void check_standard_output() {
  if (std::fflush(stdout) != 0) {
    fail("cannot print the result to standard output: {}", std::generic_category().message(errno));
  }
  if (std::ferror(stdout) != 0) fail("cannot print the result to standard output");
}

void tell(const std::string& message) {
  if (own_rank == 0) write_standard_error(fmt::format("tarn: {}\n", message));
}

void report_error(const std::string& message) {
  const std::string rank = own_rank > 0 ? fmt::format("rank {}: ", own_rank) : "";
  write_standard_error(fmt::format("tarn: {}{}\n", rank, message));
}

void set_rank(int rank) { own_rank = rank; }

}  // namespace tarn::cli
