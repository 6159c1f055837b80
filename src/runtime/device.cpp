#include <tilewise/device.h>

#include <algorithm>

#include "backend/trained_weights.h"
#include "core/arithmetic.h"
#include "core/float_mode.h"
#include "core/memory_limit.h"
#include "core/strides.h"
#include "ops/infer.h"
#include "runtime/kernel.h"
#include "runtime/open_backend.h"
#include "runtime/plan/choose.h"
#include "runtime/run/transfer.h"

namespace tilewise {
namespace {

Request validated_request(const Operator& op, std::vector<Operand> inputs, Infos own_outputs) {
  std::vector<TensorInfo> infos;
  for (Operand& input : inputs) {
    if (input.constant) input.constant = input.constant->to_host();
    input.info = with_strides(input.info);
    infos.push_back(input.info);
  }
  Request request{op, std::move(inputs), infer(op, infos, own_outputs)};
  // Strides may sway a cost, so the output gets the likeliest ones.
  if (own_outputs.empty()) request.outputs[0] = arranged_output({}, request);
  note_trained_weights(request);
  return request;
}

std::vector<std::string> algorithms_of(const Offers& offers) {
  std::vector<std::string> names;
  for (const Offer& offer : offers) {
    if (std::find(names.begin(), names.end(), offer.algorithm) != names.end()) continue;
    names.push_back(offer.algorithm);
  }
  return names;
}

const Offer& pick(const Offers& offers, const std::string& forced) {
  for (const Offer& offer : offers) {
    if (forced.empty() || offer.algorithm == forced || offer.full_name() == forced) return offer;
  }
  fail("the algorithm \"{}\" does not apply; those that do are {}", forced,
       comma_separated(algorithms_of(offers)));
}

const Accelerator& accelerator_of(const Backend& backend) {
  const Accelerator* accelerator = backend.accelerator();
  if (accelerator == nullptr) fail("\"{}\" is not an OpenCL device", backend.info().name);
  return *accelerator;
}

}  // namespace

Device::Device(const Options& options)
    : backend_(open_backend(options)),
      memory_limit_(memory_limit_of(options)),
      map_files_(options.map_files) {}

Device Device::open(const Options& options) {
  return catching_bad_alloc([&] { return Device(options); });
}

DeviceInfo Device::info() const { return backend_->info(); }

Tensor Device::allocate(const TensorInfo& info) const {
  const MemoryLimit limit(memory_limit_);
  return allocate_on(info, backend_->accelerator());
}

Tensor Device::upload(const Tensor& tensor) const {
  const MemoryLimit limit(memory_limit_);
  const Accelerator* where = backend_->accelerator();
  return moved_to(compacted_for(tensor, where), where);
}

Tensor Device::borrow(const TensorInfo& info, const OpenclMemory& memory) const {
  const TensorInfo strided = with_strides(info);
  require(memory.offset % size_of(info.type) == 0,
          "the offset {} is not a multiple of the size of {}", memory.offset, info.type);
  const Bytes bytes = bytes_spanned(strided);
  const int64_t begin = checked_add(memory.offset, bytes.begin);
  const int64_t end = checked_add(begin, static_cast<int64_t>(bytes.size));
  return Buffer::tensor(accelerator_of(*backend_).borrow(memory.buffer, begin, end), strided,
                        memory.offset);
}

void* Device::opencl_context() const { return accelerator_of(*backend_).handle(); }

std::vector<std::string> Device::algorithms(const Operator& op,
                                            const std::vector<Operand>& inputs) const {
  return on_behalf_of(op, [&] {
    return algorithms_of(ranked_offers(*backend_, validated_request(op, inputs, {})));
  });
}

Kernel Device::configure(const Operator& op, const std::vector<Operand>& inputs,
                         const KernelOptions& options) const {
  const MemoryLimit limit(memory_limit_);
  const FloatMode mode;
  return on_behalf_of(op, [&] {
    Request request = validated_request(op, inputs, options.outputs);
    const Offers offers = ranked_offers(*backend_, request);
    const Offer& offer = pick(offers, options.algorithm);
    const Accelerator* where = offer.on_accelerator ? backend_->accelerator() : nullptr;
    WeightCache cache;
    for (size_t i = 0; i < inputs.size(); ++i) {
      Operand& input = request.inputs[i];
      if (input.constant) {
        input = arranged_constant(*input.constant, offer.input(i), where, cache);
      } else if (!offer.input(i).accepts(input.info)) {
        input.info = offer.input(i).arrange(input.info);
      }
    }
    if (options.outputs.empty() || !offer.output.accepts(request.output())) {
      request.outputs[0] = arranged_output(offer, request);
    }
    Routine routine = offer.configure(request, cache);
    return Kernel(std::make_shared<Kernel::State>(Kernel::State{
        backend_, memory_limit_, where, std::move(request), offer.algorithm, std::move(routine)}));
  });
}

}  // namespace tilewise
