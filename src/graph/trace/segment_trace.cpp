#include "graph/trace/segment_trace.h"

#include <algorithm>

#include "core/prefetch.h"

namespace tilewise {

SegmentTrace::SegmentTrace(const Segment& segment, const Constants& constants,
                           std::span<const Tensor> inputs)
    : segment_(&segment), tracer_(constants, segment.must_fold) {
  Program& program = writer().program();
  program.feeds_later_segments = !segment.is_last;
  for (size_t i = 0; i < inputs.size(); ++i) {
    program.inputs.push_back(writer().position().tensor);
    tracer_.bind(segment.inputs[i].value, add_input(i, inputs[i]));
  }
  end_of_inputs_ = writer().position();

  nodes_.reserve(segment.nodes.size());
  for (const Node* node : segment.nodes) {
    TracedNode& traced = nodes_.emplace_back();
    traced.reads = tracer_.tensors_of(node->inputs);
    if (!node->bodies.empty()) {
      for (const Value value : outer_values_read(*node))
        traced.reads.push_back(tracer_.tensor_of(value));
    }
    traced.begin = writer().position();
    tracer_.trace(*node);
    traced.end = writer().position();
    traced.outputs = tracer_.tensors_of(node->outputs);
  }
  for (const Value output : segment.outputs) program.outputs.push_back(tracer_.tensor_of(output));
}

TensorId SegmentTrace::add_input(size_t index, const Tensor& tensor) {
  const TensorId id = writer().add_tensor(tensor.info());
  return segment_->inputs[index].by_value ? writer().add_constant(tensor.clone()) : id;
}

void SegmentTrace::prefetch_after(size_t retraced) const {
  constexpr int most = 4;  // of a node's tensors or steps
  const Program& traced = program();
  const auto for_each_tensor = [&](const TracedNode& node, const auto& visit) {
    for (const TensorId id :
         std::span(node.reads).first(std::min<size_t>(node.reads.size(), most))) {
      if (id != absent) visit(traced[id]);
    }
    for (TensorId id = node.begin.tensor; id < std::min(node.end.tensor, node.begin.tensor + most);
         ++id)
      visit(traced[id]);
  };
  if (retraced + 9 < last_retraced_.size()) prefetch(nodes_[last_retraced_[retraced + 9]]);
  if (retraced + 6 < last_retraced_.size()) {
    const size_t index = last_retraced_[retraced + 6];
    const TracedNode& node = nodes_[index];
    for_each_tensor(node, [](const ProgramTensor& tensor) { prefetch_description(tensor); });
    if (node.twin == nullptr) {
      prefetch(*segment_->nodes[index]);
      for (int step = node.begin.step; step < std::min(node.end.step, node.begin.step + most);
           ++step)
        prefetch(traced.steps[step]);
    }
  }
  if (retraced + 2 < last_retraced_.size()) {
    for_each_tensor(nodes_[last_retraced_[retraced + 2]], [](const ProgramTensor& tensor) {
      if (tensor.constant && tensor.info.type == DType::i64)
        prefetch_line(tensor.constant->raw_data());
    });
  }
}

void SegmentTrace::retrace(std::span<const Tensor> inputs, const Assumptions& assumptions) {
  if (!std::exchange(has_found_twins_, true)) find_twins(*segment_, program(), nodes_);
  tracer_.reset_counts();
  writer().overwrite({}, end_of_inputs_, assumptions);
  for (size_t i = 0; i < inputs.size(); ++i) add_input(i, inputs[i]);

  const auto has_changed = [&](TensorId id) { return id != absent && writer().has_changed(id); };
  size_t retraced = 0;
  for (size_t index = 0; index < nodes_.size(); ++index) {
    TracedNode& traced = nodes_[index];
    if (std::ranges::none_of(traced.reads, has_changed)) continue;
    prefetch_after(retraced);
    if (retraced == last_retraced_.size()) last_retraced_.emplace_back();
    last_retraced_[retraced++] = index;
    writer().overwrite(traced.begin, traced.end, assumptions);
    if (traced.twin != nullptr && matches_twin(traced, writer())) {
      writer().copy_from(traced.twin->begin);
      continue;
    }
    traced.twin = nullptr;
    const Node& node = *segment_->nodes[index];
    const TensorIds outputs = tracer_.lower(node, {traced.reads.data(), node.inputs.size()});
    if (outputs != traced.outputs || writer().position() != traced.end) throw Diverged{};
  }
}

}  // namespace tilewise
