// For the tests of steps that run as one.
#pragma once

#include "backend/trained_weights.h"
#include "harness/expect.h"
#include "harness/guarded.h"
#include "harness/random.h"
#include "opencl/driver/context.h"
#include "opencl/tested_hardware.h"
#include "runtime/open_backend.h"
#include "runtime/run/transfer.h"

namespace tilewise::test {

/// Runs a joint offer whatever it costs. `placed` are the inputs of the whole, as it is to take
/// them.
inline Tensor run_joined(const Accelerator& device, const Offer& offer,
                         const std::vector<Tensor>& placed, const TensorInfo& output) {
  Request whole{Copy{}, {}, {output}};
  std::vector<Tensor> inputs;
  for (const Tensor& input : placed) {
    whole.inputs.emplace_back(input.info());
    inputs.push_back(moved_to(input, &device));
  }
  WeightCache cache;
  const Guarded guarded(output);
  const Tensor target = guarded.upload(device);
  run_and_wait(offer.configure(whole, cache), &device, inputs, target, {});
  EXPECT_TRUE(guarded.download(target)) << "it wrote past its output";
  Tensor result = guarded.tensor().clone();
  EXPECT_TRUE(guarded.is_intact()) << "it wrote beside its output";
  return result;
}

inline Tensor laid_out(const Tensor& tensor, const TensorInfo& info) {
  Tensor copy(info);
  Device::open("cpu").configure(Copy{}, {tensor.info()}).run({tensor}, {copy});
  return copy;
}

/// Mesa 22 allows every kernel fewer work-items than the two convolutions need, so they stay apart.
inline bool allows_large_groups() {
  const auto context = opencl::Context::of_device(tested_hardware().device);
  return context->program({"pack"}, {}).largest_group >= 256;
}

}  // namespace tilewise::test
