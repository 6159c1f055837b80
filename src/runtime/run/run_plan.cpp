#include "core/arithmetic.h"
#include "core/memory.h"
#include "ops/describe.h"
#include "runtime/plan/plan.h"
#include "runtime/run/transfer.h"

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

bool is_set(const Buffer& flag) {
  int32_t value = 0;
  flag.read(0, std::as_writable_bytes(std::span(&value, 1)));
  return value != 0;
}

}  // namespace

/// The memory and the stream of one run.
class Plan::Run {
 public:
  Run(const Plan& plan, const std::vector<Tensor>& inputs, const std::vector<Tensor>& outputs,
      RunContext& context, Stream* stream, const Buffer* overflow_flag)
      : plan_(&plan),
        inputs_(&inputs),
        outputs_(&outputs),
        context_(&context),
        stream_(stream),
        overflow_flag_(overflow_flag) {}

  void perform(const Action& action) const {
    const auto bytes = [&] { return bytes_spanned(plan_->report_.steps[action.step].outputs[0]); };
    switch (action.kind) {
      case Action::Kind::on_host: return run_on_host(action);
      case Action::Kind::on_accelerator: return enqueue(action);
      case Action::Kind::upload: {
        const Place target = place_of(action.output);
        return target.buffer->write(target.offset, {address_of(action.inputs[0]), bytes().size});
      }
      case Action::Kind::download: {
        const Place source = place_of(action.inputs[0]);
        return source.buffer->read(source.offset, {address_of(action.output), bytes().size});
      }
    }
  }

 private:
  void run_on_host(const Action& action) const {
    std::vector<const std::byte*>& addresses = context_->addresses;
    addresses.clear();
    for (const Location& input : action.inputs) addresses.push_back(address_of(input));
    std::byte* output = address_of(action.output);
    std::byte* scratch = context_->memory.get() + plan_->host_arena_bytes_;
    action.routine.run({addresses, {&output, 1}, scratch});
  }

  void enqueue(const Action& action) const {
    std::vector<Place>& places = context_->places;
    places.clear();
    for (const Location& input : action.inputs) places.push_back(place_of(input));
    const Place scratch{context_->blocks[0].buffer.get()};
    action.routine.enqueue({stream_, places, place_of(action.output), scratch, {overflow_flag_}});
  }

  const Tensor& tensor_of(const Location& location) const {
    if (location.region == Location::Region::input) return (*inputs_)[location.index];
    if (location.region == Location::Region::output) return (*outputs_)[location.index];
    return plan_->constants_[location.index];
  }

  std::byte* address_of(const Location& location) const {
    void* start = location.region == Location::Region::host_arena ? context_->memory.get()
                                                                  : tensor_of(location).raw_data();
    return static_cast<std::byte*>(start) + location.offset;
  }

  Place place_of(const Location& location) const {
    const Place start = location.region == Location::Region::device_arena
                            ? Place{context_->blocks[1 + location.index].buffer.get()}
                            : Buffer::place_of(tensor_of(location));
    return start + location.offset;
  }

  const Plan* plan_;
  const std::vector<Tensor>* inputs_;
  const std::vector<Tensor>* outputs_;
  RunContext* context_;
  Stream* stream_;
  const Buffer* overflow_flag_;
};

void Plan::reserve(RunContext& context) const {
  // What is too small goes first, so that it and its successor are never held at once.
  const int64_t bytes = checked_add(host_arena_bytes_, host_scratch_bytes_);
  if (context.bytes < bytes) {
    context.bytes = 0;
    context.memory.reset();
    context.memory = allocate_resident(bytes);
    context.bytes = bytes;
  }
  context.blocks.resize(std::max(context.blocks.size(), block_bytes_.size()));
  for (size_t i = 0; i < block_bytes_.size(); ++i) {
    RunContext::Block& block = context.blocks[i];
    if (block.buffer && block.bytes >= block_bytes_[i]) continue;
    block = {};
    block = {accelerator_->allocate(block_bytes_[i]), block_bytes_[i]};
  }
}

std::shared_ptr<const Buffer> Plan::take_overflow_flag(RunContext& context) const {
  if (!may_overflow_) return nullptr;
  if (context.overflow_flag) return std::move(context.overflow_flag);
  return accelerator_->upload(Tensor::from<int32_t>({}, {0}));
}

std::optional<std::vector<Tensor>> Plan::run(const std::vector<Tensor>& inputs, RunContext& context,
                                             const Stopwatch* stopwatch) const {
  reserve(context);
  std::vector<Tensor> outputs;
  outputs.reserve(outputs_.size());
  for (const TensorInfo& info : outputs_) outputs.push_back(allocate_on(info, accelerator_));

  std::shared_ptr<const Buffer> overflow_flag = take_overflow_flag(context);
  const bool timed = stopwatch != nullptr;
  const std::shared_ptr<Stream> stream =
      accelerator_ != nullptr ? accelerator_->stream(timed) : nullptr;
  const Run run(*this, inputs, outputs, context, stream.get(), overflow_flag.get());
  for (const Action& action : actions_) {
    if (action.kind == Action::Kind::upload || action.kind == Action::Kind::download) {
      stream->finish();
    }
    const StepReport& report = report_.steps[action.step];
    const Clock::time_point start = timed ? Clock::now() : Clock::time_point{};
    with_context([&] { return label_of(report.op, report.name); }, [&] { run.perform(action); });
    if (!timed) continue;
    stopwatch->steps[action.step].start = seconds_between(stopwatch->origin, start);
    stopwatch->steps[action.step].seconds = seconds_between(start, Clock::now());
  }
  if (stream) stream->finish();
  if (stream && timed) note_launches(*stream, *stopwatch);
  if (overflow_flag) {
    if (is_set(*overflow_flag)) return std::nullopt;
    context.overflow_flag = std::move(overflow_flag);
  }
  return outputs;
}

}  // namespace tilewise
