#include <algorithm>
#include <map>
#include <utility>

#include "core/fail.h"
#include "core/prefetch.h"
#include "ops/describe.h"
#include "ops/movement.h"
#include "reference/reference.h"
#include "runtime/plan/choose.h"
#include "runtime/plan/offer_cache.h"
#include "runtime/plan/view_chain.h"

namespace tilewise {
namespace {

/// Strides for a copy of `input` that has a view of the output's shape, and keeps the input's
/// innermost long axis as far in as it can. So a channel shuffle stays channels-last.
TensorInfo reshapeable_copy(const TensorInfo& input, const TensorInfo& output) {
  Dims order = memory_order(input);
  // A copy whose rows are only a few elements long is slow.
  const int64_t shortest = std::min<int64_t>(std::ranges::max(input.shape), 5);
  const auto is_passed_over = [&](int axis) {
    return input.shape[axis] < shortest || input.strides[axis] == 0;
  };
  while (order.size() > 1 && is_passed_over(static_cast<int>(order.back())))
    order.erase(order.size() - 1);
  const int innermost = static_cast<int>(order.back());
  TensorInfo best = dense(input);
  for (int axis = 0; axis < output.rank(); ++axis) {
    const std::optional<TensorInfo> copy = reshaped(with_innermost(output, axis), input.shape);
    if (copy && copy->strides[innermost] < best.strides[innermost]) best = *copy;
  }
  return best;
}

/// What the copies and transfers that this pass inserts are steps of.
const Step inserted_copy{{}, Copy{}, {}};

class LayoutPass {
 public:
  LayoutPass(const Program& program, std::span<const Carry> carries, const Backend& backend,
             WeightCache& cache, Schedule& schedule)
      : program_(&program),
        backend_(&backend),
        cache_(&cache),
        schedule_(&schedule),
        offers_(schedule),
        notes_(program.tensors.size()) {
    for (const TensorId output : program.outputs) notes_[output].is_output = true;
    for (const Carry& carry : carries) notes_[program.outputs[carry.output]].carry = &carry;
    schedule.carried.resize(program.outputs.size());
  }

  void run() {
    schedule_->may_overflow = program_->may_overflow;
    for (const TensorId output : program_->outputs)
      expect_room((*program_)[output].info, "an output");
    for (const TensorId input : program_->inputs) {
      const TensorId id = schedule_->inputs.emplace_back(scheduled(input));
      expect_room(info(id), "an input");
      tensor(id).is_external = true;
      tensor(id).on_accelerator = backend_->accelerator() != nullptr;
    }
    for (const Step& source : program_->steps) {
      prefetch_after(&source - program_->steps.data());
      if (notes_[source.output].is_bypassed) continue;
      ScheduledStep step{&source, {}};
      for (const TensorId input : source.inputs) step.inputs.push_back(scheduled(input));
      step.output = scheduled(source.output);
      with_context([&] { return label_of(name_of(source.op), source.name); },
                   [&] { is_view(source.op) ? add_view(step) : add_operator(step); });
      if (!notes_[source.output].is_bypassed) schedule_->steps.push_back(std::move(step));
    }
    for (const TensorId output : program_->outputs) {
      const std::optional<TensorId> kept = carried_in_place(schedule_->outputs.size());
      schedule_->outputs.push_back(kept ? *kept : as_output(output));
    }
  }

 private:
  /// Of a tensor of the program.
  struct Note {
    TensorId scheduled = absent;
    bool is_output = false;
    bool is_bypassed = false;  ///< it is within a chain of views, which other views stand for
    const Carry* carry = nullptr;
  };

  struct Readers {
    const Step* last = nullptr;
    int count = 0;
  };

  ScheduledTensor& tensor(TensorId id) const { return (*schedule_)[id]; }
  const TensorInfo& info(TensorId id) const { return schedule_->info(id); }
  bool on_accelerator(TensorId id) const { return tensor(id).on_accelerator; }

  void prefetch_after(size_t index) const {
    const std::vector<Step>& steps = program_->steps;
    if (index + 8 < steps.size()) prefetch(steps[index + 8]);
    if (index + 4 >= steps.size()) return;
    prefetch_description((*program_)[steps[index + 4].output]);
    for (const TensorId input : steps[index + 4].inputs) {
      if (notes_[input].scheduled == absent) prefetch((*program_)[input]);
    }
    const std::vector<ScheduledStep>& made = schedule_->steps;
    if (made.size() + 4 < made.capacity()) prefetch(made.data()[made.size() + 4]);
  }

  /// The schedule's number for a tensor of the program.
  TensorId scheduled(TensorId id) {
    TensorId& number = notes_[id].scheduled;
    if (number != absent) return number;
    const ProgramTensor& source = (*program_)[id];
    return number = source.constant ? schedule_->add_constant(*source.constant)
                                    : schedule_->add_tensor(source.info);
  }

  bool has_room_for(const TensorInfo& needed) const {
    const Accelerator* accelerator = backend_->accelerator();
    return accelerator == nullptr ||
           reach_of(needed) * size_of(needed.type) <= accelerator->largest_allocation();
  }

