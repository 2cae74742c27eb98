#pragma once

// The standard streams, which may be closed, full or broken pipes.

#include <string>

namespace tarn::cli {

/// Makes a failing write an error where it would be a deadly signal, and keeps files from taking the descriptors of
/// closed streams. Call it before anything is opened.
void guard_standard_streams();

/// Flushes standard output, and fails if anything that was printed did not arrive.
void check_standard_output();

/// A line on standard error. Ranks after the first tell nothing.
void tell(const std::string& message);
/// A line on standard error, from any rank.
void report_error(const std::string& message);
/// This process's rank in distributed training.
void set_rank(int rank);

}  // namespace tarn::cli
