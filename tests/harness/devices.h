// The devices under test.
#pragma once

#include <gtest/gtest.h>

#include <string>
#include <vector>

namespace tilewise::test {

/// "cpu:avx2" and so on: each that this machine runs, the reference last.
std::vector<std::string> cpu_variants();

/// Whether the CPU has SME2, and the library was built with kernels for it.
bool has_sme_kernels();

/// True unless TILEWISE_TEST_CPU_ONLY is set, so that a machine with no OpenCL fails, and does not
/// quietly pass.
bool tests_opencl();

/// As tests_opencl(), but Winograd tiles other than those of 3x3 kernels and F(6,3) also need
/// TILEWISE_TEST_EVERY_TILE. Each tile is a program that takes PoCL seconds to compile.
bool tests_on_opencl(const std::string& algorithm);

/// The variants of the CPU, and "opencl".
std::vector<std::string> all_devices();

/// The fixture of tests that are about OpenCL alone.
class OnOpencl : public testing::Test {
 protected:
  void SetUp() override {
    if (!tests_opencl()) GTEST_SKIP() << "TILEWISE_TEST_CPU_ONLY is set";
  }
};

}  // namespace tilewise::test
