#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "core/fail.h"
#include "ops/describe.h"
#include "ops/movement.h"
#include "runtime/plan/choose.h"
#include "runtime/plan/schedule.h"

namespace tilewise {
namespace {

/// Strides for a copy of `input` that has a view of the output's shape, and keeps the input's
/// innermost axis as far in as it can. So a channel shuffle stays channels-last.
TensorInfo reshapeable_copy(const TensorInfo& input, const TensorInfo& output) {
  Dims order = memory_order(input);
  while (input.shape[static_cast<int>(order.back())] == 1) order.erase(order.size() - 1);
  const int innermost = static_cast<int>(order.back());
  TensorInfo best = dense(input);
  for (int axis = 0; axis < output.rank(); ++axis) {
    const std::optional<TensorInfo> copy = reshaped(with_innermost(output, axis), input.shape);
    if (copy && copy->strides[innermost] < best.strides[innermost]) best = *copy;
  }
  return best;
}

class LayoutPass {
 public:
  LayoutPass(Program program, const Backend& backend, WeightCache& cache)
      : backend_(&backend),
        cache_(&cache),
        schedule_(std::move(program)),
        outputs_(schedule_.program.outputs.begin(), schedule_.program.outputs.end()) {}

  Schedule run() && {
    for (const TensorId output : schedule_.program.outputs) expect_room(output, "an output");
    for (const TensorId input : schedule_.program.inputs) {
      expect_room(input, "an input");
      schedule_.storage(input).on_accelerator = backend_->accelerator() != nullptr;
    }
    for (Step& step : std::exchange(schedule_.program.steps, {})) {
      with_context([&] { return label_of(name_of(step.op), step.name); },
                   [&] { is_view(step.op) ? add_view(step) : add_operator(step); });
    }
    for (TensorId& output : schedule_.program.outputs) output = as_output(output);
    return std::move(schedule_);
  }

 private:
  bool on_accelerator(TensorId id) const { return schedule_.storage(id).on_accelerator; }

  bool has_room_for(TensorId id) const {
    const Accelerator* accelerator = backend_->accelerator();
    const TensorInfo& info = schedule_.info(id);
    return accelerator == nullptr ||
           reach_of(info) * size_of(info.type) <= accelerator->largest_allocation();
  }

  void expect_room(TensorId id, const char* role) const {
    if (has_room_for(id)) return;
    fail("{} is {}, but no buffer of {} can be larger than {} bytes", role, schedule_.info(id),
         backend_->info().name, backend_->accelerator()->largest_allocation());
  }

  /// A step was fused for dense inputs. If a view's strides now put it out of the back end's reach,
  /// the inputs are made dense.
  Offer best_offer(Step& step) {
    Offers offers = ranked_offers(*backend_, schedule_.program.request_of(step));
    if (offers.empty()) {
      for (TensorId& input : step.inputs) {
        if (schedule_.program[input].constant) continue;
        input = in_layout(input, Layout::dense(), on_accelerator(input), step.name);
      }
      offers = ranked_offers(*backend_, schedule_.program.request_of(step));
    }
    return std::move(offers.at(0));
  }

  void add_view(Step step) {
    // A broadcast that the accelerator could not copy is made on the host.
    if (on_accelerator(step.inputs[0]) && !has_room_for(step.output)) {
      step.inputs[0] = transferred(step.inputs[0], step.name);
    }
    if (!schedule_.try_alias(step.output, {step.inputs[0], step.op})) {
      const TensorInfo layout =
          reshapeable_copy(schedule_.info(step.inputs[0]), schedule_.info(step.output));
      step.inputs[0] = add_copy(step.inputs[0], layout, step.name);
      schedule_.try_alias(step.output, {step.inputs[0], step.op});
    }
    schedule_.storage(step.output).on_accelerator = on_accelerator(step.inputs[0]);
    schedule_.steps.push_back({std::move(step)});
  }

