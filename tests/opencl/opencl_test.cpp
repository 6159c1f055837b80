// Tensors on an OpenCL device, and the caller's own objects.
#include <numeric>

#include "harness/expect.h"
#include "harness/random.h"
#include "opencl/tested_hardware.h"

namespace tilewise::test {
namespace {

using testing::ElementsAre;

using OpenclTensors = OnOpencl;

Tensor counting(const Dims& shape) {
  std::vector<float> values(TensorInfo{.shape = shape}.elements());
  std::iota(values.begin(), values.end(), 0);
  return Tensor::from(shape, values);
}

Graph doubling() {
  Graph graph;
  const Value x = graph.input("x", DType::f32, {"n"});
  graph.output("y", graph.add(Binary{}, {x, x}));
  return graph;
}

TEST_F(OpenclTensors, AnyTypeAndStridesGoThereAndBack) {
  const Device device = Device::open("opencl");
  sweep(60, [&](Random& r, int /*seed*/) {
    TensorInfo info{r.type(), r.shape(r.axis(4))};
    if (info.rank() > 0 && r.one_in(8)) info.shape[0] = 0;
    const Tensor dense = r.tensor(info);
    const Tensor strided(r.strides(info));
    Device::open("cpu").configure(Copy{}, {info}).run({dense}, {strided});
    const Tensor uploaded = device.upload(strided);
    EXPECT_FALSE(uploaded.is_on_host());
    EXPECT_TRUE(agrees(uploaded.to_host(), dense, 0));
  });
}

TEST_F(OpenclTensors, ViewsShareTheirBuffer) {
  const Tensor whole = Device::open("opencl").upload(counting({2, 3}));
  const Tensor view = whole.slice(1, 2, 0, -1).transpose({1, 0});
  EXPECT_EQ(view.opencl_memory().buffer, whole.opencl_memory().buffer);
  EXPECT_EQ(view.opencl_memory().offset, 8);
  EXPECT_THAT(view.to_vector<float>(), ElementsAre(2, 5, 1, 4));
  EXPECT_THAT([&] { view.data<float>(); }, fails_with("the tensor is on a device"));
  EXPECT_THAT([] { counting({1}).opencl_memory(); }, fails_with("the tensor is on the host"));
}

TEST_F(OpenclTensors, AKernelTakesTensorsFromEitherSide) {
  const Device device = Device::open("opencl");
  sweep(24, [&](Random& r, int seed) {
    const Tensor x = r.floats({3, 9});
    const Tensor w = r.floats({9, 6});
    const Tensor expected = compute(MatMul{}, {x, w}, "cpu:reference");
    const Kernel kernel =
        device.configure(MatMul{}, {r.strides(x.info()), r.one_in(2) ? device.upload(w) : w},
                         {.algorithm = r.pick({"gemm", "reference"})});
    const Device& input_side = seed % 2 == 0 ? device : Device::open("cpu");
    const Device& output_side = seed % 4 < 2 ? device : Device::open("cpu");
    const Tensor output = output_side.allocate(r.strides(expected.info()));
    kernel.run({input_side.upload(x)}, {output},
               input_side.allocate({DType::u8, {kernel.workspace_size()}}));
    EXPECT_TRUE(agrees(output.to_host(), expected, 1e-6));
  });
}

TEST_F(OpenclTensors, AKernelWritesIntoAViewAndOverItsInput) {
  const Device device = Device::open("opencl");
  const Tensor whole = device.upload(counting({2, 2}));
  device.configure(Transpose{{1, 0}}, {whole.info()}).run({whole}, {whole});
  const Tensor column = whole.slice(1, 1, 2);
  device.configure(Copy{}, {TensorInfo{.shape = {2, 1}}})
      .run({Tensor::from<float>({2, 1}, {7, 8})}, {column});
  EXPECT_THAT(whole.to_vector<float>(), ElementsAre(0, 7, 1, 8));
  EXPECT_THAT([&] { Device::open("cpu").configure(Relu{}, {whole.info()}).run({whole}, {whole}); },
              fails_with("the output is on another device"));
}

TEST_F(OpenclTensors, DataStaysOnTheDeviceBetweenRuns) {
  const Model first(doubling(), {"opencl"});
  const Model second(doubling(), {"opencl"});
  const Tensor once = first.run_on_device({{"x", counting({3})}})[0];
  const Tensor twice = second.run_on_device({{"x", once}})[0];
  const Tensor again = first.run_on_device({{"x", twice.slice(0, 1, 3)}})[0];
  EXPECT_FALSE(twice.is_on_host());
  EXPECT_THAT(once.to_vector<float>(), ElementsAre(0, 2, 4));
  EXPECT_THAT(again.to_vector<float>(), ElementsAre(8, 16));
  EXPECT_THAT(Model(doubling()).run({{"x", again}})[0].to_vector<float>(), ElementsAre(16, 32));
}

/// A context and a queue, as a program that uses OpenCL itself has them.
class CallersOpencl : public OnOpencl {
 protected:
  opencl::Handle<cl_command_queue> new_queue(cl_command_queue_properties properties = 0) {
    cl_device_id id = tested_hardware().device;
    if (!context_) {
      context_ =
          opencl::create("", opencl::api().clCreateContext, nullptr, 1, &id, nullptr, nullptr);
    }
    return opencl::create("", opencl::api().clCreateCommandQueue, context_.get(), id, properties);
  }

