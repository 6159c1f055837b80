#include "runtime/plan/locations.h"

namespace tilewise {

Locations::Locations(const Schedule& schedule, int64_t largest_block) : schedule_(&schedule) {
  const Program& program = schedule.program;
  for (size_t i = 0; i < program.inputs.size(); ++i) {
    owners_[program.inputs[i]] = {Location::Region::input, i};
  }
  for (size_t i = 0; i < program.outputs.size(); ++i) {
    owners_[schedule.root_of(program.outputs[i]).owner] = {Location::Region::output, i};
  }

  std::map<TensorId, Lifetime> on_host;
  std::map<TensorId, Lifetime> on_device;
  const auto touch = [&](TensorId id, int step) {
    const TensorId owner = schedule.root_of(id).owner;
    if (owners_.contains(owner)) return;
    if (const std::optional<Tensor>& constant = program[owner].constant) {
      owners_[owner] = {Location::Region::constant, constants.size()};
      constants.push_back(*constant);
      return;
    }
    auto& lifetimes = schedule.storage(owner).on_accelerator ? on_device : on_host;
    const Lifetime fresh{bytes_of(schedule.info(owner)), step};
    lifetimes.try_emplace(owner, fresh).first->second.last_step = step;
  };
  for (int index = 0; index < std::ssize(schedule.steps); ++index) {
    const ScheduledStep& scheduled = schedule.steps[index];
    if (!scheduled.offer) continue;
    for (const TensorId input : scheduled.step.inputs) touch(input, index);
    touch(scheduled.step.output, index);
  }

  host_arena = place(on_host, Location::Region::host_arena, INT64_MAX);
  device_arena = place(on_device, Location::Region::device_arena, largest_block);
}

Arena Locations::place(const std::map<TensorId, Lifetime>& lifetimes, Location::Region region,
                       int64_t largest_block) {
  std::vector<Lifetime> buffers;
  buffers.reserve(lifetimes.size());
  for (const auto& entry : lifetimes) buffers.push_back(entry.second);
  Arena arena = plan_arena(buffers, largest_block);
  const Arena::Spot* spot = arena.spots.data();
  for (const auto& entry : lifetimes) {
    owners_[entry.first] = {region, spot->block, spot->offset};
    ++spot;
  }
  return arena;
}

Location Locations::of(TensorId id) const {
  const auto [owner, offset] = schedule_->root_of(id);
  const TensorInfo& info = schedule_->info(id);
  Location location = owners_.at(owner);
  if (info.elements() > 0) location.offset += offset * size_of(info.type);
  return location;
}

}  // namespace tilewise
