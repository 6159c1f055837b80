#include "core/arithmetic.h"
#include "core/memory.h"
#include "ops/describe.h"
#include "runtime/plan/plan.h"

namespace tilewise {
namespace {

using Clock = std::chrono::steady_clock;

double seconds_between(Clock::time_point start, Clock::time_point end) {
  return std::chrono::duration<double>(end - start).count();
}

/// Hands out the stream's intervals to the launches, which are in the same order.
void note_launches(const Stream& stream, const Stopwatch& stopwatch) {
  const std::vector<Stream::Interval> intervals = stream.intervals();
  size_t next = 0;
  for (StepReport& step : stopwatch.steps) {
    if (step.launches.empty()) continue;
    step.seconds = 0;
    for (LaunchReport& launch : step.launches) {
      const Stream::Interval& interval = intervals.at(next++);
      launch.start = seconds_between(stopwatch.origin, interval.start);
      launch.seconds = interval.seconds;
      step.seconds += interval.seconds;
    }
    step.start = step.launches[0].start;
  }
}

/// Memory that has had to grow is likely to grow again, as a text does.
int64_t with_headroom(int64_t needed, int64_t held) {
  return held > 0 ? std::max(needed, held + held / 2) : needed;
}

}  // namespace

void throw_if_cancelled(const std::function<bool()>& is_cancelled) {
  if (is_cancelled && is_cancelled()) fail(ErrorKind::cancelled, "the run was cancelled");
}

/// The memory and the stream of one run.
class Plan::Run {
 public:
  Run(const Plan& plan, std::span<const Tensor> inputs, std::span<const Tensor> outputs,
      RunContext& context, bool timed)
      : plan_(&plan), inputs_(inputs), outputs_(outputs), context_(&context) {
    if (plan.accelerator_ == nullptr) return;
    if (plan.fault_count_ > 0) {
      faults_ = std::exchange(context.faults, {});
      if (faults_.count() < plan.fault_count_) faults_ = {*plan.accelerator_, plan.fault_count_};
    }
    stream_ = plan.accelerator_->stream(timed);
    context.repeats = std::exchange(context.last_plan, &plan) == &plan ? context.repeats + 1 : 0;
    if (context.repeats > 1) stream_->expect_repeats();
    last_wait_ = Clock::now();
  }

  const Stream* stream() const { return stream_.get(); }

  /// Waits for the accelerator, and throws if one of its kernels has met bad data. False if a
  /// float16 tensor has overflowed.
  bool wait() {
    if (!stream_) return true;
    stream_->finish();
    const Clock::time_point now = Clock::now();
    const double seconds = seconds_between(std::exchange(last_wait_, now), now);
    // A short wait is mostly latency, so it gives only a lower bound on the pace.
    constexpr double long_enough_to_measure = 1e-3;
    const double pace = std::exchange(queued_work_, 0) / std::max(seconds, long_enough_to_measure);
    if (pace > context_->work_per_second || (pace > 0 && seconds > long_enough_to_measure))
      context_->work_per_second = pace;
    return check_faults();
  }

  /// What has been enqueued cannot be cancelled, so a run that may be must not get far ahead.
  bool is_far_ahead() const {
    constexpr double longest_queue_seconds = 0.05;
    return queued_work_ > longest_queue_seconds * context_->work_per_second;
  }

  void perform(const Action& action) {
    const auto bytes = static_cast<size_t>(action.work);
    switch (action.kind) {
      case Action::Kind::on_host: return run_on_host(action);
      case Action::Kind::on_accelerator: return enqueue(action);
      case Action::Kind::upload: {
        const Place target = place_of(action.output);
        return target.buffer->write(target.offset, {address_of(action.inputs[0]), bytes});
      }
      case Action::Kind::download: {
        const Place source = place_of(action.inputs[0]);
        return source.buffer->read(source.offset, {address_of(action.output), bytes});
      }
    }
  }

  /// After a last wait() that has found nothing.
  void keep_fault_buffer() {
    if (faults_.count() > 0) context_->faults = std::move(faults_);
  }

 private:
  bool check_faults() const {
    const std::vector<DeviceFault> faults = faults_.read();
    if (faults.empty()) return true;
    // An overflow may be the cause of the other faults.
    if (faults[0].is_raised != 0) return false;
    for (const Action& action : plan_->actions_) {
      const DeviceFault& fault = faults[action.fault];
      if (fault.is_raised == 0) continue;
      with_context([&] { return label_of(action.op, action.name); },
                   [&] { action.routine->explain_fault(fault.value); });
    }
    return true;
  }

