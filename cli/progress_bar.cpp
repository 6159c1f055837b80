#include "progress_bar.h"

#include <fmt/format.h>

#include <cstdio>
#include <utility>

#include "os/console.h"

namespace tilewise::cli {

ProgressBar::ProgressBar(std::string label)
    : label_(std::move(label)), on_terminal_(os::stderr_is_terminal()) {}

ProgressBar::~ProgressBar() {
  if (line_is_open_) std::fputc('\n', stderr);
}

// It writes with fputs, which does not throw: a closed standard error is no reason to stop.
void ProgressBar::show(int64_t done, int64_t total) {
  if (total == 0) return;
  if (on_terminal_) {
    constexpr int64_t width = 40;
    const std::string filled(done * width / total, '#');
    line_is_open_ = done < total;
    const std::string line = fmt::format("\r{} [{:<{}}] {}/{}{}", label_, filled, width, done,
                                         total, line_is_open_ ? "" : "\n");
    std::fputs(line.c_str(), stderr);
    return;
  }
  const int64_t quarter = done * 4 / total;
  if (std::exchange(last_quarter_, quarter) == quarter) return;
  std::fputs(fmt::format("{} {}/{}\n", label_, done, total).c_str(), stderr);
}

void show_compile(const std::string& kernel, bool is_done) {
  if (!os::stderr_is_terminal()) return;
  static int compiled = 0;
  compiled += is_done ? 1 : 0;
  const std::string clear_line = "\r\x1b[K";
  const std::string line =
      is_done ? ""
              : fmt::format("Compiling OpenCL kernel {} for the cache: {}", compiled + 1, kernel);
  std::fputs((clear_line + line).c_str(), stderr);
}

}  // namespace tilewise::cli
