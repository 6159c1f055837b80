#include "opencl/driver/hardware.h"

#include <algorithm>
#include <charconv>
#include <mutex>
#include <sstream>

#include "core/fail.h"
#include "core/memory.h"
#include "opencl/driver/command_buffer.h"
#include "os/system.h"

namespace tilewise::opencl {
namespace {

template <typename T>
T property(cl_device_id device, cl_device_info name) {
  return query<T>(api().clGetDeviceInfo, device, name);
}

int64_t largest_work_group(cl_device_id device) {
  // Every launch has one dimension.
  std::vector<size_t> along(property<cl_uint>(device, CL_DEVICE_MAX_WORK_ITEM_DIMENSIONS));
  check(api().clGetDeviceInfo(device, CL_DEVICE_MAX_WORK_ITEM_SIZES, along.size() * sizeof(size_t),
                              along.data(), nullptr),
        "describe a device");
  return static_cast<int64_t>(
      std::min(along.at(0), property<size_t>(device, CL_DEVICE_MAX_WORK_GROUP_SIZE)));
}

bool has_extension(cl_device_id device, std::string_view name) {
  const std::string names = formatted(" {} ", property<std::string>(device, CL_DEVICE_EXTENSIONS));
  return names.find(formatted(" {} ", name)) != std::string::npos;
}

/// The major number of the compute capability, or 0 under any driver but NVIDIA's.
cl_uint nvidia_generation(cl_device_id device) {
  constexpr cl_device_info compute_capability_major = 0x4000;
  const auto platform = property<cl_platform_id>(device, CL_DEVICE_PLATFORM);
  const bool is_nvidia =
      has_extension(device, "cl_nv_device_attribute_query") &&
      query<std::string>(api().clGetPlatformInfo, platform, CL_PLATFORM_NAME) == "NVIDIA CUDA";
  return is_nvidia ? property<cl_uint>(device, compute_capability_major) : 0;
}

/// Copies that pass the registers by came with compute capability 8.0.
bool has_tensor_cores(cl_device_id device) { return nvidia_generation(device) >= 8; }
bool is_hopper(cl_device_id device) { return nvidia_generation(device) == 9; }

bool floats_have(cl_device_id device, cl_device_fp_config feature) {
  return (property<cl_device_fp_config>(device, CL_DEVICE_SINGLE_FP_CONFIG) & feature) != 0;
}

/// Without denormals, every product below 2^-14 would vanish.
bool has_half_arithmetic(cl_device_id device) {
  constexpr cl_device_info half_config = 0x1033;
  constexpr cl_device_fp_config needed = CL_FP_DENORM | CL_FP_INF_NAN | CL_FP_ROUND_TO_NEAREST;
  cl_device_fp_config config = 0;  // which a driver that cannot answer leaves so
  if (has_extension(device, "cl_khr_fp16"))
    api().clGetDeviceInfo(device, half_config, sizeof config, &config, nullptr);
  return (config & needed) == needed;
}

std::string obstacle_of(cl_device_id device) {
  if (property<std::string>(device, CL_DEVICE_PROFILE) == "EMBEDDED_PROFILE" &&
      !has_extension(device, "cles_khr_int64")) {
    return "it has no 64-bit integers";
  }
  if (property<cl_bool>(device, CL_DEVICE_ENDIAN_LITTLE) != CL_TRUE) return "it is big-endian";
  if (!floats_have(device, CL_FP_ROUND_TO_NEAREST) || !floats_have(device, CL_FP_INF_NAN)) {
    return "its floats do not round to nearest, or have no infinity and NaN";
  }
  const auto argument_bytes = property<size_t>(device, CL_DEVICE_MAX_PARAMETER_SIZE);
  if (argument_bytes >= most_argument_bytes) return "";
  return formatted("it allows a kernel {} bytes of arguments, and {} are needed", argument_bytes,
                   most_argument_bytes);
}

bool is_usable(cl_device_id device) {
  const auto version = property<std::string>(device, CL_DEVICE_VERSION);
  return property<cl_bool>(device, CL_DEVICE_AVAILABLE) == CL_TRUE &&
         property<cl_bool>(device, CL_DEVICE_COMPILER_AVAILABLE) == CL_TRUE &&
         !version.starts_with("OpenCL 1.0") && !version.starts_with("OpenCL 1.1");
}

/// Calls one of the clGet...IDs functions, which fail where there are none.
template <typename Id, typename Function, typename... Arguments>
std::vector<Id> list(Function function, Arguments... arguments) {
  cl_uint count = 0;
  if (function(arguments..., 0, nullptr, &count) != CL_SUCCESS || count == 0) return {};
  std::vector<Id> ids(count);
  check(function(arguments..., count, ids.data(), nullptr), "list its devices");
  return ids;
}

struct NamedLimit {
  std::string_view name;
  int64_t Limits::*member;
  int64_t least;  ///< that it may be capped to
};

constexpr NamedLimit named_limits[] = {{"work_group", &Limits::work_group, 1},
                                       {"local_memory", &Limits::local_memory, 1},
                                       {"allocation", &Limits::allocation, 1},
                                       {"elements", &Limits::elements, 1},
                                       {"tensor_cores", &Limits::tensor_cores, 0},
                                       {"warpgroups", &Limits::warpgroups, 0},
                                       {"exact_division", &Limits::exact_division, 0},
                                       {"fma", &Limits::fma, 0},
                                       {"half_arithmetic", &Limits::half_arithmetic, 0},
                                       {"command_buffers", &Limits::command_buffers, 0},
                                       {"mapping", &Limits::mapping, 0}};

}  // namespace

Limits Limits::capped() const {
  Limits limits = *this;
  std::istringstream settings(os::environment_variable("TILEWISE_OPENCL_LIMITS").value_or(""));
  for (std::string setting; std::getline(settings, setting, ',');) {
    const std::string name = setting.substr(0, setting.find('='));
    const auto* limit = std::ranges::find(named_limits, name, &NamedLimit::name);
    const char* end = setting.data() + setting.size();
    int64_t cap = -1;
    const char* stop =
        std::from_chars(std::min(end, setting.c_str() + name.size() + 1), end, cap).ptr;
    require(limit != std::end(named_limits) && stop == end && cap >= limit->least,
            "TILEWISE_OPENCL_LIMITS has \"{}\", but must be like "
            "work_group=64,local_memory=16384,allocation=268435456,elements=1000000,tensor_cores=0,"
            "warpgroups=0,exact_division=0,fma=0,half_arithmetic=0,command_buffers=0,mapping=0",
            setting);
    limits.*limit->member = std::min(limits.*limit->member, cap);
  }
  constexpr int64_t least_local_memory = 1024;
  require(
      limits.local_memory >= least_local_memory,
      "the device, or TILEWISE_OPENCL_LIMITS, allows {} bytes of local memory, but {} are needed",
      limits.local_memory, least_local_memory);
  if (limits.tensor_cores == 0 || limits.local_memory < local_memory) limits.warpgroups = 0;
  limits.allocation -= limits.allocation % cache_line;  // which is what buffers are rounded up to
  return limits;
}

Hardware::Hardware(cl_device_id id)
    : device(id),
      name(property<std::string>(id, CL_DEVICE_NAME)),
      identity(formatted("{}; {}; {}; {}", name, property<std::string>(id, CL_DEVICE_VENDOR),
                         property<std::string>(id, CL_DEVICE_VERSION),
                         property<std::string>(id, CL_DRIVER_VERSION))),
      is_gpu((property<cl_device_type>(id, CL_DEVICE_TYPE) & CL_DEVICE_TYPE_GPU) != 0),
      shares_host_memory(property<cl_bool>(id, CL_DEVICE_HOST_UNIFIED_MEMORY) == CL_TRUE),
      compute_units(compute_units_of(is_gpu, property<cl_uint>(id, CL_DEVICE_VENDOR_ID),
                                     property<cl_uint>(id, CL_DEVICE_MAX_COMPUTE_UNITS))),
      memory(static_cast<int64_t>(property<cl_ulong>(id, CL_DEVICE_GLOBAL_MEM_SIZE))),
      limits{largest_work_group(id),
             static_cast<int64_t>(property<cl_ulong>(id, CL_DEVICE_LOCAL_MEM_SIZE)),
             static_cast<int64_t>(property<cl_ulong>(id, CL_DEVICE_MAX_MEM_ALLOC_SIZE)),
             largest_index,
             has_tensor_cores(id) ? 1 : 0,
             floats_have(id, CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT) ? 1 : 0,
             is_hopper(id) ? 1 : 0,
             floats_have(id, CL_FP_FMA) ? 1 : 0,
             has_half_arithmetic(id) ? 1 : 0,
             CommandBufferApi::of(id) ? 1 : 0,
             shares_host_memory ? 1 : 0},
      obstacle(obstacle_of(id)) {}

std::vector<Hardware> all_hardware() {
  static std::mutex one_at_a_time;  // drivers start up here, and not all do that safely
  const auto lock = lock_unless_forked(one_at_a_time);
  std::vector<Hardware> all;
  for (cl_platform_id platform : list<cl_platform_id>(api().clGetPlatformIDs)) {
    for (cl_device_id id : list<cl_device_id>(api().clGetDeviceIDs, platform, CL_DEVICE_TYPE_ALL)) {
      try {
        if (is_usable(id)) all.emplace_back(id);
      } catch (const Error&) {  // NOLINT(bugprone-empty-catch): it must not hide the others
      }
    }
  }
  return all;
}

size_t default_index(const std::vector<Hardware>& all) {
  const auto rank = [](const Hardware& each) {
    return std::pair(each.obstacle.empty(), each.is_gpu);
  };
  return std::ranges::max_element(all, {}, rank) - all.begin();
}

}  // namespace tilewise::opencl
