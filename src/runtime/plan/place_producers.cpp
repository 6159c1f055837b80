#include <algorithm>

#include "ops/movement.h"
#include "reference/reference.h"
#include "runtime/plan/offer_cache.h"

namespace tilewise {
namespace {

/// The view that undoes an alias, if that shows all of its input.
std::optional<Operator> inverse_of(const Schedule& schedule, const Alias& alias) {
  const Operator* view = alias.view;
  if (std::get_if<Reshape>(view) != nullptr) return Reshape{schedule.info(alias.parent).shape};
  if (std::get_if<Reinterpret>(view) != nullptr)
    return Reinterpret{schedule.info(alias.parent).quantization};
  const auto* transpose = std::get_if<Transpose>(view);
  if (transpose == nullptr) return std::nullopt;
  Dims order = transpose->order;
  for (int axis = 0; axis < order.size(); ++axis)
    order[static_cast<int>(transpose->order[axis])] = axis;
  return Transpose{order};
}

/// A tensor that is a view of all of another is placed by moving that other one.
bool try_placing(Schedule& schedule, TensorId id, TensorId whole, const Dims& corner) {
  if (schedule.info(id).quantization != schedule.info(whole).quantization) return false;
  Alias place{.parent = whole, .corner = &schedule.keep(corner)};
  while (const Alias alias = schedule[id].alias) {
    const std::optional<Operator> inverse = inverse_of(schedule, alias);
    if (!inverse) return false;
    const TensorId twin = schedule.add_tensor(schedule.info(id));
    if (!schedule.try_alias(twin, place)) return false;
    place = {twin, &schedule.keep(*inverse)};
    id = alias.parent;
  }
  return !schedule[id].is_external && schedule.try_alias(id, place);
}

/// Where a tensor has been placed, if it has.
std::optional<std::pair<TensorId, Dims>> placement_of(const Schedule& schedule, TensorId id) {
  const Alias& alias = schedule[id].alias;
  if (alias.corner == nullptr) return std::nullopt;
  return std::pair(alias.parent, *alias.corner);
}

/// If the inputs already lie side by side in a larger tensor, the output is that part of it.
bool try_sharing(Schedule& schedule, const ScheduledStep& concat, int axis) {
  const auto first = placement_of(schedule, concat.inputs[0]);
  if (!first) return false;
  auto expected = *first;
  for (const TensorId input : concat.inputs) {
    if (placement_of(schedule, input) != expected) return false;
    expected.second[axis] += schedule.info(input).shape[axis];
  }
  return try_placing(schedule, concat.output, first->first, first->second);
}

std::vector<bool> place_for_concat(Schedule& schedule, const ScheduledStep& step,
                                   const Concat& op) {
  const int rank = schedule.info(step.output).rank();
  const int axis = normalize_axis(op.axis, rank);
  std::vector<bool> in_place(step.inputs.size(), true);
  if (try_sharing(schedule, step, axis)) return in_place;
  Dims corner = Dims::filled(rank, 0);
  for (size_t i = 0; i < step.inputs.size(); ++i) {
    const int64_t size = schedule.info(step.inputs[i]).shape[axis];
    const bool is_appended_to = i == 0 && !step.in_place.empty();
    in_place[i] =
        size == 0 || is_appended_to || try_placing(schedule, step.inputs[i], step.output, corner);
    corner[axis] += size;
  }
  return in_place;
}

std::vector<bool> place_for_pad(Schedule& schedule, const ScheduledStep& step, const Pad& op) {
  const TensorInfo& input = schedule.info(step.inputs[0]);
  const Padding padding = padding_of(op, input);
  const bool keeps_all = padding.kept.info.shape == input.shape && input.elements() > 0;
  return {keeps_all && try_placing(schedule, step.inputs[0], step.output, padding.before)};
}

}  // namespace

void place_producers(Schedule& schedule, const Backend& backend) {
  OfferCache offers(schedule);
  // From the last step to the first, so that a Concat meets the longer ones that it is a prefix of.
  for (auto scheduled = schedule.steps.rbegin(); scheduled != schedule.steps.rend(); ++scheduled) {
    ScheduledStep& step = *scheduled;
    const auto* concat = std::get_if<Concat>(&step.op());
    const auto* pad = std::get_if<Pad>(&step.op());
    if ((concat == nullptr && pad == nullptr) || step.offer->algorithm == reference::algorithm)
      continue;
    std::vector<bool>& in_place = step.in_place;
    in_place = concat != nullptr ? place_for_concat(schedule, step, *concat)
                                 : place_for_pad(schedule, step, *pad);
    const bool all_in_place = std::find(in_place.begin(), in_place.end(), false) == in_place.end();
    const Backend& side = step.offer->on_accelerator ? backend : backend.host();
    step.offer = concat != nullptr && all_in_place ? nullptr : offers.best(side, step);
  }
}

}  // namespace tilewise
