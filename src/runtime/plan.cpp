#include "runtime/plan.h"

#include <chrono>
#include <map>

#include "core/arithmetic.h"
#include "core/memory.h"
#include "graph/passes.h"
#include "ops/describe.h"
#include "ops/movement.h"
#include "runtime/arena.h"
#include "runtime/schedule.h"

namespace tilewise {
namespace {

using Location = Plan::Location;

/// Gives a location to each tensor that has memory of its own.
class Locations {
 public:
  Locations(const Schedule& schedule, std::vector<Tensor>& constants) : schedule_(&schedule) {
    const Program& program = schedule.program;
    for (size_t i = 0; i < program.inputs.size(); ++i) {
      owners_[program.inputs[i]] = {Location::Region::input, i};
    }
    for (size_t i = 0; i < program.outputs.size(); ++i) {
      owners_[schedule.place_of(program.outputs[i]).owner] = {Location::Region::output, i};
    }

    std::map<TensorId, Lifetime> lifetimes;
    const auto touch = [&](TensorId id, int step) {
      const TensorId owner = schedule.place_of(id).owner;
      if (owners_.contains(owner)) return;
      if (const std::optional<Tensor>& constant = program[owner].constant) {
        owners_[owner] = {Location::Region::constant, constants.size()};
        constants.push_back(*constant);
        return;
      }
      lifetimes.try_emplace(owner, Lifetime{bytes_of(schedule.info(owner)), step})
          .first->second.last_step = step;
    };
    for (int index = 0; index < std::ssize(schedule.steps); ++index) {
      const ScheduledStep& scheduled = schedule.steps[index];
      if (!scheduled.offer) continue;
      for (const TensorId input : scheduled.step.inputs) touch(input, index);
      touch(scheduled.step.output, index);
    }

    std::vector<Lifetime> buffers;
    buffers.reserve(lifetimes.size());
    for (const auto& entry : lifetimes) buffers.push_back(entry.second);
    arena_ = plan_arena(buffers);
    size_t next = 0;
    for (const auto& entry : lifetimes) owners_[entry.first] = {.offset = arena_.offsets[next++]};
  }

  const Arena& arena() const { return arena_; }

  Location of(TensorId id) const {
    const auto [owner, offset] = schedule_->place_of(id);
    Location location = owners_.at(owner);
    if (schedule_->info(id).elements() > 0)
      location.offset += offset * size_of(schedule_->info(id).type);
    return location;
  }

 private:
  const Schedule* schedule_;
  std::map<TensorId, Location> owners_;
  Arena arena_;
};

StepReport report_on(const Schedule& schedule, const ScheduledStep& scheduled,
                     const std::map<TensorId, const Step*>& producers) {
  const Step& step = scheduled.step;
  StepReport report;
  report.name = step.name;
  report.op = name_of(step.op);
  const char* idle = scheduled.in_place.empty() ? "view" : "in_place";
  report.algorithm = scheduled.offer ? scheduled.offer->algorithm : idle;
  report.fused = step.fused;
  if (const TensorId whole = is_view(step.op) ? absent : schedule.container_of(step.output);
      whole != absent) {
    const Step& maker = *producers.at(whole);
    report.writes_into = maker.name.empty() ? name_of(maker.op) : maker.name;
  }
  for (const TensorId input : step.inputs) report.inputs.push_back(schedule.info(input));
  report.outputs = {schedule.info(step.output)};
  report.flops = flops_of(step.op, report.inputs, report.outputs[0]);
  return report;
}

}  // namespace

Plan::Plan(Program program, const Backend& backend, WeightCache& cache) {
  optimize(program, backend);
  Schedule schedule = lay_out(std::move(program), backend, cache);
  place_producers(schedule, backend);
  const Locations locations(schedule, constants_);
  report_.arena_bytes = locations.arena().bytes;
  report_.live_bytes = locations.arena().live_bytes;

  std::map<TensorId, const Step*> producers;
  for (const ScheduledStep& scheduled : schedule.steps)
    producers[scheduled.step.output] = &scheduled.step;
  for (const ScheduledStep& scheduled : schedule.steps) {
    const StepReport& report =
        report_.steps.emplace_back(report_on(schedule, scheduled, producers));
    const std::optional<Offer>& offer = scheduled.offer;
    if (!offer) continue;
    Action& action = actions_.emplace_back();
    action.routine =
        with_context([&] { return label_of(report.op, report.name); },
                     [&] { return offer->configure(schedule.request_of(scheduled), cache); });
    for (const TensorId input : scheduled.step.inputs) action.inputs.push_back(locations.of(input));
    action.output = locations.of(scheduled.step.output);
    action.step = report_.steps.size() - 1;
    report_.scratch_bytes = std::max(report_.scratch_bytes, action.routine.workspace_bytes);
    report_.packed_bytes += action.routine.packed_bytes;
  }
  for (const TensorId output : schedule.program.outputs)
    outputs_.push_back(dense(schedule.info(output)));
}

std::vector<Tensor> Plan::run(const std::vector<Tensor>& inputs, RunContext& context,
                              std::span<StepReport> steps) const {
  const int64_t bytes = checked_add(report_.arena_bytes, report_.scratch_bytes);
  if (context.bytes < bytes) {
    context = {};
    context.memory = allocate_resident(bytes);
    context.bytes = bytes;
  }
  std::vector<Tensor> outputs(outputs_.begin(), outputs_.end());
  const auto address_of = [&](const Location& location) {
    using enum Location::Region;
    const auto [region, index, offset] = location;
    if (region == arena) return context.memory.get() + offset;
    const auto& tensors = region == input ? inputs : region == output ? outputs : constants_;
    return static_cast<std::byte*>(tensors[index].raw_data()) + offset;
  };

  using Clock = std::chrono::steady_clock;
  std::byte* workspace = context.memory.get() + report_.arena_bytes;
  for (const Action& action : actions_) {
    context.addresses.clear();
    for (const Location& input : action.inputs) context.addresses.push_back(address_of(input));
    std::byte* output = address_of(action.output);
    const StepReport& report = report_.steps[action.step];
    const Clock::time_point start = steps.empty() ? Clock::time_point{} : Clock::now();
    with_context([&] { return label_of(report.op, report.name); },
                 [&] {
                   action.routine.run({context.addresses, {&output, 1}, workspace});
                 });
    if (steps.empty()) continue;
    steps[action.step].seconds = std::chrono::duration<double>(Clock::now() - start).count();
  }
  return outputs;
}

}  // namespace tilewise
