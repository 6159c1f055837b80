#include <windows.h>

// shellapi.h needs windows.h before it.
#include <shellapi.h>

#include <array>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <memory>
#include <string_view>

#include "os/console.h"

namespace tilewise::os {
namespace {

// The console outlives the process, so these are put back.
UINT usual_code_page = 0;
DWORD usual_mode = 0;

void restore_console() {
  std::fflush(nullptr);
  SetConsoleOutputCP(usual_code_page);
  SetConsoleMode(GetStdHandle(STD_ERROR_HANDLE), usual_mode);
}

BOOL WINAPI on_interrupt(DWORD /*event*/) {
  restore_console();
  return FALSE;  // so that the process still ends
}

}  // namespace

void prepare_console() {
  usual_code_page = GetConsoleOutputCP();
  if (usual_code_page == 0) return;
  SetConsoleOutputCP(CP_UTF8);
  const HANDLE errors = GetStdHandle(STD_ERROR_HANDLE);
  if (GetConsoleMode(errors, &usual_mode))
    SetConsoleMode(errors, usual_mode | ENABLE_VIRTUAL_TERMINAL_PROCESSING);
  std::atexit(restore_console);
  SetConsoleCtrlHandler(on_interrupt, TRUE);
}

/// Those that main() gets have lost whatever the user's code page lacks.
std::vector<std::string> utf8_arguments(int /*argc*/, char** /*argv*/) {
  int count = 0;
  const std::unique_ptr<wchar_t*, decltype(&LocalFree)> wide(
      CommandLineToArgvW(GetCommandLineW(), &count), LocalFree);
  std::vector<std::string> arguments;
  for (int i = 0; i < count; ++i)
    arguments.push_back(std::filesystem::path(wide.get()[i]).string());
  return arguments;
}

bool stderr_is_terminal() {
  DWORD mode = 0;
  return GetConsoleMode(GetStdHandle(STD_ERROR_HANDLE), &mode) != 0;
}

bool file_names_ignore_case() { return true; }

bool is_device_name(const std::string& file_name) {
  std::array<char, MAX_PATH> full{};
  GetFullPathNameA(("C:\\" + file_name).c_str(), MAX_PATH, full.data(), nullptr);
  return std::string_view(full.data()).starts_with(R"(\\.\)");
}

}  // namespace tilewise::os
