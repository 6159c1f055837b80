#include "opencl/launches.h"

#include <bit>
#include <cstring>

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
    case Slot::Kind::fault: return call.fault;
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
  const int64_t offset = round_up(scratch_in_use_, alignment);
  scratch_in_use_ = offset + elements * size_of(type);
  scratch_bytes_ = std::max(scratch_bytes_, scratch_in_use_);
  return {.kind = Slot::Kind::scratch, .offset = offset, .type = type};
}

Slot Launches::upload(const Tensor& tensor) const {
  return Slot::held(gpu_->accelerator->upload(tensor), tensor.type()) +
         -bytes_spanned(tensor.info()).begin;
}

void Launches::add_launch(const KernelSpec& spec, std::span<const std::byte> parameters,
                          std::vector<Slot> tensors, int64_t groups, int64_t group_size) {
  if (groups == 0) return;
  if (reports_overflow(spec)) tensors.push_back({Slot::Kind::overflow_flag});
  const size_t argument_bytes = parameters.size() + 2 * sizeof(int64_t) * tensors.size();
  require(argument_bytes <= most_argument_bytes, "the kernel {} has {} bytes of arguments",
          spec.name, argument_bytes);
  launches_.push_back({&gpu_->program(spec),
                       {parameters.begin(), parameters.end()},
                       std::move(tensors),
                       groups,
                       group_size});
}

void Launches::repeat_last(int64_t count) {
  launches_.back().repetitions = static_cast<int>(count);
}

Slot Launches::fault(std::function<void(int64_t)> explain) {
  explain_fault_ = std::move(explain);
  return {Slot::Kind::fault};
}

void Launches::Launch::enqueue(const DeviceCall& call) const {
  SmallVector<Place, 8> places;
  for (const Slot& tensor : tensors) places.push_back(place_of(tensor, call));
  auto& queue = static_cast<Queue&>(*call.stream);
  if (repetitions == 1) return queue.launch(*program, parameters, places, groups, group_size);
  std::vector<std::byte> numbered = parameters;
  for (int repetition = 0; repetition < repetitions; ++repetition) {
    std::memcpy(numbered.data(), &repetition, sizeof repetition);
    queue.launch(*program, numbered, places, groups, group_size);
  }
}

Routine Launches::routine() && {
  Routine routine{.workspace_bytes = scratch_bytes_, .explain_fault = std::move(explain_fault_)};
  for (const Launch& launch : launches_)
    routine.kernels.insert(routine.kernels.end(), launch.repetitions, launch.program->name);
  routine.enqueue = [launches = std::move(launches_)](const DeviceCall& call) {
    for (const Launch& launch : launches) launch.enqueue(call);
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
