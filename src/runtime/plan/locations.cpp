#include "runtime/plan/locations.h"

namespace tilewise {

Locations::Locations(const Schedule& schedule, int64_t largest_block, ArenaPlanners& planners)
    : schedule_(&schedule), owners_(schedule.tensor_count()) {
  using Region = Location::Region;
  for (uint32_t i = 0; i < schedule.inputs.size(); ++i)
    owners_[schedule.inputs[i]] = {Region::input, i};
  for (uint32_t i = 0; i < schedule.outputs.size(); ++i)
    owners_[schedule.root_of(schedule.outputs[i]).owner] = {Region::output, i};

  // Until the arenas are planned, the index of a tensor in one is that of its lifetime.
  std::vector<Lifetime> on_host;
  std::vector<Lifetime> on_device;
  const auto touch = [&](TensorId id, int step) {
    const TensorId owner = schedule.root_of(id).owner;
    const ScheduledTensor& tensor = schedule[owner];
    Location& location = owners_[owner];
    if (location.region == Region::nowhere && tensor.constant != nullptr) {
      location = {Region::constant, static_cast<uint32_t>(constants.size())};
      constants.push_back(tensor.memory);
    }
    std::vector<Lifetime>& lifetimes = tensor.on_accelerator ? on_device : on_host;
    const Region arena = tensor.on_accelerator ? Region::device_arena : Region::host_arena;
    if (location.region == Region::nowhere) {
      location = {arena, static_cast<uint32_t>(lifetimes.size())};
      lifetimes.push_back({bytes_of(tensor.info), step});
    }
    if (location.region == arena) lifetimes[location.index].last_step = step;
  };
  for (int index = 0; index < std::ssize(schedule.steps); ++index) {
    schedule.prefetch_after(index);
    const ScheduledStep& scheduled = schedule.steps[index];
    if (scheduled.offer == nullptr) continue;
    for (const TensorId id : scheduled.inputs) touch(id, index);
    touch(scheduled.output, index);
  }

  host_arena = planners.host.plan(on_host, INT64_MAX);
  device_arena = planners.device.plan(on_device, largest_block);
}

Location Locations::of(TensorId id) const {
  const auto [owner, offset] = schedule_->root_of(id);
  Location location = owners_[owner];
  const bool is_on_host = location.region == Location::Region::host_arena;
  if (is_on_host || location.region == Location::Region::device_arena) {
    const Arena::Spot spot = (is_on_host ? host_arena : device_arena).spots[location.index];
    location = {location.region, static_cast<uint32_t>(spot.block), spot.offset};
  }
  if (offset == 0) return location;
  const TensorInfo& info = schedule_->info(id);
  if (info.elements() > 0) location.offset += offset * size_of(info.type);
  return location;
}

}  // namespace tilewise
