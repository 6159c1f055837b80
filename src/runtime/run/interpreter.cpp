#include "runtime/run/interpreter.h"

#include <algorithm>

#include "core/copy_elements.h"
#include "core/fail.h"
#include "ops/describe.h"
#include "runtime/run/transfer.h"

namespace tilewise {

class Interpreter::Bodies final : public BodyRunner {
 public:
  Bodies(Interpreter& interpreter, const Block& block) : run_(&interpreter), block_(&block) {}

  Data run_body(size_t index, const Data& arguments) override {
    throw_if_cancelled(*run_->is_cancelled_);
    const Body& body = enter(index, arguments);
    for (const Block& inner : block_->bodies[index]) run_->run_block(inner);
    Data outputs;
    outputs.reserve(body.outputs.size());
    for (const Value output : body.outputs) outputs.push_back(run_->read(output));
    return outputs;
  }

  std::vector<TensorInfo> infer_body(size_t index, const Data& arguments) override {
    const Body& body = enter(index, arguments);
    const Blocks& blocks = block_->bodies[index];
    std::unordered_map<int, TensorInfo> made;
    for (const Block& inner : blocks) {
      if (inner.node != nullptr) {
        for_each_node(*inner.node, [](const Node& node) {
          require(!is_loop(node), "the shapes in its body follow from a loop that must not run");
        });
      }
      if (inner.node != nullptr || &inner != &blocks.back()) {
        run_->run_block(inner);
        continue;
      }
      const Segment& segment = inner.segment;
      const SegmentTrace trace(segment, run_->specialization_->network().constants,
                               run_->arguments_of(segment));
      for (size_t i = 0; i < segment.outputs.size(); ++i)
        made[segment.outputs[i].id] = trace.program()[trace.program().outputs[i]].info;
    }
    for (const Value output : body.outputs) {
      if (made.contains(output.id)) continue;
      const Datum given = run_->read(output);
      const auto* tensor = std::get_if<Tensor>(&given);
      made[output.id] = tensor != nullptr ? tensor->info() : TensorInfo{};
    }
    std::vector<TensorInfo> infos;
    infos.reserve(body.outputs.size());
    for (const Value output : body.outputs) infos.push_back(made[output.id]);
    return infos;
  }

 private:
  const Body& enter(size_t index, const Data& arguments) const {
    const Body& body = block_->node->bodies[index];
    for (size_t i = 0; i < body.inputs.size(); ++i) run_->write(body.inputs[i], arguments[i]);
    return body;
  }

