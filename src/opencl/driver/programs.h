// Compiled kernels: built when first asked for, and kept in memory and on disk.
#pragma once

#include <tilewise/device.h>

#include <map>
#include <mutex>

#include "opencl/driver/hardware.h"

namespace tilewise::opencl {

/// The kernel NAME of NAME.cl. Sizes are never among its constants, but are arguments, so
/// that a new shape needs no new program.
struct KernelSpec {
  std::string name;
  std::vector<std::pair<std::string, std::string>> constants{};
};

struct CompiledProgram {
  std::string name;
  Handle<cl_program> handle;
  int64_t largest_group = 0;  ///< which its use of registers may put below the device's limit
};

/// It is thread-safe.
class ProgramCache {
 public:
  ProgramCache(cl_context context, const Hardware& hardware)
      : context_(context), hardware_(&hardware) {}

  /// It lives for as long as this does. Throws with the compiler's log if it does not compile.
  const CompiledProgram& get(const KernelSpec& spec, const CompileObserver& observer);

 private:
  CompiledProgram build(const std::string& name, const std::string& source,
                        const CompileObserver& observer) const;
  CompiledProgram link(const std::string& name, Handle<cl_program> handle) const;
  std::string options() const;

  cl_context context_;
  const Hardware* hardware_;
  std::mutex mutex_;      // guards programs_, and is never held for long
  std::mutex compiling_;  // NVIDIA's driver gains little from compiling on several threads
  std::map<std::string, CompiledProgram> programs_;
};

}  // namespace tilewise::opencl
