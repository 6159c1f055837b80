// Compiled kernels: built when first asked for, and kept in memory and on disk.
#pragma once

#include <map>
#include <mutex>

#include "opencl/driver/hardware.h"

namespace tilewise::opencl {

/// The kernel NAME of NAME.cl. Sizes are never among its constants, but are arguments, so
/// that a new shape needs no new program.
struct Recipe {
  std::string name;
  std::vector<std::pair<std::string, std::string>> constants{};
};

struct Program {
  std::string name;
  Handle<cl_program> handle;
  int64_t largest_group = 0;  ///< which its use of registers may put below the device's limit
};

/// It is thread-safe.
class Programs {
 public:
  Programs(cl_context context, const Hardware& hardware)
      : context_(context), hardware_(&hardware) {}

  /// It lives for as long as this does. Throws with the compiler's log if it does not compile.
  const Program& get(const Recipe& recipe);

 private:
  Program build(const std::string& name, const std::string& source) const;
  Program link(const std::string& name, Handle<cl_program> handle) const;
  std::string options() const;

  cl_context context_;
  const Hardware* hardware_;
  std::mutex mutex_;
  std::map<std::string, Program> programs_;
};

}  // namespace tilewise::opencl