  Interpreter* run_;
  const Block* block_;
};

Interpreter::Interpreter(const Specialization& specialization, const Backend& backend,
                         Planner& planner, RunContext& context, const RunRequest& request)
    : specialization_(&specialization),
      backend_(&backend),
      planner_(&planner),
      context_(&context),
      request_(&request),
      is_cancelled_(request.is_cancelled != nullptr ? request.is_cancelled : &never_cancelled_) {}

std::vector<Tensor> Interpreter::run(const Inputs& inputs) && {
  const Network& network = specialization_->network();
  variables_.reserve(network.inputs.size());
  for (size_t i = 0; i < network.inputs.size(); ++i)
    write(network.inputs[i], inputs.at(network.input_ports[i].name));
  for (const KeptValue& kept : request_->kept) {
    const auto port = std::ranges::find(network.input_ports, kept.input, &Port::name);
    const bool is_input = port != network.input_ports.end();  // and not a default
    kept_inputs_.push_back(is_input ? network.inputs[port - network.input_ports.begin()] : Value{});
    if (kept.tensor) variables_.at(kept_inputs_.back().id).kept_by = &kept;
  }

  const Blocks& blocks = specialization_->blocks();
  for (const Block& block : blocks) {
    if (&block == &blocks.back()) break;
    run_block(block, carries_of(block.segment));
    for (const Value value : block.last_uses) variables_.erase(value.id);
  }
  const Segment& last = blocks.back().segment;
  if (request_->runs_last_segment) return run_segment(last, carries_of(last));
  plan(last, arguments_of(last), HalfStorage::narrow, carries_of(last).carries);
  if (request_->observer != nullptr) request_->observer->segment_done();
  return {};
}

Datum Interpreter::read(Value value) const {
  if (value == Value{}) return {};
  const auto found = variables_.find(value.id);
  if (found != variables_.end()) return found->second.value;
  return specialization_->network().constants.at(value.id);
}

void Interpreter::run_block(const Block& block, const SegmentCarries& carries) {
  if (block.node != nullptr) return execute(block);
  const std::vector<Value>& values = block.segment.outputs;
  std::vector<Tensor> outputs = run_segment(block.segment, carries);
  for (size_t i = 0; i < outputs.size(); ++i) write(values[i], std::move(outputs[i]));
  for (size_t i = 0; i < carries.values.size(); ++i)
    variables_.at(values[carries.carries[i].output].id).kept_by = carries.values[i];
}

Interpreter::SegmentCarries Interpreter::carries_of(const Segment& segment) const {
  const Network& network = specialization_->network();
  const auto input_index = [&](Value value) -> size_t {
    return std::ranges::find(segment.inputs, value, &Segment::Input::value) -
           segment.inputs.begin();
  };
  SegmentCarries found;
  for (size_t index = 0; index < request_->kept.size(); ++index) {
    KeptValue& kept = request_->kept[index];
    const Value next = network.outputs[kept.output];
    const size_t output = segment.is_last
                              ? specialization_->position_of(kept.output)
                              : std::ranges::find(segment.outputs, next) - segment.outputs.begin();
    // An earlier segment may have made the next value already.
    size_t input = input_index(next);
    if (input == segment.inputs.size()) input = input_index(kept_inputs_[index]);
    if (output == segment.outputs.size() || input == segment.inputs.size() ||
        segment.inputs[input].by_value ||
        std::ranges::count(found.carries, output, &Carry::output) > 0) {
      continue;
    }
    const bool is_kept = variables_.at(segment.inputs[input].value.id).kept_by == &kept;
    found.carries.push_back({input, output, is_kept, is_kept ? kept.room : Room{}});
    found.values.push_back(&kept);
  }
  return found;
}

void Interpreter::execute(const Block& block) {
  const Node& node = *block.node;
  Data inputs;
  inputs.reserve(node.inputs.size());
  for (const Value input : node.inputs) inputs.push_back(read(input));
  Bodies bodies(*this, block);
  Data outputs = with_context([&] { return label_of(node.kind, node.name); },
                              [&] { return node.execute(inputs, bodies); });
  for (size_t i = 0; i < node.outputs.size(); ++i) write(node.outputs[i], std::move(outputs[i]));
}

std::vector<Tensor> Interpreter::arguments_of(const Segment& segment) {
  std::vector<Tensor> arguments;
  arguments.reserve(segment.inputs.size());
  for (const Segment::Input& input : segment.inputs) {
    Variable& variable = variables_.at(input.value.id);
    auto& tensor = std::get<Tensor>(variable.value);
    if (!is_aligned(tensor)) tensor = tensor.clone();
    if (!input.by_value) {
      arguments.push_back(variable.on_accelerator ? *variable.on_accelerator
                                                  : compacted_for(tensor, backend_->accelerator()));
      continue;
    }
    if (!tensor.is_on_host()) {
      if (is_on(tensor, backend_->accelerator())) variable.on_accelerator = tensor;
      tensor = tensor.to_host();
    }
    arguments.push_back(tensor);
  }
  return arguments;
}

const HostMapping* Interpreter::mapping() const {
  return request_->kept.empty() ? HostMapping::of(backend_->accelerator()) : nullptr;
}

void Interpreter::upload(const Segment& segment, std::vector<Tensor>& arguments) {
  const Accelerator* where = backend_->accelerator();
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (segment.inputs[i].by_value || is_on(arguments[i], where)) continue;
    std::optional<Tensor> mapped;
    if (arguments[i].is_on_host() && mapping() != nullptr)
      mapped = mapping()->map_input(arguments[i]);
    arguments[i] = mapped ? *mapped : moved_to(arguments[i], where);
    variables_.at(segment.inputs[i].value.id).on_accelerator = arguments[i];
  }
}

std::shared_ptr<const Plan> Interpreter::plan(const Segment& segment,
                                              std::span<const Tensor> arguments,
                                              HalfStorage storage, std::span<const Carry> carries) {
  const PlanRequest request{&segment, &specialization_->network().constants, arguments,
                            storage,  specialization_->has_one_shape(),      carries};
  RunObserver* observer = request_->observer;
  if (observer == nullptr) return planner_->plan(request, context_->plan_key);
  std::shared_ptr<const Plan> made = planner_->plan_anew(
      request, context_->plan_key,
      [&](const Schedule& schedule) { observer->scheduled(request, schedule); });
  observer->planned(*made);
  return made;
}

