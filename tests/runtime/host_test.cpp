// The host process is left as it was found.
#include <unistd.h>

#include <atomic>
#include <cfenv>
#include <cfloat>
#include <thread>

#include "core/float_mode.h"
#include "cpu/thread_pool.h"
#include "harness/environment.h"
#include "harness/expect.h"
#include "harness/networks.h"
#include "harness/process.h"
#include "harness/random.h"
#include "harness/temporary_folder.h"
#include "os/host_limits.h"

namespace tilewise::test {
namespace {

bool runs_each_task_once(const cpu::ThreadPool& pool, int64_t count) {
  std::vector<std::atomic<int>> runs(count);
  std::vector<std::atomic<int>> busy(pool.threads());
  std::atomic<bool> exclusive = true;
  pool.parallel_for(count, [&](int64_t task, int worker) {
    if (++busy.at(worker) != 1) exclusive = false;
    ++runs[task];
    --busy[worker];
  });
  return exclusive && std::all_of(runs.begin(), runs.end(), [](const auto& n) { return n == 1; });
}

TEST(ThreadPool, ServesSeveralCallersAtOnce) {
  const cpu::ThreadPool pool(3);
  const auto call = [&] {
    for (int count = 0; count < 300; ++count) EXPECT_TRUE(runs_each_task_once(pool, count));
  };
  std::thread other(call);
  call();
  other.join();
}

TEST(ThreadPool, WakesWorkersThatHaveGoneToSleep) {
  const cpu::ThreadPool pool(2);
  for (int round = 0; round < 3; ++round) {
    std::atomic<int> arrived = 0;
    pool.parallel_for(2, [&](int64_t, int) {  // which ends only if the two tasks run at once
      for (++arrived; arrived < 2;) std::this_thread::yield();
    });
    EXPECT_EQ(arrived, 2);
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
}

/// A network, an input, and what one thread makes of it.
class WithNetwork : public testing::Test {
 protected:
  bool is_right(const Model& model) const { return agrees(model.run(inputs)[0], expected, 0); }

  const Graph graph = mixed_network();
  const Inputs inputs{{"x", Random(0).floats({2, 16, 24, 24})}};
  const Tensor expected = Model(graph, {.threads = 1}).run(inputs)[0];
};

/// For tests that watch the process or fork it.
class NativelyWithNetwork : public WithNetwork {
 protected:
  void SetUp() override {
    if (!runs_natively()) GTEST_SKIP() << "sanitizers and emulators have threads of their own";
  }
};

using Workers = NativelyWithNetwork;

TEST_F(Workers, StartOnFirstUseSleepWhenIdleAndEndWithTheModel) {
  // In a child there are no other tests' threads.
  EXPECT_TRUE(holds_in_child([&] {
    std::optional<Model> model(std::in_place, graph, Options{.threads = 3});
    const bool start_late = thread_count() == 1 && is_right(*model) && thread_count() == 3;
    while (!other_threads_sleep()) std::this_thread::yield();
    model.reset();
    while (thread_count() > 1) std::this_thread::yield();
    return start_late;
  }));
}

using Fork = NativelyWithNetwork;

TEST_F(Fork, AChildCanRunAndDestroyAModel) {
  std::optional<Model> model(std::in_place, graph, Options{.threads = 3});
  ASSERT_TRUE(is_right(*model));
  EXPECT_TRUE(holds_in_child([&] {
    const bool has_own_workers = is_right(*model) && thread_count() == 3;
    model.reset();
    return has_own_workers;
  }));
  EXPECT_TRUE(holds_in_child([&] { return model.reset(), true; }));
  EXPECT_TRUE(is_right(*model));
}

TEST_F(Fork, AChildCanRunAModelThatOtherThreadsWerePlanningAndRunning) {
  const Model model(graph, {.threads = 2});
  const auto keep_planning = [&](const std::stop_token& stop) {
    for (int round = 0; !stop.stop_requested(); ++round) {
      model.run({{"x", Random(round).floats({1, 16, 2, 1 + round % 40})}});
    }
  };
  const std::jthread busy[] = {std::jthread(keep_planning), std::jthread(keep_planning)};
  for (int child = 0; child < 100; ++child) {
    ASSERT_TRUE(holds_in_child([&] { return is_right(model); })) << "child " << child;
  }
}

void on_new_threads(int count, const std::function<void(int)>& job) {
  std::vector<std::jthread> threads;
  for (int i = 0; i < count; ++i) threads.emplace_back(job, i);
}

using Executors = WithNetwork;

TEST_F(Executors, MayRunTheJobsAtOnce) {
  EXPECT_TRUE(is_right(Model(graph, {.threads = 3, .executor = on_new_threads})));
  EXPECT_TRUE(runs_each_task_once(cpu::ThreadPool(3, on_new_threads), 1000));
}

TEST_F(Executors, MayRunTheJobsInTurnAndThenNoThreadStarts) {
  int most_jobs = 0;
  const auto backwards = [&](int count, const std::function<void(int)>& job) {
    most_jobs = std::max(most_jobs, count);
    while (count > 0) job(--count);
  };
  const int64_t threads_before = thread_count();
  const Model model(graph, {.threads = 5, .executor = backwards});
  EXPECT_TRUE(is_right(model));
  EXPECT_EQ(most_jobs, 5);
  EXPECT_LE(thread_count(), threads_before);
}

TEST_F(Executors, MayTakeUpAnotherRunWhileTheyWait) {
  // Wide enough for planning to share out the packing of the weights, on any instruction set.
  Graph wide;
  const Value x = wide.input("x", DType::f32, {"batch", 16, "height", "width"});
  wide.output("y", wide.add(Conv2d{}, {x, wide.constant(Random(0).floats({256, 16, 1, 1}))}));
  const Tensor alone = Model(wide, {.threads = 1}).run(inputs)[0];

  std::optional<Model> model;
  bool has_request_waiting = true;
  const auto executor = [&](int count, const std::function<void(int)>& job) {
    if (std::exchange(has_request_waiting, false)) {
      EXPECT_TRUE(agrees(model->run(inputs)[0], alone, 0));
    }
    on_new_threads(count, job);
  };
  model.emplace(wide, Options{.threads = 2, .executor = executor});
  model->plan(inputs);
  EXPECT_FALSE(has_request_waiting);
}

TEST_F(Executors, MayThrowToTheCallerOfRun) {
  bool refuses = true;
  const auto executor = [&](int count, const std::function<void(int)>& job) {
    if (refuses) throw std::domain_error("shutting down");
    on_new_threads(count, job);
  };
  const Model model(graph, {.threads = 2, .executor = executor});
  EXPECT_THROW(model.run(inputs), std::domain_error);
  refuses = false;
  EXPECT_TRUE(is_right(model));
}

bool flushes_denormals() {
  const volatile float smallest = FLT_MIN;
  return smallest / 4 == 0;
}

TEST(Denormals, AreKeptOnEveryThreadAndOnAHostsOnlyDuringAJob) {
  const auto checking = [](int count, const std::function<void(int)>& job) {
    on_new_threads(count, [&](int index) {
      const FloatMode host(Denormals::flush);
      job(index);
      EXPECT_TRUE(flushes_denormals());
    });
  };
  for (const Executor& executor : {Executor(), Executor(checking)}) {
    const FloatMode host(Denormals::flush);
    std::atomic<int> arrived = 0;
    cpu::ThreadPool(2, executor).parallel_for(2, [&](int64_t, int) {
      EXPECT_FALSE(flushes_denormals());
      for (++arrived; arrived < 2;) std::this_thread::yield();
    });
  }
}

using RoundingMode = WithNetwork;

TEST_F(RoundingMode, OfTheHostStaysAndSwaysNoKernel) {
  const Model model(graph, {.threads = 2});
  model.plan(inputs);
  std::fesetround(FE_UPWARD);
  EXPECT_TRUE(is_right(model));
  const volatile float tiny = 1e-20F;
  EXPECT_GT(1 + tiny, 1);
  std::fesetround(FE_TONEAREST);
}

TEST(ThreadCount, HonoursAffinity) {
  std::thread([] {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    ASSERT_EQ(sched_setaffinity(0, sizeof one, &one), 0);
    EXPECT_EQ(Device::open("cpu").info().threads, 1);
  }).join();
}

CgroupLimits limits_with(const std::map<std::string, std::string>& files) {
  const TemporaryFolder root;
  for (const auto& [name, text] : files) root.write(name, text + '\n');
  return cgroup_limits(root.path() / "membership", root.path());
}

TEST(Cgroup, HasTheTightestLimitsOfItsAncestors) {
  const CgroupLimits none = limits_with(
      {{"membership", "0::/a/b"}, {"a/b/cpu.max", "max 100000"}, {"a/memory.max", "max"}});
  EXPECT_FALSE(none.cpus || none.bytes);
  const CgroupLimits version_2 = limits_with({{"membership", "0::/a/b"},
                                              {"a/b/cpu.max", "800000 100000"},
                                              {"a/cpu.max", "250000 100000"},
                                              {"a/b/memory.max", "4096"},
                                              {"memory.max", "8192"}});
  EXPECT_EQ(version_2.cpus, 3);
  EXPECT_EQ(version_2.bytes, 4096);
  const CgroupLimits version_1 =
      limits_with({{"membership", "4:memory:/a\n3:cpuset:/\n2:cpu,cpuacct:/outside"},
                   {"cpu,cpuacct/cpu.cfs_quota_us", "200000"},
                   {"cpu,cpuacct/cpu.cfs_period_us", "100000"},
                   {"memory/a/memory.limit_in_bytes", "4096"}});
  EXPECT_EQ(version_1.cpus, 2);
  EXPECT_EQ(version_1.bytes, 4096);
}

TEST(Cgroup, CapsTheThreadsAndTheMemoryButNeverRaisesThem) {
  const CgroupLimits tight{.cpus = 1, .bytes = 4096};
  EXPECT_EQ(usable_threads(tight), 1);
  EXPECT_EQ(usable_memory(tight), 4096);
  const CgroupLimits loose{.cpus = 1 << 20, .bytes = INT64_MAX};
  EXPECT_EQ(usable_threads(loose), usable_threads({}));
  EXPECT_EQ(usable_memory(loose), usable_memory({}));
}

TEST(InstructionSet, TheEnvironmentCapsIt) {
  const std::vector<std::string> all = Device::open("cpu").info().variants;
  for (const std::string& variant : all) {
    const ScopedVariable capped("TILEWISE_ISA", variant);
    EXPECT_EQ(Device::open("cpu").info().variant, variant);
  }
  const ScopedVariable capped("TILEWISE_ISA", "sse9");
  EXPECT_THAT([] { Device::open("cpu"); }, fails_with("TILEWISE_ISA is \"sse9\""));
}

}  // namespace
}  // namespace tilewise::test
