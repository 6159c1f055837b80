#include <linux/magic.h>
#include <sched.h>
#include <sys/auxv.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/sendfile.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <cerrno>

#include "os/system.h"
#include "os/system/posix.h"

namespace tilewise::os {

void prefer_huge_pages(void* start, int64_t bytes) { madvise(start, bytes, MADV_HUGEPAGE); }

void discard_pages(void* start, int64_t bytes) { madvise(start, bytes, MADV_DONTNEED); }

timespec modification_time(const struct stat& status) { return status.st_mtim; }

bool is_in_memory(const std::filesystem::path& folder) {
  struct statfs volume {};
  return statfs(folder.c_str(), &volume) == 0 &&
         (volume.f_type == TMPFS_MAGIC || volume.f_type == RAMFS_MAGIC);
}

bool copy_contents(int source, int target, int64_t bytes) {
  // With FICLONE, Btrfs and XFS share the blocks until one of the two files is written to.
  constexpr auto clone_file = _IOW(0x94, 9, int);
  if (ioctl(target, clone_file, source) == 0) return true;
  for (off_t done = 0; done < bytes;) {
    const ssize_t count = sendfile(target, source, &done, bytes - done);
    if (count == 0 || (count < 0 && errno != EINTR)) return false;
  }
  return true;
}

int current_core() { return sched_getcpu(); }

std::vector<int> cores_in_affinity() {
  std::vector<int> cores;
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) != 0) return cores;
  for (int core = 0; core < CPU_SETSIZE; ++core) {
    if (CPU_ISSET(core, &allowed)) cores.push_back(core);
  }
  return cores;
}

std::vector<int> efficiency_cores() { return {}; }

#ifdef __aarch64__

bool request_amx() { return false; }

ArmCpu arm_cpu() {
  // Linux's numbers, which older C libraries have no names for.
  constexpr uint64_t i8mm = uint64_t{1} << 13;
  constexpr uint64_t bf16 = uint64_t{1} << 14;
  constexpr uint64_t sme2 = uint64_t{1} << 37;
  constexpr int get_sme_vector_length = 64;
  const uint64_t first = getauxval(AT_HWCAP);
  const uint64_t second = getauxval(AT_HWCAP2);
  const int sme_length = (second & sme2) != 0 ? prctl(get_sme_vector_length, 0, 0, 0, 0) : -1;
  return {.dot_product = (first & HWCAP_ASIMDDP) != 0,
          .f16 = (first & HWCAP_FPHP) != 0 && (first & HWCAP_ASIMDHP) != 0,
          .i8mm = (second & i8mm) != 0,
          .bf16 = (second & bf16) != 0,
          .sme2_vector_bytes = sme_length > 0 ? sme_length & 0xFFFF : 0,
          .emulates_id_registers = (first & HWCAP_CPUID) != 0};
}

#else

bool request_amx() {
  constexpr int request_permission = 0x1023;
  constexpr int tile_data = 18;
  return syscall(SYS_arch_prctl, request_permission, tile_data) == 0;
}

ArmCpu arm_cpu() { return {}; }

#endif

OpenclLoader opencl_loader() {
  // Boards and phones often have their GPU's driver under one of the later names, with no loader.
  return {{"libOpenCL.so.1", "libOpenCL.so", "libmali.so", "libGLES_mali.so"},
          "install its loader (ocl-icd-libopencl1 on Debian and Ubuntu), and your GPU's driver or "
          "else pocl-opencl-icd"};
}

}  // namespace tilewise::os
