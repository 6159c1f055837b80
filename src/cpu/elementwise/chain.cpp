// Cache blocking for a chain of elementwise steps. Each block of the tensors goes through the whole
// chain, by way of scratch, so the chain is one pass over memory and one barrier. The steps run
// their own routines, configured for the shape of a block.
#include "cpu/elementwise/chain.h"

#include <algorithm>

#include "core/strides.h"
#include "ops/reduction.h"
#include "ops/traits.h"

namespace tilewise::cpu {
namespace {

constexpr int64_t chain_block_elements = 6144;
constexpr int64_t largest_chain_block = 1 << 15;
/// A block keeps at least so many contiguous elements, for the sake of hardware prefetching.
constexpr int64_t shortest_block_run = 128;
constexpr int64_t widest_element = sizeof(double);

/// Whether it ends with a reduction of all axes that can be applied to each block, and then to
/// their results. A mean would weigh the blocks alike, and a block's product could overflow its
/// type.
bool reduces_in_parts(std::span<const Request> requests) {
  using enum Reduce::Function;
  const auto* reduce = std::get_if<Reduce>(&requests.back().op);
  return reduce != nullptr && is_among(reduce->function, {sum, min, max}) &&
         requests.back().output().elements() == 1;
}

/// A transposing step needs squarish blocks of its own, or it would use little of each cache line.
bool transposes(const Request& request) {
  const TensorInfo& output = request.output();
  int innermost = 0;
  for (const int64_t axis : memory_order(output)) {
    if (output.shape[static_cast<int>(axis)] > 1) innermost = static_cast<int>(axis);
  }
  return std::ranges::any_of(request.inputs, [&](const Operand& input) {
    return std::abs(broadcast_to(input.info, output.shape).strides[innermost]) > 1;
  });
}

/// The shape of a block, which is otherwise whole along the axes that are reduced. Nothing, if it
/// is too large for the cache.
std::optional<Dims> block_shape(std::span<const Request> requests) {
  const TensorInfo& whole = requests[0].output();
  const auto* reduce = std::get_if<Reduce>(&requests.back().op);
  const Dims kept = reduce != nullptr && !reduces_in_parts(requests)
                        ? kept_shape(*reduce, whole.shape)
                        : whole.shape;
  Dims block = whole.shape;
  int64_t elements = whole.elements();
  int64_t inner = elements;
  for (const int64_t each : memory_order(whole)) {
    const auto axis = static_cast<int>(each);
    inner /= whole.shape[axis];
    if (kept[axis] == 1) continue;
    elements /= block[axis];
    const int64_t wanted =
        std::max(chain_block_elements / elements, ceil_div(shortest_block_run, inner));
    block[axis] = even_part(block[axis], wanted);
    elements *= block[axis];
    if (block[axis] > 1) break;
  }
  return elements <= largest_chain_block ? std::optional(block) : std::nullopt;
}

/// The same step for a block, with all its tensors of the block's rank.
Request cut_to(const Dims& block, const Dims& whole, Request request) {
  for (Operand& input : request.inputs) {
    TensorInfo info = broadcast_to(input.info, whole);
    info.shape = block;
    input = info;
  }
  TensorInfo& output = request.outputs[0];
  if (auto* reduce = std::get_if<Reduce>(&request.op)) {
    output = spread_over_input(*reduce, output, whole);
    output.shape = kept_shape(*reduce, block);
    reduce->keep_dims = true;
  } else {
    output.shape = block;
  }
  return request;
}

/// The steps for a block. What each hands on is dense, in the order of the first one's output.
std::vector<Request> block_requests(const Dims& block, std::span<const Request> requests) {
  const TensorInfo& whole = requests[0].output();
  std::vector<Request> steps;
  for (const Request& request : requests) {
    Request step = cut_to(block, whole.shape, request);
    if (!steps.empty()) {
      TensorInfo& handed_on = steps.back().outputs[0];
      handed_on = in_order(handed_on, memory_order(whole));
      for (size_t i = 0; i < step.inputs.size(); ++i) {
        if (request.is_handed_on(i)) step.inputs[i] = handed_on;
      }
    }
    steps.push_back(std::move(step));
  }
  return steps;
}

class Chain {
 public:
  Chain(const Machine& machine, const Backend& serial, std::span<const Request> requests,
        const Dims& block, WeightCache& cache)
      : machine_(&machine), whole_(requests[0].output().shape), block_(block) {
    order_ = memory_order(requests[0].output());
    Dims last_block = block;
    for (int axis = 0; axis < block.size(); ++axis) {
      blocks_ *= ceil_div(whole_[axis], block[axis]);
      last_block[axis] = (whole_[axis] - 1) % block[axis] + 1;
    }
    steps_ = block_requests(block, requests);
    int64_t scratch_bytes = 0;
    // Each step has had an offer for the whole, and such offers take any sizes and strides.
    for (const bool is_last : {false, true}) {
      for (const Request& step : is_last ? block_requests(last_block, requests) : steps_) {
        routines_[is_last].push_back(serial.offers(step).at(0).configure(step, cache));
        scratch_bytes = std::max(scratch_bytes, routines_[is_last].back().workspace_bytes);
      }
    }
    if (reduces_in_parts(requests)) {
      const DType type = requests.back().output().type;
      const Request join{Reduce{std::get<Reduce>(requests.back().op).function, {0}},
                         {dense({type, {blocks_}})},
                         {dense({type, {}})}};
      join_parts_ = serial.offers(join).at(0).configure(join, cache);
      parts_ = workspace_.add<std::byte>(blocks_ * size_of(type));
      scratch_bytes = std::max(scratch_bytes, join_parts_.workspace_bytes);
    }
    scratch_ = workspace_.add<std::byte>(scratch_bytes, machine.threads());
    for (auto& buffer : handed_on_)
      buffer = workspace_.add<std::byte>(widest_element * product(block, 0, block.size()),
                                         machine.threads());
  }