  opencl::Handle<cl_mem> new_buffer(size_t bytes) const {
    return opencl::create("", opencl::api().clCreateBuffer, context_.get(), 0, bytes, nullptr);
  }

  opencl::Handle<cl_context> context_;
};

TEST_F(CallersOpencl, ItsQueueAndBuffersAreUsedAsTheyAre) {
  const auto queue = new_queue();
  const auto buffer = new_buffer(8 * sizeof(float));
  const Options options{.device = "opencl", .opencl_queue = queue.get()};
  const Device device = Device::open(options);
  EXPECT_EQ(device.opencl_context(), context_.get());

  // Nothing waits for this write but the order of the queue.
  std::vector<float> values{9, 1, -2, 3, 9, 9, 9, 9};
  ASSERT_EQ(opencl::api().clEnqueueWriteBuffer(queue.get(), buffer.get(), CL_FALSE, 0, 32,
                                               values.data(), 0, nullptr, nullptr),
            CL_SUCCESS);
  const Tensor x = device.borrow({.shape = {3}}, {buffer.get(), 4});
  const Model model(doubling(), options);
  const Tensor y = model.run_on_device({{"x", x}})[0];
  device.configure(Relu{}, {y.info()}).run({y}, {device.borrow(y.info(), {buffer.get(), 16})});
  ASSERT_EQ(opencl::api().clEnqueueReadBuffer(queue.get(), buffer.get(), CL_TRUE, 0, 32,
                                              values.data(), 0, nullptr, nullptr),
            CL_SUCCESS);
  EXPECT_THAT(values, ElementsAre(9, 1, -2, 3, 2, 0, 6, 9));
  EXPECT_GT(model.profile({{"x", x}}).steps.at(0).launches.at(0).seconds, 0);
  // A model in another context takes the tensor through the host.
  EXPECT_THAT(Model(doubling(), {"opencl"}).run({{"x", x}})[0].to_vector<float>(),
              ElementsAre(2, -4, 6));
}

TEST_F(CallersOpencl, MisuseNamesItsCause) {
  const auto queue = new_queue();
  const auto buffer = new_buffer(16);
  const Device device = Device::open({.device = "opencl", .opencl_queue = queue.get()});
  const TensorInfo info{.shape = {4}};
  EXPECT_THAT([&] { device.borrow(info, {buffer.get(), 4}); }, fails_with("the buffer has 16"));
  EXPECT_THAT([&] { device.borrow(info, {buffer.get(), 1}); }, fails_with("not a multiple"));
  EXPECT_THAT([&] { device.borrow(info, {}); }, fails_with("null buffer"));
  EXPECT_THAT([&] { Device::open("opencl").borrow(info, {buffer.get()}); },
              fails_with("another context"));
  EXPECT_THAT([&] { Device::open("cpu").borrow(info, {buffer.get()}); },
              fails_with("not an OpenCL device"));
  EXPECT_THAT([&] { Device::open({.opencl_queue = queue.get()}); },
              fails_with("needs the device \"opencl\""));
  EXPECT_THAT([] { Device::open("opencl:99"); }, fails_with("OpenCL has \"opencl:0\""));
}

TEST_F(CallersOpencl, AnOutOfOrderQueueIsRefused) {
  const auto offered = opencl::query<cl_command_queue_properties>(
      opencl::api().clGetDeviceInfo, tested_hardware().device, CL_DEVICE_QUEUE_PROPERTIES);
  if ((offered & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE) == 0)
    GTEST_SKIP() << "it has no such queue";
  const auto unordered = new_queue(CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE);
  EXPECT_THAT([&] { Device::open({.device = "opencl", .opencl_queue = unordered.get()}); },
              fails_with("in-order"));
}

}  // namespace
}  // namespace tilewise::test
