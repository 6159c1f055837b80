// Times operators on an OpenCL device beside what it can do at best: a matrix product beside a
// kernel of nothing but multiply-adds, and Pad and Concat of 1 GB beside the driver's own copy.
// Rates of copying count the bytes that are written.
#include "core/strides.h"
#include "opencl/driver/api.h"
#include "os/system.h"
#include "rounds.h"

namespace tilewise::opencl {
namespace {

/// 4096 multiply-adds in each work-item, on 16 sums that do not wait for each other.
constexpr const char* burst_source = R"(
kernel void burst(global float* sink) {
  float16 sums = (float16)(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15) + get_local_id(0);
  const float factor = sink[0];
#pragma unroll 32
  for (int i = 0; i < 256; ++i) sums = fma(sums, factor, 1);
  if (any(sums == -1)) sink[1] = 0;
})";

/// For the functions that the library has no use for, and so lacks in its table.
void* from_loader(const char* function) {
  std::string reason;
  return os::Library::open(os::opencl_loader().names[0], reason).value().find(function);
}

class Bench {
 public:
  explicit Bench(const std::string& name)
      : device_(Device::open(name)),
        context_(static_cast<cl_context>(device_.opencl_context())),
        id_(first_device()),
        queue_(create("make a queue", api().clCreateCommandQueue, context_, id_, 0)) {}

  const Device& device() const { return device_; }

  /// Neither matrix is a constant, so the time includes the packing of one.
  void time_matmul(int64_t size) const {
    const char* source = burst_source;
    const auto program =
        create("take a program", api().clCreateProgramWithSource, context_, 1, &source, nullptr);
    check(api().clBuildProgram(program.get(), 0, nullptr, "", nullptr, nullptr), "compile");
    const auto burst = create("make a kernel", api().clCreateKernel, program.get(), "burst");
    const Tensor sink = device_.upload(Tensor::from<float>({2}, {0.5, 0}));
    const void* buffer = sink.opencl_memory().buffer;
    check(api().clSetKernelArg(burst.get(), 0, sizeof(void*), &buffer), "pass an argument");
    const size_t items = size * size * size / 4096;
    const auto peak = [&] {
      finish(api().clEnqueueNDRangeKernel(queue_.get(), burst.get(), 1, nullptr, &items, nullptr, 0,
                                          nullptr, nullptr));
    };

    const Tensor a = device_.upload(random_tensor({size, size}));
    const Tensor b = device_.upload(random_tensor({size, size}));
    const Tensor c = device_.allocate(a.info());
    const Kernel kernel = device_.configure(MatMul{}, {a.info(), b.info()});
    compare(
        fmt::format("MatMul {0} x {0} x {0}", size), 2 * static_cast<double>(size * size * size),
        "GFLOP/s",
        [&] {
          kernel.run({a, b}, {c});
        },
        peak);
  }

  void time_movement(const std::string& name, const Operator& op,
                     const std::vector<Tensor>& inputs) const {
    static const auto copy_buffer =
        reinterpret_cast<decltype(&clEnqueueCopyBuffer)>(from_loader("clEnqueueCopyBuffer"));
    std::vector<Operand> operands;
    for (const Tensor& input : inputs) operands.emplace_back(input.info());
    const Kernel kernel = device_.configure(op, operands);
    const Tensor output = device_.allocate(kernel.outputs()[0]);
    const Tensor copy = device_.allocate(output.info());
    const auto buffer_of = [](const Tensor& t) {
      return static_cast<cl_mem>(t.opencl_memory().buffer);
    };
    const int64_t bytes = bytes_of(output.info());
    const auto ceiling = [&] {
      finish(copy_buffer(queue_.get(), buffer_of(output), buffer_of(copy), 0, 0, bytes, 0, nullptr,
                         nullptr));
    };
    compare(
        name, static_cast<double>(bytes), "GB/s", [&] { kernel.run(inputs, {output}); }, ceiling);
  }

 private:
  cl_device_id first_device() const {
    static const auto ask =
        reinterpret_cast<decltype(&clGetContextInfo)>(from_loader("clGetContextInfo"));
    return query<cl_device_id>(ask, context_, CL_CONTEXT_DEVICES);
  }

  void finish(cl_int status) const {
    check(status, "run a ceiling");
    check(api().clFinish(queue_.get()), "run a ceiling");
  }

  Device device_;
  cl_context context_;
  cl_device_id id_;
  Handle<cl_command_queue> queue_;
};

}  // namespace
}  // namespace tilewise::opencl

int main(int count, char** arguments) try {
  const tilewise::opencl::Bench bench(count > 1 ? arguments[1] : "opencl");
  fmt::print("{}\n", bench.device().info().description);
  bench.time_matmul(1024);
  bench.time_matmul(4096);
  tilewise::time_pad_and_concat(bench.device(), 960,
                                std::bind_front(&tilewise::opencl::Bench::time_movement, &bench));
} catch (const tilewise::Error& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
