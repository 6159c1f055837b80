#include "runtime/plan/offer_cache.h"

#include <algorithm>

#include "core/hash.h"
#include "ops/traits.h"
#include "runtime/plan/choose.h"

namespace tilewise {

uint64_t OfferCache::hash_of(const ScheduledStep& step) const {
  const Operator& op = step.op();
  uint64_t hash = mixed(op.index(), static_cast<int64_t>(last_function(op).function));
  if (const auto* binary = std::get_if<Binary>(&op))
    hash = mixed(hash, static_cast<int64_t>(binary->function));
  for (const TensorId id : step.inputs)
    hash = mixed(mixed(hash, schedule_->info(id).shape), schedule_->info(id).strides);
  return mixed(hash, schedule_->info(step.output).strides);
}

bool OfferCache::matches(const Entry& entry, const ScheduledStep& step) const {
  const auto is_like = [&](const Input& input, TensorId id) {
    const ScheduledTensor& tensor = (*schedule_)[id];
    return input.info == tensor.info && input.is_constant == (tensor.constant != nullptr);
  };
  return are_identical(entry.step->op, step.op()) && entry.step->fusion == step.step->fusion &&
         entry.step->has_trained_weights == step.step->has_trained_weights &&
         std::ranges::equal(entry.inputs, step.inputs, is_like) &&
         entry.output == schedule_->info(step.output) && entry.in_place == step.in_place;
}

const Offer* OfferCache::best(const Backend& backend, const ScheduledStep& step) {
  const Entry*& slot = slots_[hash_of(step) % slots_.size()];
  if (slot != nullptr && slot->backend == &backend && matches(*slot, step)) return slot->offer;

  std::optional<Offer> found = best_offer(backend, schedule_->request_of(step));
  if (!found) return nullptr;
  const Offer* offer = &schedule_->keep(std::move(*found));
  if (offers_depend_on_weights(step.op())) return offer;
  Entry& entry = entries_.emplace_back(
      Entry{&backend, step.step, {}, schedule_->info(step.output), step.in_place, offer});
  for (const TensorId id : step.inputs)
    entry.inputs.push_back({schedule_->info(id), (*schedule_)[id].constant != nullptr});
  slot = &entry;
  return offer;
}

}  // namespace tilewise
