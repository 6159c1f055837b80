#include "runtime/plan/blueprint.h"

#include "core/arithmetic.h"

namespace tilewise {

Blueprint::Blueprint(const PlanRequest& request, const Backend& backend, WeightCache& cache)
    : backend_(&backend),
      cache_(&cache),
      program_(*request.segment, *request.constants, request.inputs, backend, cache,
               request.storage) {
  constexpr int64_t schedule_bytes_per_step = sizeof(ScheduledStep) + 2 * sizeof(ScheduledTensor);
  charge_ = MemoryLimit::charge(program_.bytes() +
                                2 * schedule_bytes_per_step * std::ssize(program_.program().steps));
}

std::shared_ptr<const Plan> Blueprint::make_plan(std::span<const Carry> carries) {
  try {
    return schedule_and_plan(carries);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::out_of_memory || schedule_.steps.empty()) throw;
  }
  // The routines of the last size may hold weights in a form that this size has no use for.
  schedule_.clear();
  spare_.clear();
  return schedule_and_plan(carries);
}

std::shared_ptr<const Plan> Blueprint::schedule_and_plan(std::span<const Carry> carries) {
  lay_out(program_.program(), carries, *backend_, *cache_, spare_);
  place_producers(spare_, *backend_);
  join_steps(spare_, *backend_);

  const Accelerator* accelerator = backend_->accelerator();
  Locations locations(spare_, accelerator != nullptr ? accelerator->largest_allocation() : 0,
                      arenas_);
  int64_t tensor_bytes = locations.host_arena.bytes();
  for (size_t i = 0; accelerator == nullptr && i < spare_.outputs.size(); ++i) {
    if (spare_.carried[i].is_in_place) continue;
    tensor_bytes = checked_add(tensor_bytes, bytes_of(spare_.info(spare_.outputs[i])));
  }
  MemoryLimit::expect_room(tensor_bytes);  // before the time that packing takes

  configure_routines(spare_, schedule_, *cache_);
  auto plan = std::make_shared<const Plan>(spare_, std::move(locations), accelerator);
  MemoryLimit::expect_room(checked_add(tensor_bytes, plan->host_scratch_bytes()));
  std::swap(schedule_, spare_);
  spare_.clear();
  return plan;
}

}  // namespace tilewise