  void expect_room(const TensorInfo& needed, const char* role) const {
    if (has_room_for(needed)) return;
    fail(ErrorKind::out_of_memory, "{} is {}, but no buffer of {} can be larger than {} bytes",
         role, needed, backend_->info().name, backend_->accelerator()->largest_allocation());
  }

  /// A step was fused for dense inputs. If a view's strides now put it out of the back end's reach,
  /// the inputs are made dense.
  void choose_offer(ScheduledStep& step) {
    step.offer = offers_.best(*backend_, step);
    if (step.offer != nullptr) return;
    for (TensorId& input : step.inputs) {
      if (tensor(input).constant != nullptr) continue;
      input = in_layout(input, Layout::dense(), on_accelerator(input), step.name);
    }
    step.offer = offers_.best(*backend_, step);
    require(step.offer != nullptr, "the device has no kernel for what was fused into it");
  }

  void add_view(ScheduledStep& step) {
    TensorId& input = step.inputs[0];
    // A broadcast that the accelerator could not copy is made on the host.
    if (on_accelerator(input) && !has_room_for(info(step.output)))
      input = transferred(input, step.name);
    if (!schedule_->try_alias(step.output, {input, &step.op()})) {
      if (try_bypassing(*step.step, input)) return;
      input = add_copy(input, reshapeable_copy(info(input), info(step.output)), step.name);
      schedule_->try_alias(step.output, {input, &step.op()});
    }
    tensor(step.output).on_accelerator = on_accelerator(input);
  }

  /// The Reshape or Transpose that alone reads a tensor of the program, or null.
  const Step* next_in_chain(TensorId id) {
    if (readers_.empty()) {
      readers_.resize(program_->tensors.size());
      for (const Step& step : program_->steps) {
        for (const TensorId input : step.inputs)
          readers_[input] = {&step, readers_[input].count + 1};
      }
    }
    const auto [last, count] = readers_[id];
    return count == 1 && !notes_[id].is_output && is_any<Reshape, Transpose>(last->op) ? last
                                                                                       : nullptr;
  }

  /// For a Reshape that is no view of its input. If it leads to a later Reshape that is one, the
  /// steps up to there are left out, and that one reads another view of the input.
  bool try_bypassing(const Step& first, TensorId input) {
    constexpr size_t longest_chain = 8;
    if (!is_any<Reshape>(first.op)) return false;
    ViewChain chain(info(input).shape);
    TensorIds bypassed{first.output};
    while (const Step* step = next_in_chain(bypassed.back())) {
      if (const auto* transpose = std::get_if<Transpose>(&step->op)) {
        if (!chain.transpose((*program_)[step->inputs[0]].info.shape, transpose->order))
          return false;
      } else if (const std::optional<ViewChain::Equivalent> views = chain.equivalent()) {
        const TensorInfo split = view_of(views->split, info(input)).value().info;
        if (view_of(step->op, view_of(views->transpose, split).value().info)) {
          for (const TensorId id : bypassed) notes_[id].is_bypassed = true;
          notes_[bypassed.back()].scheduled =
              add_alias(add_alias(input, views->split), views->transpose);
          return true;
        }
      }
      if (bypassed.size() == longest_chain) break;
      bypassed.push_back(step->output);
    }
    return false;
  }

  /// For a view that any strides allow. It has no step.
  TensorId add_alias(TensorId parent, Operator view) {
    const TensorId id = schedule_->add_tensor(info(parent));
    schedule_->try_alias(id, {parent, &schedule_->keep(std::move(view))});
    tensor(id).on_accelerator = on_accelerator(parent);
    return id;
  }

  void add_operator(ScheduledStep& step) {
    choose_offer(step);
    const Offer& offer = *step.offer;
    SmallVector<const TensorInfo*, 4> inputs;
    for (size_t i = 0; i < step.inputs.size(); ++i) {
      TensorId& input = step.inputs[i];
      const Layout layout = offer.input(i);
      input = tensor(input).constant != nullptr
                  ? constant_in_layout(step.step->inputs[i], layout, offer.on_accelerator)
                  : in_layout(input, layout, offer.on_accelerator, step.name);
      demand(input, layout);
      inputs.push_back(&info(input));
    }
    ScheduledTensor& output = tensor(step.output);
    output.on_accelerator = offer.on_accelerator;
    if (!notes_[step.step->output].is_output || !offer.output.accepts(output.info))
      output.info = arranged_output(offer.output, step.op(), inputs, output.info);
    if (const Carry* carry = notes_[step.step->output].carry) try_appending(*carry, step);
    demand(step.output, offer.output);
  }

