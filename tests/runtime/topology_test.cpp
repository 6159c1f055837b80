// CPUs that mix fast and slow cores, on made-up topologies.
#include "os/topology.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <thread>

#include "cpu/thread_pool.h"
#include "harness/temporary_folder.h"
#include "os/cpu.h"
#include "os/host_limits.h"

namespace tilewise::test {
namespace {

/// /sys/devices, with a core for each capacity.
class MadeUpDevices {
 public:
  explicit MadeUpDevices(const std::vector<int>& capacities) {
    folder.write("system/cpu/cpufreq/boost", "1\n");
    for (int core = 0; core < std::ssize(capacities); ++core)
      write(core, "cpu_capacity", std::to_string(capacities[core]));
  }

  void write(int core, const std::string& name, const std::string& text) const {
    folder.write(fmt::format("system/cpu/cpu{}/{}", core, name), text + "\n");
  }
  std::string sysfs() const { return (folder.path() / "system/cpu").string(); }
  Topology topology() const { return Topology::read(sysfs()); }

  TemporaryFolder folder;
};

TEST(Topology, TheDefaultThreadsAreTheFastCores) {
  const auto threads = [](const std::vector<int>& capacities) {
    return usable_threads({}, MadeUpDevices(capacities).topology());
  };
  EXPECT_EQ(threads({1024, 1024, 1024, 1024}), 4);
  EXPECT_EQ(threads({485, 485, 485, 485, 1024, 1024}), 2);
  EXPECT_EQ(threads({325, 325, 325, 325, 828, 828, 828, 1024}), 4);
  EXPECT_EQ(threads({}), 1);
}

TEST(Topology, TheAffinityAndTheQuotaNarrowThem) {
  const Topology all = MadeUpDevices({400, 400, 400, 1024, 1024}).topology();
  EXPECT_EQ(usable_threads({.cpus = 1, .bytes = {}}, all), 1);
  EXPECT_EQ(usable_threads({}, all.among({0, 1, 4})), 1);
  EXPECT_EQ(usable_threads({}, all.among({0, 1, 2})), 3);
  EXPECT_EQ(all.among({0, 1, 2}).tasks_to_leave(0, 3), 0);
  EXPECT_EQ(usable_threads({}, Topology::read("/nonexistent").among({0, 1, 2})), 3);
}

TEST(Topology, IntelsECoresAreSlowWhateverTheirCapacity) {
  const MadeUpDevices devices(std::vector(12, 1024));
  devices.folder.write("cpu_atom/cpus", "0-3,5,10-11\n");
  EXPECT_EQ(devices.topology().fast_cores(), 5);
  EXPECT_EQ(devices.topology().fastest_core(), 4);
}

TEST(Topology, TheCachesAreThoseOfAFastCoreThatIsOnline) {
  const MadeUpDevices devices({400, 1024, 1024});
  devices.write(1, "online", "0");
  for (const auto& [core, size] : {std::pair(0, "128K"), std::pair(2, "512K")}) {
    devices.write(core, "cache/index2/level", "2");
    devices.write(core, "cache/index2/size", size);
  }
  EXPECT_EQ(fastest_core(devices.sysfs()).l2_bytes, 512 << 10);
  EXPECT_EQ(devices.topology().fast_cores(), 1);
}

TEST(Topology, ASlowCoreLeavesWhatTheFastOnesFinishMeanwhile) {
  const Topology all = MadeUpDevices({256, 512, 1024, 1024}).topology();
  EXPECT_EQ(all.tasks_to_leave(0, 4), 8);
  EXPECT_EQ(all.tasks_to_leave(1, 4), 4);
  EXPECT_EQ(all.tasks_to_leave(1, 2), 2);
  EXPECT_EQ(all.tasks_to_leave(2, 4), 0);
}

/// Core 0 takes four times as long as core 1.
constexpr int slow_core = 0;
constexpr int fast_core = 1;
constexpr int tasks_left_by_slow_core = 4;
/// The workers of a pool keep the default.
thread_local bool is_caller = false;

template <int CallersCore, int WorkersCore>
cpu::ThreadPool::Cores made_up_cores() {
  is_caller = true;
  return {MadeUpDevices({256, 1024}).topology(),
          [] { return is_caller ? CallersCore : WorkersCore; }};
}

/// How many of 20 tasks the fast one of two threads does, if it dwells on its first for so long
/// that the slow one could do all the others.
int tasks_of_fast_thread(const cpu::ThreadPool::Cores& cores, int fast_worker) {
  constexpr int count = 20;
  std::array<std::atomic<int>, 2> done{};
  cpu::ThreadPool(2, {}, cores).parallel_for(count, [&](int64_t /*task*/, int worker) {
    if (done[worker]++ > 0) return;
    const int awaited = worker == fast_worker ? count - 1 - tasks_left_by_slow_core : 1;
    while (done[1 - worker] < awaited) std::this_thread::yield();
    if (worker == fast_worker) std::this_thread::sleep_for(std::chrono::milliseconds(20));
  });
  EXPECT_EQ(done[0] + done[1], count);
  return done[fast_worker];
}

TEST(ThreadPoolOnMixedCores, ASlowWorkerOrCallerHelpsButLeavesTheLastTasks) {
  EXPECT_EQ(tasks_of_fast_thread(made_up_cores<fast_core, slow_core>(), 0),
            1 + tasks_left_by_slow_core);
  EXPECT_EQ(tasks_of_fast_thread(made_up_cores<slow_core, fast_core>(), 1),
            1 + tasks_left_by_slow_core);
}

TEST(ThreadPoolOnMixedCores, TheCallerFinishesIfNoThreadIsOnAFastCore) {
  const cpu::ThreadPool pool(3, {}, made_up_cores<slow_core, slow_core>());
  for (const int count : {2, 5, 100}) {
    std::vector<std::atomic<int>> runs(count);
    pool.parallel_for(count, [&](int64_t task, int /*worker*/) { ++runs[task]; });
    EXPECT_EQ(std::count(runs.begin(), runs.end(), 1), count);
  }
}

TEST(ThreadPoolOnMixedCores, SlowThreadsShareTheLastTasksIfNoneIsOnAFastCore) {
  const cpu::ThreadPool pool(2, {}, made_up_cores<slow_core, slow_core>());
  std::atomic<int> started = 0;
  std::atomic<int> met = 0;
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(20);
  pool.parallel_for(2, [&](int64_t /*task*/, int /*worker*/) {
    ++started;
    while (started < 2 && std::chrono::steady_clock::now() < deadline) std::this_thread::yield();
    met += started == 2 ? 1 : 0;
  });
  EXPECT_EQ(met, 2);
}

}  // namespace
}  // namespace tilewise::test
