// The memory of the process, as Linux counts and limits it.
#include <sys/resource.h>

#include "harness/expect.h"
#include "harness/native.h"
#include "harness/networks.h"
#include "harness/random.h"
#include "linux/process.h"

namespace tilewise::test {
namespace {

TEST(Memory, StaysLevelOverEverNewShapes) {
  if (!runs_natively()) GTEST_SKIP() << "a sanitizer's or an emulator's memory would count";
  const Model model(mixed_network(), {.threads = 2});
  model.run(broadcast_ones(50, 40));
  int64_t settled = 0;
  for (int run = 0; run < 2000; ++run) {
    const int shape = run * 777 % 2000;  // each once, the large among the small
    model.run(broadcast_ones(1 + shape / 40, 1 + shape % 40));
    if (run == 200) settled = resident_bytes();
  }
  EXPECT_LT(resident_bytes(), settled + mebibyte);
}

TEST(MemoryLimit, HoldsForTheCachedPlansToo) {
  if (!runs_natively()) GTEST_SKIP() << "a sanitizer or an emulator keeps freed memory";
  const Model model(transformer_network(600), {.threads = 1, .memory_limit = 24 * mebibyte});
  const auto run_at = [&](int64_t length) { model.run({{"x", Random(0).floats({length, 16})}}); };
  const int64_t before = resident_bytes();
  for (int64_t length = 1; length < 40; ++length) run_at(length);
  EXPECT_LT(resident_bytes() - before, 32 * mebibyte);
}

TEST(OutOfMemory, UnderALimitOnAddressSpaceIsAnError) {
  if (!runs_natively()) GTEST_SKIP() << "a sanitizer or an emulator needs address space";
  for (int64_t spare = 0; spare <= 64 * mebibyte; spare = 2 * spare + mebibyte / 4) {
    const Model model(mixed_network(), {.threads = 4});
    const Inputs large = broadcast_ones(2000, 2000);
    EXPECT_TRUE(holds_in_child([&] {
      const rlimit limit{static_cast<rlim_t>(mapped_bytes() + spare), RLIM_INFINITY};
      setrlimit(RLIMIT_AS, &limit);
      // With room for no thread's stack, the caller works alone.
      const bool runs_small = spare < mebibyte || model.run(broadcast_ones(9, 9)).size() == 1;
      return runs_small && testing::Value([&] { model.run(large); }, fails_with("out of memory"));
    })) << spare
        << " bytes to spare";
  }
}

}  // namespace
}  // namespace tilewise::test
