#include "opencl/driver/api.h"

#include <atomic>
#include <cstdlib>

#include "core/fail.h"
#include "core/fork.h"
#include "os/system.h"

namespace tilewise::opencl {
namespace {

constexpr int no_process = -1;
std::atomic<int> drivers_process = no_process;  // as process_epoch()
std::atomic<bool> is_exiting = false;

/// The OpenCL that the process has already, as under a tool that preloads its own, or else the
/// system's. That is never closed: drivers leave threads and exit handlers behind.
os::Library open_loader() {
  if (const auto loaded = os::Library::loaded_with("clGetPlatformIDs")) return *loaded;
  const os::OpenclLoader wanted = os::opencl_loader();
  std::vector<std::string> reasons;
  for (const char* name : wanted.names) {
    if (const auto loader = os::Library::open(name, reasons.emplace_back())) return *loader;
  }
  drivers_process = no_process;  // so that a child, too, is told what to install
  fail(ErrorKind::device, "OpenCL is not installed ({}): {}", reasons.front(),
       wanted.how_to_install);
}

Api load() {
  const os::Library loader = open_loader();
  const auto find = [&]<typename Pointer>(Pointer& pointer, const char* name) {
    pointer = reinterpret_cast<Pointer>(loader.find(name));
    if (pointer == nullptr)
      fail(ErrorKind::device, "the OpenCL loader has no {}: install one for OpenCL 1.2", name);
  };
  Api functions;
#define TILEWISE_FIND(name) find(functions.name, #name);
  TILEWISE_OPENCL_FUNCTIONS(TILEWISE_FIND)
#undef TILEWISE_FIND
  // Exit handlers run from the last to the first. So this one comes before the destructor of every
  // static object that is older than the driver, and outlives it.
  require(std::atexit([] { is_exiting = true; }) == 0, "cannot register an exit handler");
  return functions;
}

std::string_view meaning_of(cl_int status) {
  switch (status) {
    case CL_DEVICE_NOT_AVAILABLE: return "the device is not available";
    case CL_COMPILER_NOT_AVAILABLE: return "the driver has no compiler";
    case CL_MEM_OBJECT_ALLOCATION_FAILURE: return "the device is out of memory";
    case CL_OUT_OF_RESOURCES: return "the device is out of resources";
    case CL_OUT_OF_HOST_MEMORY: return "the driver is out of memory";
    case CL_INVALID_COMMAND_QUEUE: return "the queue is not valid";
    case CL_INVALID_MEM_OBJECT: return "the buffer is not valid";
    case CL_INVALID_WORK_GROUP_SIZE: return "the work-group is too large";
    case CL_INVALID_BUFFER_SIZE: return "the buffer is too large";
    default: return "the driver refuses";
  }
}

}  // namespace

const Api& api() {
  const int here = process_epoch();
  if (drivers_process == no_process) drivers_process = here;
  const int owner = drivers_process;
  if (owner != here && owner != no_process)
    fail(ErrorKind::device,
         "OpenCL does not work in a process that was forked after its parent had used it: start "
         "the process anew (in Python, by \"spawn\"), fork sooner, or use the CPU");
  static Api functions = load();  // not const, so that a test can stand in for the driver
  return functions;
}

std::unique_lock<std::mutex> lock_unless_forked(std::mutex& mutex) {
  api();
  return std::unique_lock(mutex);
}

bool may_release() { return drivers_process == process_epoch() && !is_exiting; }

void check(cl_int status, std::string_view action) {
  if (status == CL_SUCCESS) return;
  const bool is_full =
      status == CL_MEM_OBJECT_ALLOCATION_FAILURE || status == CL_OUT_OF_HOST_MEMORY;
  fail(is_full ? ErrorKind::out_of_memory : ErrorKind::device, "OpenCL cannot {}: {} (error {})",
       action, meaning_of(status), status);
}

}  // namespace tilewise::opencl
