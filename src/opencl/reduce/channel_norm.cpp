// BatchNorm and InstanceNorm.
#include "core/arithmetic.h"
#include "opencl/reduce/runs.h"

namespace tilewise::opencl {
namespace {

struct Moments {
  Slot mean;
  Slot variance;
  Dims strides;  ///< of both, along the input's axes
};

Dims along_channels(const TensorInfo& info) {
  Dims strides = Dims::filled(info.rank(), 0);
  strides[1] = 1;
  return strides;
}

template <typename Op>
void add_normalization(Launches& launches, const Request& request, const Moments& moments) {
  const auto& op = std::get<Op>(request.op);
  const TensorInfo& output = request.output();
  const Loops loops = loops_over(output.shape, {output.strides, request.input(0).strides,
                                                along_channels(output), moments.strides});
  const abi::NormalizeParameters p{argument(loops), op.epsilon, argument(op.activation)};
  launches.add_for_types({"normalize_channels"}, p,
                         {Slot::input(0), Slot::output(), Slot::input(1), Slot::input(2),
                          moments.mean, moments.variance},
                         ceil_div(output.elements(), abi::per_item));
}

void build_batch_norm(Launches& launches, const Request& request) {
  add_normalization<BatchNorm>(launches, request,
                               {Slot::input(3), Slot::input(4), along_channels(request.output())});
}

/// The variance is that about the finished mean, so that a large mean does not swamp it.
void build_instance_norm(Launches& launches, const Request& request) {
  const TensorInfo& input = request.input(0);
  const int64_t planes = input.shape[0] * input.shape[1];
  Moments moments{launches.scratch(planes), launches.scratch(planes), along_channels(input)};
  moments.strides[0] = input.shape[1];
  Dims starts = input.shape;
  std::fill(starts.begin() + 2, starts.end(), 1);

  const Runs runs = runs_of(input.shape, starts, {input.strides, moments.strides, moments.strides});
  const auto terms = static_cast<float>(count_of(runs.within));
  add_reduction(launches, {runs, abi::binary_add, terms, Slot::input(0), moments.mean});
  add_reduction(launches,
                {runs, abi::binary_add, terms, Slot::input(0), moments.variance, moments.mean});
  add_normalization<InstanceNorm>(launches, request, moments);
}

Layouts dense_parameters(const Request& request) {
  Layouts layouts(request.inputs.size(), Layout::dense());
  layouts[0] = {};
  return layouts;
}

}  // namespace

Offers offers(const Gpu& gpu, const BatchNorm& /*op*/, const Request& request) {
  return sole_offer(gpu, {"elementwise", dense_parameters(request)}, build_batch_norm);
}

Offers offers(const Gpu& gpu, const InstanceNorm& /*op*/, const Request& request) {
  const Dims& shape = request.output().shape;
  if (2 * shape[0] * shape[1] > gpu.scratch_floats()) return {};
  return sole_offer(gpu, {"moments", dense_parameters(request)}, build_instance_norm);
}

}  // namespace tilewise::opencl