  /// Gives the output of a Concat the strides of its first input, if that has room for the rest.
  void try_appending(const Carry& carry, ScheduledStep& step) {
    const auto* concat = std::get_if<Concat>(&step.op());
    if (concat == nullptr || step.inputs[0] != schedule_->inputs[carry.input] ||
        step.offer->algorithm == reference::algorithm || step.offer->output != Layout{}) {
      return;
    }
    ScheduledTensor& output = tensor(step.output);
    const TensorInfo& input = info(step.inputs[0]);
    const int axis = normalize_axis(concat->axis, input.rank());
    const bool fits = carry.room.axis == axis && carry.room.capacity >= output.info.shape[axis] &&
                      input.quantization == output.info.quantization;
    schedule_->carried[carry.output] = {axis, fits};
    if (!fits) return;
    output.info.strides = input.strides;
    output.is_external = true;
    step.in_place.resize(step.inputs.size());
    step.in_place[0] = true;
  }

  /// The tensor for that output, if it has been appended to in place or is its input unchanged.
  std::optional<TensorId> carried_in_place(size_t index) {
    const TensorId output = program_->outputs[index];
    const Carry* carry = notes_[output].carry;
    if (carry == nullptr || carry->output != index) return std::nullopt;
    if (schedule_->carried[index].is_in_place) return scheduled(output);
    if (!carry->is_kept || output != program_->inputs[carry->input]) return std::nullopt;
    schedule_->carried[index].is_in_place = true;
    const TensorId same = schedule_->add_tensor(info(scheduled(output)));
    tensor(same).is_external = true;
    return same;
  }

  void demand(TensorId id, const Layout& layout) {
    if (layout != Layout{}) tensor(id).demands.push_back(layout);
  }

  /// On the same side as its source.
  TensorId add_copy(TensorId source, const TensorInfo& layout, std::string_view name) {
    const TensorId copy = schedule_->add_tensor(layout);
    tensor(copy).on_accelerator = on_accelerator(source);
    if (layout.elements() == 0) return copy;
    ScheduledStep step{&inserted_copy, {source}, copy, {}, name};
    step.offer = offers_.best(on_accelerator(copy) ? *backend_ : backend_->host(), step);
    expect_copy_on(on_accelerator(copy), *step.offer, *backend_, layout);
    schedule_->steps.push_back(std::move(step));
    return copy;
  }

  /// The tensor on the other side. Later steps share it.
  TensorId transferred(TensorId id, std::string_view name) {
    if (const auto found = transfers_.find(id); found != transfers_.end()) return found->second;
    const TensorId source = in_layout(id, Layout::dense(), on_accelerator(id), name);
    const TensorId target = schedule_->add_tensor(dense(info(id)));
    demand(source, Layout::dense());
    demand(target, Layout::dense());
    tensor(target).on_accelerator = !on_accelerator(id);
    if (info(id).elements() > 0)
      schedule_->steps.push_back(
          {&inserted_copy, {source}, target, &ScheduledStep::transfer, name});
    return transfers_[id] = target;
  }

  /// Takes the number of a constant in the program, and gives one in the schedule.
  TensorId constant_in_layout(TensorId id, const Layout& layout, bool accelerated) {
    const ProgramTensor& source = (*program_)[id];
    const Accelerator* where = accelerated ? backend_->accelerator() : nullptr;
    std::optional<Tensor> copy =
        arranged_copy(source.constant.value(), source.whole, layout, where, *cache_);
    return copy ? schedule_->add_constant(schedule_->keep(std::move(*copy))) : scheduled(id);
  }

  /// A computed tensor itself if it is on that side and the layout accepts it, or else a copy,
  /// which later steps share.
  TensorId in_layout(TensorId id, const Layout& layout, bool accelerated, std::string_view name) {
    if (on_accelerator(id) != accelerated) id = transferred(id, name);
    if (layout.accepts(info(id))) return id;
    TensorIds& copies = copies_[id];
    for (const TensorId copy : copies) {
      if (layout.accepts(info(copy))) return copy;
    }
    copies.push_back(add_copy(id, layout.arrange(info(id)), name));
    return copies.back();
  }

  /// A tensor with the elements of that output of the program, whose memory can be handed to the
  /// caller.
  TensorId as_output(TensorId output) {
    const bool accelerated = backend_->accelerator() != nullptr;
    TensorId id = (*program_)[output].constant ? constant_in_layout(output, {}, accelerated)
                                               : in_layout(scheduled(output), {}, accelerated, "");
    const auto [owner, offset] = schedule_->root_of(id);
    const bool whole =
        info(id).is_dense() && offset == 0 && info(id).elements() == info(owner).elements();
    if (!whole || tensor(owner).is_external) id = add_copy(id, dense(info(id)), "");
    tensor(schedule_->root_of(id).owner).is_external = true;
    return id;
  }

  const Program* program_;
  const Backend* backend_;
  WeightCache* cache_;
  Schedule* schedule_;
  OfferCache offers_;
  std::vector<Note> notes_;
  std::vector<Readers> readers_;  // of the program's tensors, once they are needed
  std::map<TensorId, TensorIds> copies_;
  std::map<TensorId, TensorId> transfers_;
};

}  // namespace

void lay_out(const Program& program, std::span<const Carry> carries, const Backend& backend,
             WeightCache& cache, Schedule& schedule) {
  LayoutPass(program, carries, backend, cache, schedule).run();
}

}  // namespace tilewise
