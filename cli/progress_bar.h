#pragma once

#include <cstdint>
#include <string>

namespace tilewise::cli {

/// Progress on standard error: one line that is redrawn on a terminal, and otherwise a plain line
/// for each quarter of the work.
class ProgressBar {
 public:
  explicit ProgressBar(std::string label);
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  /// Ends an unfinished line, so that an error starts on its own.
  ~ProgressBar();

  void show(int64_t done, int64_t total);

 private:
  std::string label_;
  bool on_terminal_;
  bool line_is_open_ = false;
  int64_t last_quarter_ = -1;
};

/// A CompileObserver. If standard error is a terminal, it names the kernel there until it is done.
void show_compile(const std::string& kernel, bool is_done);

}  // namespace tilewise::cli