  int64_t workspace_bytes() const { return workspace_.bytes(); }

  void operator()(const Call& call) const {
    machine_->pool.parallel_for(blocks_,
                                [&](int64_t index, int worker) { run_block(call, index, worker); });
    if (!join_parts_.run) return;
    const std::byte* parts = parts_.in(call.workspace);
    join_parts_.run({{&parts, 1}, call.outputs, scratch_.in(call.workspace)});
  }

 private:
  Dims corner_of(int64_t index) const {
    Dims corner = block_;
    for (int i = order_.size() - 1; i >= 0; --i) {
      const auto axis = static_cast<int>(order_[i]);
      const int64_t count = ceil_div(whole_[axis], block_[axis]);
      corner[axis] = index % count * block_[axis];
      index /= count;
    }
    return corner;
  }

  void run_block(const Call& call, int64_t index, int worker) const {
    const Dims corner = corner_of(index);
    bool is_last = false;
    for (int axis = 0; axis < corner.size(); ++axis)
      is_last |= corner[axis] + block_[axis] > whole_[axis];
    const auto start = [&](const TensorInfo& info) {
      return offset_of(corner, info.strides) * size_of(info.type);
    };
    const TensorInfo& whole_output = steps_.back().output();
    std::byte* output = join_parts_.run
                            ? parts_.in(call.workspace) + index * size_of(whole_output.type)
                            : call.outputs[0] + start(whole_output);
    auto given = call.inputs.begin();
    std::byte* result = nullptr;
    for (size_t i = 0; i < steps_.size(); ++i) {
      const Request& step = steps_[i];
      SmallVector<const std::byte*, 3> inputs;
      for (size_t j = 0; j < step.inputs.size(); ++j)
        inputs.push_back(step.is_handed_on(j) ? result : *given++ + start(step.input(j)));
      result = i + 1 < steps_.size() ? handed_on_[i % 2].in(call.workspace, worker) : output;
      routines_[is_last][i].run({inputs, {&result, 1}, scratch_.in(call.workspace, worker)});
    }
  }

  const Machine* machine_;
  Dims whole_;
  Dims block_;
  Dims order_;
  int64_t blocks_ = 1;
  std::vector<Request> steps_;
  /// For a whole block, and for the smaller one that may end an axis.
  std::array<std::vector<Routine>, 2> routines_;
  Routine join_parts_;  // if it reduces_in_parts()
  WorkspaceLayout workspace_;
  Scratch<std::byte> parts_;
  Scratch<std::byte> scratch_;
  std::array<Scratch<std::byte>, 2> handed_on_;
};

}  // namespace

std::optional<Offer> chain_offer(const Machine& machine, const Backend& serial,
                                 std::span<const Request> requests) {
  const TensorInfo& whole = requests[0].output();
  for (const Request& request : requests) {
    if (&request == &requests.back() && is_any<Reduce>(request.op)) break;
    if (request.output().shape != whole.shape || transposes(request)) return std::nullopt;
  }
  const std::optional<Dims> block = block_shape(requests);
  if (!block) return std::nullopt;
  const auto configure = [&machine, &serial, block = *block,
                          kept = std::vector(requests.begin(), requests.end())](
                             const Request& /*whole*/, WeightCache& cache) {
    Chain chain(machine, serial, kept, block, cache);
    const int64_t bytes = chain.workspace_bytes();
    return Routine{std::move(chain), bytes};
  };
  return Offer{.algorithm = "chain", .configure = configure, .cost = -1};
}

}  // namespace tilewise::cpu
