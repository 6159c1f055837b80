#include "linux/process.h"

#include <sys/wait.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <string>

namespace tilewise::test {
namespace {

/// The first word after a label such as "Threads:".
std::string status_of(const std::filesystem::path& task, const std::string& label) {
  std::ifstream status(task / "status");
  std::string word;
  while (status >> word && word != label) continue;
  status >> word;
  return word;
}

}  // namespace

int64_t resident_bytes() { return std::stoll(status_of("/proc/self", "VmRSS:")) * 1024; }

int64_t mapped_bytes() { return std::stoll(status_of("/proc/self", "VmSize:")) * 1024; }

int64_t thread_count() { return std::stoll(status_of("/proc/self", "Threads:")); }

bool other_threads_sleep() {
  for (const auto& task : std::filesystem::directory_iterator("/proc/self/task")) {
    const bool is_caller = task.path().filename() == std::to_string(gettid());
    if (!is_caller && status_of(task, "State:") != "S") return false;
  }
  return true;
}

bool holds_in_child(FunctionRef<bool()> body) {
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    [&]() noexcept { _exit(body() ? 0 : 1); }();
  }
  int status = -1;
  waitpid(child, &status, 0);
  return status == 0;
}

}  // namespace tilewise::test
