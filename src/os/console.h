// What the command asks of the operating system. It changes the process, so it is no part of the
// library. `console/` implements it.
#pragma once

#include <string>
#include <vector>

namespace tilewise::os {

/// Sets the process up for the command, until it exits: the terminal takes UTF-8 and escape
/// sequences, and a file past the size limit is a failed write and no signal.
void prepare_console();

/// Those of main(), in UTF-8.
std::vector<std::string> utf8_arguments(int argc, char** argv);

bool stderr_is_terminal();

/// Whether file names that differ only in case are one file, as this system usually has it.
bool file_names_ignore_case();
/// Whether a file of this name would be a device in any folder, as "NUL.npy" is on Windows.
bool is_device_name(const std::string& file_name);

}  // namespace tilewise::os
