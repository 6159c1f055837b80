// The one harness that holds every fast path to the reference.
#pragma once

#include <gmock/gmock.h>

#include <set>

#include "harness/random.h"

namespace tilewise::test {

/// For Winograd's algorithms and split products, as a guard against gross faults in any element.
/// winograd_test.cpp and split_product_test.cpp hold each to its own bound.
inline constexpr double fast_product_tolerance = 5e-5;

struct Case {
  Operator op;
  std::vector<Tensor> inputs{};
  /// See agrees(). Winograd's algorithms and split products have a tolerance of their own, unless
  /// this is 0.
  double tolerance = 0;
  /// The inputs from this one on are constants, but for a residual.
  size_t first_constant = SIZE_MAX;
  Fusion fusion{};
  std::optional<Quantization> output_quantization{};
  /// Gives all tensors this order of axes and no gaps, in place of random strides.
  std::optional<Dims> order{};
  /// How many variants of each OpenCL algorithm to run. Successive cases take successive ones. 0
  /// saves the compiling of a program that would show nothing new.
  size_t opencl_variants = 1;
  /// With Precision::f32, makes it a case for OpenCL alone, which takes float16 and float32 in any
  /// mixture.
  std::optional<DType> output_type{};
  /// Holds each output to the tolerance times its own scale: see agrees_locally().
  std::optional<Tensor> error_scales{};
  /// With bf16 or f16, it is a case for the CPU's kernels in that format alone, which take that
  /// type and float32 in any mixture. The reference gets the two factors of a product rounded.
  Precision precision = Precision::f32;
};

using Algorithms = std::set<std::string>;

/// Runs every algorithm that applies, on every instruction set and on OpenCL, with random strides,
/// poisoned scratch and guarded tensors. Each must agree with the reference, and give the same bits
/// in a second run, which on the CPU has three threads. Returns the algorithms that ran, with
/// "opencl " before those of OpenCL.
Algorithms check(Random& random, const Case& test);

/// The CPU with its plainest vectors, and a stand-in for AMX under its products of floats.
std::shared_ptr<const Backend> open_with_plain_tiles(int threads,
                                                     Precision precision = Precision::f32);

/// Matches what check() returns, if the algorithm ran on the CPU and, where that is tested, on
/// OpenCL.
testing::Matcher<Algorithms> ran(const std::string& algorithm, bool on_opencl_too = true);

/// At random, makes the case's weights constant and gives it a residual and a channel scale.
void add_random_fusion(Random& random, Case& test, int channel_axis);

}  // namespace tilewise::test
