#include <unistd.h>

#include <csignal>

#include "os/console.h"
#include "os/system.h"

namespace tilewise::os {

void prepare_console() { std::signal(SIGXFSZ, SIG_IGN); }

std::vector<std::string> utf8_arguments(int argc, char** argv) { return {argv, argv + argc}; }

bool stderr_is_terminal() { return isatty(STDERR_FILENO) == 1; }

bool file_names_ignore_case() { return !is_linux; }

bool is_device_name(const std::string& /*file_name*/) { return false; }

}  // namespace tilewise::os
