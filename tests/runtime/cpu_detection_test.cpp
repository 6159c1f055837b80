// What the library learns of the CPU.
#include <gtest/gtest.h>

#include "harness/temporary_folder.h"
#include "os/cpu.h"

namespace tilewise::test {
namespace {

TEST(CpuDetection, TakesTheCachesOfTheFastestCore) {
  const TemporaryFolder sysfs;
  const auto add_core = [&](const std::string& core, const char* capacity, const char* l2,
                            const char* midr) {
    sysfs.write(core + "/cpu_capacity", capacity);
    sysfs.write(core + "/regs/identification/midr_el1", midr);
    sysfs.write(core + "/cache/index2/level", "2\n");
    sysfs.write(core + "/cache/index2/size", l2);
    sysfs.write(core + "/cache/index3/level", "3\n");
    sysfs.write(core + "/cache/index3/size", "3072K\n");
  };
  add_core("cpu0", "414\n", "128K\n", "0x00000000412fd050\n");  // Cortex-A55
  [[maybe_unused]] const CpuCore little = fastest_core(sysfs.path().string());
  add_core("cpu1", "1024\n", "512K\n", "0x00000000414fd0b0\n");  // Cortex-A76
  const CpuCore big = fastest_core(sysfs.path().string());
  EXPECT_EQ(big.l2_bytes, 512 << 10);
  EXPECT_EQ(big.l3_bytes, 3 << 20);
#ifdef __aarch64__
  EXPECT_TRUE(little.splits_vectors);
  EXPECT_FALSE(big.splits_vectors);
  EXPECT_TRUE(little.is_in_order);
  EXPECT_FALSE(big.is_in_order);
#endif
}

#if defined(__aarch64__) && defined(__linux__)
/// Linux emulates the reading of these registers. Each has fields of four bits.
TEST(CpuDetection, AgreesWithTheIdRegisters) {
  uint64_t isar1 = 0;
  uint64_t pfr0 = 0;
  asm volatile("mrs %0, id_aa64isar1_el1\n\tmrs %1, id_aa64pfr0_el1" : "=r"(isar1), "=r"(pfr0));
  const CpuFeatures& features = cpu_features();
  EXPECT_EQ(features.arm_f16, (pfr0 >> 20 & 15) == 1);
  EXPECT_EQ(features.arm_bf16, (isar1 >> 44 & 15) > 0);
  EXPECT_EQ(features.arm_i8mm, (isar1 >> 52 & 15) > 0);
}
#endif

#ifdef __x86_64__
TEST(CpuDetection, AgreesWithTheCompilersRuntime) {
  if (!__builtin_cpu_is("intel") && !__builtin_cpu_is("amd")) GTEST_SKIP();
  const CpuFeatures& features = cpu_features();
  EXPECT_EQ(features.x86_64_v2, __builtin_cpu_supports("sse4.2") != 0);
  EXPECT_EQ(features.x86_64_v3, __builtin_cpu_supports("avx2") != 0);
  EXPECT_EQ(features.x86_64_v4, __builtin_cpu_supports("avx512vl") != 0);
  EXPECT_EQ(features.avx512_vnni, __builtin_cpu_supports("avx512vnni") != 0);
}

TEST(CpuDetection, NeedsNoSysfs) {
  const CpuCore core = fastest_core("/nonexistent");
  EXPECT_FALSE(core.name.empty());
  if (cpu_features().x86_64_v3) {
    EXPECT_GE(core.l2_bytes, 128 << 10);
  }
}
#endif

}  // namespace
}  // namespace tilewise::test