  void run_on_host(const Action& action) const {
    std::vector<const std::byte*>& addresses = context_->addresses;
    addresses.clear();
    for (const Location& input : action.inputs) addresses.push_back(address_of(input));
    std::byte* output = address_of(action.output);
    std::byte* scratch = context_->memory.get() + plan_->host_arena_bytes_;
    action.routine->run({addresses, {&output, 1}, scratch});
  }

  void enqueue(const Action& action) {
    std::vector<Place>& places = context_->places;
    places.clear();
    for (const Location& input : action.inputs) places.push_back(place_of(input));
    const Place scratch{context_->blocks[0].buffer.get()};
    action.routine->enqueue({stream_.get(), places, place_of(action.output), scratch,
                             faults_.place(0), faults_.place(action.fault)});
    queued_work_ += static_cast<double>(action.work);
  }

  const Tensor& port_at(const Location& location) const {
    return (location.region == Location::Region::input ? inputs_ : outputs_)[location.index];
  }

  std::byte* address_of(const Location& location) const {
    switch (location.region) {
      case Location::Region::host_arena: return context_->memory.get() + location.offset;
      case Location::Region::constant:
        return plan_->constants_[location.index].address + location.offset;
      default: return static_cast<std::byte*>(port_at(location).raw_data()) + location.offset;
    }
  }

  Place place_of(const Location& location) const {
    switch (location.region) {
      case Location::Region::device_arena:
        return {context_->blocks[1 + location.index].buffer.get(), location.offset};
      case Location::Region::constant:
        return plan_->constants_[location.index].place + location.offset;
      default: return Buffer::place_of(port_at(location)) + location.offset;
    }
  }

  const Plan* plan_;
  std::span<const Tensor> inputs_;
  std::span<const Tensor> outputs_;
  RunContext* context_;
  FaultBuffer faults_;
  std::shared_ptr<Stream> stream_;  // after the faults, so that it waits before those go
  Clock::time_point last_wait_;
  double queued_work_ = 0;
};

MemoryCharge Plan::reserve(RunContext& context) const {
  const int64_t bytes = checked_add(host_arena_bytes_, host_scratch_bytes_);
  const bool is_shared = accelerator_ != nullptr && accelerator_->shares_host_memory();
  MemoryCharge charge = MemoryLimit::charge(
      is_shared ? checked_add(memory_.arena_bytes, memory_.scratch_bytes) : bytes);
  // What is too small goes first, so that it and its successor are never held at once.
  if (context.bytes < bytes) {
    const int64_t held = std::exchange(context.bytes, 0);
    // Pages cost nothing until they are touched, while a new block must fault all of its own in.
    const int64_t ample =
        held > 0 ? std::max(with_headroom(bytes, held), std::min<int64_t>(4 * bytes, 256 << 20))
                 : bytes;
    const int64_t taken = MemoryLimit::has_room(ample - bytes) ? ample : bytes;
    context.memory.reset();
    context.memory = MemoryLimit::lifted([&] { return allocate_resident(taken); });
    context.bytes = taken;
  }
  context.blocks.resize(std::max(context.blocks.size(), block_bytes_.size()));
  for (size_t i = 0; i < block_bytes_.size(); ++i) {
    RunContext::DeviceBlock& block = context.blocks[i];
    if (block.buffer && block.bytes >= block_bytes_[i]) continue;
    const int64_t ample = with_headroom(block_bytes_[i], block.bytes);
    const bool has_room = ample <= accelerator_->largest_allocation() / 8 &&
                          (!is_shared || MemoryLimit::has_room(ample - block_bytes_[i]));
    const int64_t taken = has_room ? ample : block_bytes_[i];
    block = {};
    block = {MemoryLimit::lifted([&] { return accelerator_->allocate(taken); }), taken};
  }
  return charge;
}

bool Plan::run(std::span<const Tensor> inputs, std::span<const Tensor> outputs, RunContext& context,
               const std::function<bool()>& is_cancelled, const Stopwatch* stopwatch) const {
  const MemoryCharge arena = reserve(context);
  const bool timed = stopwatch != nullptr;
  Run run(*this, inputs, outputs, context, timed);
  for (const Action& action : actions_) {
    const bool must_wait = !action.routine || (is_cancelled && run.is_far_ahead());
    if (must_wait && !run.wait()) return false;
    throw_if_cancelled(is_cancelled);
    const Clock::time_point start = timed ? Clock::now() : Clock::time_point{};
    with_context([&] { return label_of(action.op, action.name); }, [&] { run.perform(action); });
    if (!timed) continue;
    stopwatch->steps[action.step].start = seconds_between(stopwatch->origin, start);
    stopwatch->steps[action.step].seconds = seconds_between(start, Clock::now());
  }
  if (!run.wait()) return false;
  if (timed && run.stream() != nullptr) note_launches(*run.stream(), *stopwatch);
  run.keep_fault_buffer();
  return true;
}

}  // namespace tilewise
