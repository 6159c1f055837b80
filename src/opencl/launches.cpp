#include "opencl/launches.h"

#include <bit>

#include "core/arithmetic.h"

namespace tilewise::opencl {
namespace {

constexpr const char* overflow_constant = "REPORTS_OVERFLOW";

Place place_of(const Slot& slot, const DeviceCall& call) {
  switch (slot.kind) {
    case Slot::Kind::input: return call.inputs[slot.input_index] + slot.offset;
    case Slot::Kind::output: return call.output + slot.offset;
    case Slot::Kind::scratch: return call.workspace + slot.offset;
    case Slot::Kind::overflow_flag: return call.overflow_flag;
    default: return {slot.buffer.get(), slot.offset};
  }
}

}  // namespace

int64_t Launches::group_size(const KernelSpec& spec) const {
  const int64_t largest =
      std::min({group_size_, gpu_->limits.work_group, gpu_->program(spec).largest_group});
  return static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(largest)));
}

DType Launches::type_of(const Slot& slot) const {
  if (slot.kind == Slot::Kind::input) return request_->input(slot.input_index).type;
  return slot.kind == Slot::Kind::output ? request_->output().type : slot.type;
}

KernelSpec Launches::for_types(KernelSpec spec, const std::vector<Slot>& tensors) const {
  unsigned halves = 0;
  for (size_t i = 0; i < tensors.size(); ++i) {
    if (type_of(tensors[i]) == DType::f16) halves |= 1U << i;
  }
  if (halves == 0) return spec;
  spec.constants.emplace_back("HALVES", std::to_string(halves));
  if (request_ != nullptr && request_->reports_overflow) {
    spec.constants.emplace_back(overflow_constant, "1");
  }
  return spec;
}

bool Launches::reports_overflow(const KernelSpec& spec) {
  return std::any_of(spec.constants.begin(), spec.constants.end(),
                     [](const auto& constant) { return constant.first == overflow_constant; });
}

Slot Launches::scratch(int64_t elements, DType type) {
  constexpr int64_t alignment = 128;
  const int64_t offset = round_up(scratch_bytes_, alignment);
  scratch_bytes_ = offset + elements * size_of(type);
  return {.kind = Slot::Kind::scratch, .offset = offset, .type = type};
}

Slot Launches::hold(std::shared_ptr<const Buffer> weights, int64_t bytes, DType type) {
  packed_bytes_ += bytes;
  return Slot::held(std::move(weights), type);
}

Slot Launches::upload(const Tensor& tensor) const {
  return Slot::held(gpu_->accelerator->upload(tensor), tensor.type()) +
         -bytes_spanned(tensor.info()).begin;
}

void Launches::inspect_afterwards(Slot tensor, std::function<void(const Place&)> inspect) {
  afterwards_ = [tensor = std::move(tensor), inspect = std::move(inspect)](const DeviceCall& call) {
    call.stream->finish();
    inspect(place_of(tensor, call));
  };
}

Routine Launches::routine() && {
  Routine routine{.workspace_bytes = scratch_bytes_, .packed_bytes = packed_bytes_};
  routine.kernels = std::move(names_);
  routine.enqueue = [launches = std::move(launches_),
                     afterwards = std::move(afterwards_)](const DeviceCall& call) {
    for (const auto& [kernel, tensors] : launches) {
      std::array<Place, 8> places;
      for (size_t i = 0; i < tensors.size(); ++i) places.at(i) = place_of(tensors[i], call);
      kernel->launch(static_cast<Queue&>(*call.stream), {places.data(), tensors.size()});
    }
    if (afterwards) afterwards(call);
  };
  return routine;
}

void Launches::run_now() && {
  const Gpu& gpu = *gpu_;
  const Routine routine = std::move(*this).routine();
  const std::shared_ptr<Queue> queue = gpu.context->queue();
  routine.enqueue({queue.get(), {}, {}, {}});
  queue->finish();
}

}  // namespace tilewise::opencl
