#include "opencl/driver/programs.h"

#include "core/fail.h"
#include "opencl/driver/cache_file.h"
#include "opencl/driver/hopper.h"
#include "opencl/driver/kernel_sources.h"

namespace tilewise::opencl {
namespace {

Handle<cl_program> from_source(cl_context context, const std::string& source) {
  const char* text = source.c_str();
  return create("take a program", api().clCreateProgramWithSource, context, 1, &text, nullptr);
}

Handle<cl_program> from_binary(cl_context context, cl_device_id device, const std::string& binary) {
  const auto* bytes = reinterpret_cast<const unsigned char*>(binary.data());
  const size_t size = binary.size();
  return create("take a compiled program", api().clCreateProgramWithBinary, context, 1, &device,
                &size, &bytes, nullptr);
}

/// A program has a binary for each device of its context, which may be the caller's.
std::string binary_of(cl_program program, cl_device_id device) {
  const auto count = query<cl_uint>(api().clGetProgramInfo, program, CL_PROGRAM_NUM_DEVICES);
  const auto fill = [&]<typename T>(cl_program_info name, std::vector<T>& values) {
    // NOLINTNEXTLINE(bugprone-sizeof-expression): some of the values are pointers
    check(api().clGetProgramInfo(program, name, count * sizeof(T), values.data(), nullptr),
          "give a compiled program");
  };
  std::vector<cl_device_id> devices(count);
  std::vector<size_t> sizes(count);
  std::vector<char*> targets(count);
  fill(CL_PROGRAM_DEVICES, devices);
  fill(CL_PROGRAM_BINARY_SIZES, sizes);
  const size_t index = std::find(devices.begin(), devices.end(), device) - devices.begin();
  std::string binary(sizes.at(index), '\0');
  targets[index] = binary.data();
  fill(CL_PROGRAM_BINARIES, targets);
  return binary;
}

}  // namespace

const CompiledProgram& ProgramCache::get(const KernelSpec& spec, const CompileObserver& observer) {
  std::string key;
  key.reserve(spec.name.size() + 16 * spec.constants.size());
  key = spec.name;
  for (const auto& [name, value] : spec.constants)
    key.append(" ").append(name).append("=").append(value);
  const auto find = [&]() -> const CompiledProgram* {
    const auto lock = lock_unless_forked(mutex_);
    const auto found = programs_.find(key);
    return found != programs_.end() ? &found->second : nullptr;
  };
  if (const CompiledProgram* program = find()) return *program;
  const auto one_at_a_time = lock_unless_forked(compiling_);
  if (const CompiledProgram* program = find()) return *program;

  std::string source;
  for (const auto& [name, value] : spec.constants)
    source += formatted("#define {} {}\n", name, value);
  CompiledProgram program = build(spec.name, source.append(kernel_source(spec.name)), observer);
  const std::lock_guard lock(mutex_);
  return programs_[key] = std::move(program);
}

std::string ProgramCache::options() const {
  // Some drivers print their warnings.
  const std::string always = "-cl-std=CL1.2 -w";
  return always +
         (hardware_->limits.exact_division != 0 ? " -cl-fp32-correctly-rounded-divide-sqrt" : "");
}

CompiledProgram ProgramCache::build(const std::string& name, const std::string& source,
                                    const CompileObserver& observer) const {
  const CacheFile file("program", formatted("{}\n{}\n{}", hardware_->identity, options(), source));
  try {
    if (const std::optional<std::string> binary = file.read()) {
      return link(name, from_binary(context_, hardware_->device, *binary));
    }
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): a refused binary costs a compile
  }
  if (observer) observer(name, false);
  CompiledProgram program = link(name, from_source(context_, source));
  std::optional<std::string> edited;
  if (hardware_->limits.warpgroups != 0) {
    edited = for_hopper(binary_of(program.handle.get(), hardware_->device));
    if (edited) program = link(name, from_binary(context_, hardware_->device, *edited));
  }
  try {
    file.write(edited ? *edited : binary_of(program.handle.get(), hardware_->device));
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): so does one that was never stored
  }
  if (observer) observer(name, true);
  return program;
}

CompiledProgram ProgramCache::link(const std::string& name, Handle<cl_program> handle) const {
  cl_device_id device = hardware_->device;
  const cl_int status =
      api().clBuildProgram(handle.get(), 1, &device, options().c_str(), nullptr, nullptr);
  if (status == CL_BUILD_PROGRAM_FAILURE) {
    fail(ErrorKind::device, "the OpenCL driver cannot compile the kernel {}:\n{}", name,
         query<std::string>(api().clGetProgramBuildInfo, handle.get(), device,
                            CL_PROGRAM_BUILD_LOG));
  }
  check(status, "compile a kernel");
  const auto kernel = create("make a kernel", api().clCreateKernel, handle.get(), name.c_str());
  const auto largest_group = query<size_t>(api().clGetKernelWorkGroupInfo, kernel.get(), device,
                                           CL_KERNEL_WORK_GROUP_SIZE);
  return {name, std::move(handle), static_cast<int64_t>(largest_group)};
}

}  // namespace tilewise::opencl
