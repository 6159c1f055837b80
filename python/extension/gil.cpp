#include "gil.h"

#include <atomic>
#include <chrono>
#include <exception>
#include <thread>
#include <tuple>
#include <utility>

namespace tilewise::python {
namespace {

std::atomic<int> running_calls = 0;

void wait_for_calls() {
  for (int count = running_calls; count > 0; count = running_calls) running_calls.wait(count);
}

}  // namespace

WithoutGil::WithoutGil() {
  // A thread's record of exceptions is allocated on first use, and glibc aborts if that fails.
  // So the first use must not be to throw bad_alloc.
  std::ignore = std::current_exception();
  release();
}

WithoutGil::~WithoutGil() {
  if (state_ != nullptr) acquire();
}

void WithoutGil::release() {
  ++running_calls;
  state_ = PyEval_SaveThread();
}

void WithoutGil::acquire() {
  if (--running_calls == 0) running_calls.notify_all();
  try {
    PyEval_RestoreThread(std::exchange(state_, nullptr));
  } catch (...) {
    // Python is exiting, and has called pthread_exit, which cannot unwind through a destructor.
    // The thread sleeps until the process ends, as Python itself has it do from 3.14 on.
    while (true) std::this_thread::sleep_for(std::chrono::hours(1));
  }
}

void finish_calls_at_exit() {
  Py_AtExit(wait_for_calls);
  // A forked child has none of the threads that were in a call.
  const nanobind::object forget_calls = nanobind::cpp_function([] { running_calls = 0; });
  nanobind::module_::import_("os").attr("register_at_fork")(nanobind::arg("after_in_child") =
                                                                forget_calls);
}

}  // namespace tilewise::python
