#include "harness/devices.h"

#include <tilewise/device.h>

#include <cstdlib>

#include "cpu/gemm/kernel_list.h"

namespace tilewise::test {

std::vector<std::string> cpu_variants() {
  std::vector<std::string> names;
  const DeviceInfo cpu = Device::open("cpu").info();
  for (const std::string& variant : cpu.variants) names.push_back("cpu:" + variant);
  return names;
}

bool has_sme_kernels() {
#ifdef __aarch64__
  return !cpu::gemm_kernels(cpu::neon_kernels, {cpu::GemmFormat::f32_outer}).empty();
#else
  return false;
#endif
}

bool tests_opencl() {
  return TILEWISE_TESTS_OPENCL && std::getenv("TILEWISE_TEST_CPU_ONLY") == nullptr;
}

bool tests_on_opencl(const std::string& algorithm) {
  const bool is_rare_tile = algorithm.starts_with("winograd_f") && !algorithm.ends_with("_3x3") &&
                            !algorithm.ends_with("6_1x3");
  return tests_opencl() && (!is_rare_tile || std::getenv("TILEWISE_TEST_EVERY_TILE") != nullptr);
}

std::vector<std::string> all_devices() {
  std::vector<std::string> names = cpu_variants();
  if (tests_opencl()) names.emplace_back("opencl");
  return names;
}

}  // namespace tilewise::test