std::vector<Tensor> Interpreter::outputs_for(const Plan& plan, std::span<const Tensor> arguments,
                                             std::span<const Tensor* const> destinations,
                                             std::span<const Carry> carries,
                                             const HostMapping* mapping) const {
  const Accelerator* where = backend_->accelerator();
  const auto can_write_to = [&](const Tensor& destination) {
    const auto overlaps = [&](const Tensor& other) { return may_overlap(destination, other); };
    const auto overlaps_other = [&](const Tensor* other) {
      return other != nullptr && other != &destination && overlaps(*other);
    };
    return is_on(destination, where) && destination.info().is_dense() && is_aligned(destination) &&
           std::ranges::none_of(arguments, overlaps) &&
           std::ranges::none_of(destinations, overlaps_other);
  };
  std::vector<Tensor> outputs;
  outputs.reserve(plan.outputs().size());
  for (const TensorInfo& info : plan.outputs()) {
    const size_t index = outputs.size();
    const Tensor* destination = index < destinations.size() ? destinations[index] : nullptr;
    if (destination != nullptr) {
      const TensorInfo& given = destination->info();
      require(given.type == info.type && given.shape == info.shape &&
                  given.quantization == info.quantization,
              "the output \"{}\" is {}, but the tensor that is to receive it is {}",
              specialization_->output_name(index), info, given);
    }
    if (plan.carried(index).is_in_place) {
      const Carry& carry = *std::ranges::find(carries, index, &Carry::output);
      outputs.push_back(view_of(arguments[carry.input], {info}));
      continue;
    }
    const auto is_this = [&](const KeptValue& kept) {
      return specialization_->position_of(kept.output) == index;
    };
    const bool is_direct = destination != nullptr && can_write_to(*destination) &&
                           std::ranges::none_of(request_->kept, is_this);
    if (destination == nullptr && mapping != nullptr) {
      const std::optional<Tensor> mapped = mapping->map_output(info);
      outputs.push_back(mapped ? *mapped : allocate_on(info, where));
      continue;
    }
    if (is_direct || where != nullptr) {
      outputs.push_back(is_direct ? *destination : allocate_on(info, where));
      continue;
    }
    const std::shared_ptr<std::byte> memory = context_->outputs.allocate(bytes_of(info));
    outputs.push_back(Tensor::borrow(info, memory.get(), memory));
  }
  return outputs;
}

std::vector<Tensor> Interpreter::run_segment(const Segment& segment,
                                             const SegmentCarries& carries) {
  throw_if_cancelled(*is_cancelled_);
  std::vector<Tensor> arguments = arguments_of(segment);
  std::span<const Tensor* const> destinations;
  if (segment.is_last) destinations = request_->destinations;
  const HostMapping* output_mapping = segment.is_last && request_->downloads ? mapping() : nullptr;

  std::vector<Tensor> outputs;
  for (const HalfStorage storage : {HalfStorage::narrow, HalfStorage::wide}) {
    const std::shared_ptr<const Plan> current = plan(segment, arguments, storage, carries.carries);
    upload(segment, arguments);
    outputs.clear();
    outputs = outputs_for(*current, arguments, destinations, carries.carries, output_mapping);
    RunObserver* observer = request_->observer;
    const bool is_sound = current->run(arguments, outputs, *context_, *is_cancelled_,
                                       observer != nullptr ? observer->stopwatch() : nullptr);
    if (observer != nullptr) observer->segment_done();
    if (!is_sound) continue;
    for (size_t i = 0; i < carries.values.size(); ++i) {
      const Carried& outcome = current->carried(carries.carries[i].output);
      const bool passes_on = outcome.is_in_place && outcome.appended_axis == Carried::no_axis &&
                             segment.inputs[carries.carries[i].input].value !=
                                 kept_inputs_[carries.values[i] - request_->kept.data()];
      if (!passes_on) carries.values[i]->outcome = outcome;
    }
    break;
  }
  for (KeptValue& kept : segment.is_last ? request_->kept : std::span<KeptValue>())
    kept.next = outputs[specialization_->position_of(kept.output)];

  for (size_t i = 0; i < destinations.size(); ++i) {
    if (destinations[i] == nullptr || may_overlap(*destinations[i], outputs[i])) continue;
    copy_tensor(*backend_, outputs[i], *destinations[i]);
    outputs[i] = *destinations[i];
  }
  if (output_mapping != nullptr) {
    for (Tensor& output : outputs) output = output_mapping->unmap_output(output);
  }
  return outputs;
}

}  // namespace tilewise