  void add_operator(Step step) {
    Offer offer = best_offer(step);
    schedule_.storage(step.output).on_accelerator = offer.on_accelerator;
    for (size_t i = 0; i < step.inputs.size(); ++i) {
      step.inputs[i] = in_layout(step.inputs[i], offer.input(i), offer.on_accelerator, step.name);
      schedule_.storage(step.inputs[i]).demands.push_back(offer.input(i));
    }
    TensorInfo& output = schedule_.program[step.output].info;
    if (!outputs_.contains(step.output) || !offer.output.accepts(output)) {
      output = arranged_output(offer, schedule_.program.request_of(step));
    }
    schedule_.storage(step.output).demands.push_back(offer.output);
    schedule_.steps.push_back({std::move(step), std::move(offer)});
  }

  /// On the same side as its source.
  TensorId add_copy(TensorId source, const TensorInfo& layout, const std::string& name) {
    const TensorId copy = schedule_.add_tensor(layout);
    schedule_.storage(copy).on_accelerator = on_accelerator(source);
    if (layout.elements() == 0) return copy;
    Step step{name, Copy{}, {source}, copy};
    Offer offer = copy_offer(*backend_, schedule_.program.request_of(step), on_accelerator(copy));
    schedule_.steps.push_back({std::move(step), std::move(offer)});
    return copy;
  }

  /// The tensor on the other side. Later steps share it.
  TensorId transferred(TensorId id, const std::string& name) {
    if (const auto found = transfers_.find(id); found != transfers_.end()) return found->second;
    const TensorId source = in_layout(id, Layout::dense(), on_accelerator(id), name);
    const TensorId target = schedule_.add_tensor(dense(schedule_.info(id)));
    schedule_.storage(source).demands.push_back(Layout::dense());
    schedule_.storage(target) = {.demands = {Layout::dense()},
                                 .on_accelerator = !on_accelerator(id)};
    if (schedule_.info(id).elements() > 0) {
      schedule_.steps.push_back({{name, Copy{}, {source}, target},
                                 Offer{.algorithm = std::string(ScheduledStep::transfer)}});
    }
    return transfers_[id] = target;
  }

  /// The tensor itself if it is on that side and the layout accepts it, or else a copy, which later
  /// steps share.
  TensorId in_layout(TensorId id, const Layout& layout, bool accelerated, const std::string& name) {
    if (const std::optional<Tensor>& constant = schedule_.program[id].constant) {
      const Accelerator* where = accelerated ? backend_->accelerator() : nullptr;
      return schedule_.add_constant(arranged_constant(*constant, layout, where, *cache_));
    }
    if (on_accelerator(id) != accelerated) id = transferred(id, name);
    if (layout.accepts(schedule_.info(id))) return id;
    std::vector<TensorId>& copies = copies_[id];
    for (const TensorId copy : copies) {
      if (layout.accepts(schedule_.info(copy))) return copy;
    }
    return copies.emplace_back(add_copy(id, layout.arrange(schedule_.info(id)), name));
  }

  /// A tensor with the elements of `id`, whose memory can be handed to the caller.
  TensorId as_output(TensorId id) {
    id = in_layout(id, {}, backend_->accelerator() != nullptr, "");
    const TensorInfo& info = schedule_.info(id);
    const auto [owner, offset] = schedule_.root_of(id);
    const bool whole =
        info.is_dense() && offset == 0 && info.elements() == schedule_.info(owner).elements();
    if (!whole || schedule_.storage(owner).is_external) id = add_copy(id, dense(info), "");
    schedule_.storage(schedule_.root_of(id).owner).is_external = true;
    return id;
  }

  const Backend* backend_;
  WeightCache* cache_;
  Schedule schedule_;
  std::set<TensorId> outputs_;
  std::map<TensorId, std::vector<TensorId>> copies_;
  std::map<TensorId, TensorId> transfers_;
};

}  // namespace

Schedule lay_out(Program program, const Backend& backend, WeightCache& cache) {
  return LayoutPass(std::move(program), backend, cache).run();
}

}  // namespace tilewise
