#pragma once

// Standard streams that are closed, full or broken pipes.

namespace tarn::cli {

/// Makes a failing write an error where it would be a deadly signal, and keeps files from taking the descriptors of
/// closed streams. Call it before anything is opened.
void guard_standard_streams();

/// Flushes standard output, and fails if anything that was printed did not arrive.
void check_standard_output();

}  // namespace tarn::cli
