// Threads, forks, affinity and limits, as Linux shows them.
#include "linux/process.h"

#include <sched.h>
#include <sys/resource.h>

#include <thread>

#include "harness/native.h"
#include "harness/temporary_folder.h"
#include "harness/with_network.h"
#include "os/snapshot.h"

namespace tilewise::test {
namespace {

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

TEST_F(Workers, DoNotStartIfThereIsAnExecutor) {
  const auto in_turn = [](int count, const std::function<void(int)>& job) {
    for (int index = 0; index < count; ++index) job(index);
  };
  const int64_t threads_before = thread_count();
  const Model model(graph, {.threads = 5, .executor = in_turn});
  EXPECT_TRUE(is_right(model));
  EXPECT_LE(thread_count(), threads_before);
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

TEST(ThreadCount, HonoursAffinity) {
  std::thread([] {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    ASSERT_EQ(sched_setaffinity(0, sizeof one, &one), 0);
    EXPECT_EQ(Device::open("cpu").info().threads, 1);
  }).join();
}

TEST(FileSizeLimit, RaisesNoSignalInASnapshot) {
  const std::string contents(mebibyte, 'a');
  const TemporaryFolder folder;
  const std::filesystem::path path = folder.write("model", contents);
  EXPECT_TRUE(holds_in_child([&] {
    const rlimit limit{4096, 4096};
    return setrlimit(RLIMIT_FSIZE, &limit) == 0 && snapshot(InputFile(path)).view == contents;
  }));
}

}  // namespace
}  // namespace tilewise::test
