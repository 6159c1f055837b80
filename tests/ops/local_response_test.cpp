// LocalResponseNorm. tests/python/api/test_ops_primitives.py holds it to NumPy.
#include <cmath>

#include "harness/differential.h"
#include "harness/expect.h"
#include "ops/local_response.h"

namespace tilewise::test {
namespace {

TEST(LocalResponseNorm, AnyRegionAndSizeAgreeWithTheReference) {
  sweep(54, [](Random& r, int seed) {
    const LocalResponseNorm op{.size = r.pick<int64_t>({1, 2, 3, 5, 8, INT64_MAX}),
                               .alpha = 2,
                               .beta = r.pick({0.5F, 0.75F, 1.0F}),
                               .bias = r.pick({1.0F, 2.0F}),
                               .region = static_cast<LocalResponseNorm::Region>(seed % 3)};
    Dims shape{r.between(1, 2), r.between(1, 3), r.between(1, 4), r.between(1, 3)};
    shape[r.pick({1, 3})] = 1 + seed % 35;
    EXPECT_THAT(check(r, {op, {r.floats(shape)}, 1e-6}),
                testing::AllOf(ran("pixels"), ran("planar", false)));
  });
}

TEST(LocalResponseNorm, AWindowReachesIntoTheRowsOfOtherTasks) {
  Random r(0);
  const LocalResponseNorm op{
      .size = 3, .alpha = 2, .region = LocalResponseNorm::Region::within_map};
  EXPECT_THAT(check(r, {op, {r.floats({1, 1, 70, 70})}, 1e-6}), ran("planar", false));
  EXPECT_THAT(check(r, {op, {r.floats({1, 70, 1, 70})}, 1e-6}), ran("pixels"));
}

TEST(LocalResponseNorm, AWindowCountsOnlyAsFarAsTheAxisIsLong) {
  EXPECT_EQ(ResponseWindow({.size = int64_t{1} << 40}, {1, 8200, 1, 1}).terms, 8200);
}

TEST(LocalResponseNorm, OpenclTakesHalves) {
  if (!tests_opencl()) GTEST_SKIP() << "TILEWISE_TEST_CPU_ONLY is set";
  Random r(0);
  const Case test{.op = LocalResponseNorm{.alpha = 2},
                  .inputs = {r.tensor({DType::f16, {1, 7, 2, 3}})},
                  .tolerance = 0x1p-10,
                  .output_type = DType::f16};
  EXPECT_THAT(check(r, test), testing::Contains("opencl pixels"));
}

TEST(LocalResponseNorm, ANaNSpoilsOnlyTheWindowsThatHoldIt) {
  const Tensor x = Tensor::from<float>({1, 5, 1, 1}, {NAN, 1, 2, 2, 0});
  const Tensor expected = Tensor::from<float>({1, 5, 1, 1}, {NAN, NAN, 2.0F / 9, 0.25F, 0});
  for (const std::string& device : all_devices()) {
    const LocalResponseNorm op{.size = 3, .alpha = 3, .beta = 1, .bias = 0};
    EXPECT_TRUE(agrees(compute(op, {x}, device), expected, 1e-7)) << device;
  }
}

}  // namespace
}  // namespace tilewise::test
