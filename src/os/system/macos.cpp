#include <sys/mman.h>
#include <sys/sysctl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <numeric>

#include "os/system.h"
#include "os/system/posix.h"

namespace tilewise::os {
namespace {

/// 0, if this release of macOS has no such setting. Some have 32 bits, which fill the low half.
int64_t sysctl_number(const char* name) {
  int64_t number = 0;
  size_t size = sizeof number;
  return sysctlbyname(name, &number, &size, nullptr, 0) == 0 ? number : 0;
}

std::string sysctl_text(const char* name) {
  std::array<char, 256> text{};
  size_t size = text.size() - 1;
  return sysctlbyname(name, text.data(), &size, nullptr, 0) == 0 ? text.data() : "";
}

}  // namespace

void prefer_huge_pages(void* /*start*/, int64_t /*bytes*/) {}

void discard_pages(void* start, int64_t bytes) { madvise(start, bytes, MADV_FREE); }

timespec modification_time(const struct stat& status) { return status.st_mtimespec; }

bool is_in_memory(const std::filesystem::path& /*folder*/) { return false; }

bool copy_contents(int source, int target, int64_t bytes) {
  std::vector<std::byte> block(1 << 20);
  for (int64_t done = 0; done < bytes;) {
    const ssize_t count =
        pread(source, block.data(), std::min<int64_t>(std::ssize(block), bytes - done), done);
    if (count <= 0 || write(target, block.data(), count) != count) return false;
    done += count;
  }
  return true;
}

int current_core() { return -1; }

std::vector<int> cores_in_affinity() { return {}; }

std::vector<int> efficiency_cores() {
  // Level 0 is the fastest, and the slower cores have the lowest numbers.
  const int64_t fast = sysctl_number("hw.perflevel0.logicalcpu");
  std::vector<int> cores(fast > 0 ? std::max<int64_t>(sysctl_number("hw.logicalcpu") - fast, 0)
                                  : 0);
  std::iota(cores.begin(), cores.end(), 0);
  return cores;
}

bool request_amx() { return false; }

ArmCpu arm_cpu() {
  const bool has_sme2 = sysctl_number("hw.optional.arm.FEAT_SME2") != 0;
  const int64_t cores_per_l2 = std::max<int64_t>(sysctl_number("hw.perflevel0.cpusperl2"), 1);
  return {.dot_product = sysctl_number("hw.optional.arm.FEAT_DotProd") != 0,
          .f16 = sysctl_number("hw.optional.arm.FEAT_FP16") != 0,
          .i8mm = sysctl_number("hw.optional.arm.FEAT_I8MM") != 0,
          .bf16 = sysctl_number("hw.optional.arm.FEAT_BF16") != 0,
          .sme2_vector_bytes = has_sme2 ? sysctl_number("hw.optional.arm.sme_max_svl_b") : 0,
          .name = sysctl_text("machdep.cpu.brand_string"),
          .l2_bytes = sysctl_number("hw.perflevel0.l2cachesize") / cores_per_l2};
}

OpenclLoader opencl_loader() {
  return {{"/System/Library/Frameworks/OpenCL.framework/OpenCL"}, "use the CPU"};
}

}  // namespace tilewise::os
