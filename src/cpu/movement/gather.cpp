// Gather, GatherElements and ScatterElements. Each pairs the elements of a plain tensor with
// x[place + index * stride]. They differ in the axes along which the place and the index stand
// still, and in the direction of the copy.
#include <atomic>

#include "core/element.h"
#include "core/strides.h"
#include "cpu/blocks.h"
#include "cpu/movement/strided_copy.h"
#include "cpu/offers.h"
#include "ops/indexing.h"

namespace tilewise::cpu {
namespace {

constexpr int64_t gathered_bytes = 32 << 10;

enum class Direction : uint8_t { gather, scatter };

/// The strides of x and of the indices, along each axis of the plain tensor.
struct Walk {
  int axis = 0;  ///< of x, which the indices are for
  Dims x{};
  Dims indices{};
};

Walk walk_by_elements(const TensorInfo& x, const TensorInfo& indices, int axis) {
  Walk walk{normalize_axis(axis, x.rank()), x.strides, indices.strides};
  walk.x[walk.axis] = 0;
  return walk;
}

Walk walk_by_slices(const TensorInfo& x, const TensorInfo& indices, int axis) {
  Walk walk{normalize_axis(axis, x.rank()), x.strides,
            Dims::filled(x.rank() - 1 + indices.rank(), 0)};
  walk.x.erase(walk.axis);
  for (int i = 0; i < indices.rank(); ++i) {
    walk.x.insert(walk.axis, 0);
    walk.indices[walk.axis + i] = indices.strides[i];
  }
  return walk;
}

/// The copy between a plain tensor, which is not empty, and the indexed elements of x.
class IndexedCopy {
 public:
  IndexedCopy(const TypedKernels& kernels, Direction direction, Microkernel<IndexedRuns> kernel,
              const TensorInfo& plain, const TensorInfo& x, const TensorInfo& indices,
              const Walk& walk)
      : look_up_(indices.type == DType::i32 ? kernels.look_up_int32 : kernels.look_up_int64),
        kernel_(kernel),
        direction_(direction),
        indices_(indices),
        size_(size_of(plain.type)),
        axis_{x.shape[walk.axis], x.strides[walk.axis]},
        blocks_(plain.shape, {plain.strides, walk.x, walk.indices}, gathered_bytes / size_) {}

  int64_t tasks() const { return blocks_.tasks(); }

  /// False, if an index is out of range.
  bool run(int64_t task, const std::byte* source, const std::byte* indices,
           std::byte* target) const {
    bool succeeded = true;
    blocks_.for_each_in(task, [&](const Blocks::Block& block) {
      succeeded = succeeded && copy_block(block, source, indices, target);
    });
    return succeeded;
  }

  /// Throws for the first that is out of range, whichever task met one.
  void check(const std::byte* indices) const {
    for_each_index(indices_.shape, [&](const Dims& place) {
      const std::byte* index =
          indices + offset_of(place, indices_.strides) * size_of(indices_.type);
      checked_index(load_as<int64_t>(indices_.type, index), axis_.size);
    });
  }

 private:
  enum : uint8_t { plain_tensor, indexed_tensor, index_tensor };

  /// If each row of the block is one contiguous run at one index, the kernel goes down the rows.
  /// Otherwise it goes along each, and rows that have the same indices share their offsets.
  bool copy_block(const Blocks::Block& block, const std::byte* source, const std::byte* indices,
                  std::byte* target) const {
    const bool has_runs = blocks_.column_stride(index_tensor) == 0 &&
                          blocks_.column_stride(plain_tensor) == 1 &&
                          blocks_.column_stride(indexed_tensor) == 1;
    const auto step = [&](int tensor) {
      return has_runs ? blocks_.row_stride(tensor) : blocks_.column_stride(tensor);
    };
    const int64_t length = has_runs ? block.rows : block.columns;
    const bool gathers = direction_ == Direction::gather;
    std::array<int64_t, 512> offsets;
    const int64_t rows = has_runs ? 1 : block.rows;
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t first = 0; first < length; first += std::ssize(offsets)) {
        const int64_t count = std::min<int64_t>(std::ssize(offsets), length - first);
        const auto start = [&](int tensor) {
          return block.start[tensor] + row * blocks_.row_stride(tensor) + first * step(tensor);
        };
        const bool has_offsets =
            row > 0 && count == length && blocks_.row_stride(index_tensor) == 0;
        if (!has_offsets &&
            !look_up_({indices + start(index_tensor) * size_of(indices_.type), step(index_tensor),
                       count, axis_, step(indexed_tensor), offsets.data()})) {
          return false;
        }
        kernel_({offsets.data(), count, has_runs ? block.columns : 1, step(plain_tensor),
                 source + start(gathers ? indexed_tensor : plain_tensor) * size_,
                 target + start(gathers ? plain_tensor : indexed_tensor) * size_});
      }
    }
    return true;
  }

  bool (*look_up_)(const IndexLookup&);
  Microkernel<IndexedRuns> kernel_;
  Direction direction_;
  TensorInfo indices_;
  int64_t size_;
  Extent axis_;
  Blocks blocks_;
};

Routine configure_gather(const Machine& machine, const Request& request) {
  const TensorInfo& x = request.input(0);
  const TensorInfo& indices = request.input(1);
  const auto* by_elements = std::get_if<GatherElements>(&request.op);
  const Walk walk = by_elements != nullptr
                        ? walk_by_elements(x, indices, by_elements->axis)
                        : walk_by_slices(x, indices, std::get<Gather>(request.op).axis);
  const TypedKernels& kernels = machine.typed_kernels;
  const IndexedCopy gather(kernels, Direction::gather, kernels.gather(size_of(x.type)),
                           request.output(), x, indices, walk);
  return {[gather, table = request.inputs[0].constant, &machine](const Call& call) {
    const auto* input = table ? static_cast<const std::byte*>(table->raw_data()) : call.inputs[0];
    std::atomic<bool> failed = false;
    machine.pool.parallel_for(gather.tasks(), [&](int64_t task, int /*worker*/) {
      if (!gather.run(task, input, call.inputs[1], call.outputs[0])) failed = true;
    });
    if (failed) gather.check(call.inputs[1]);
  }};
}

Microkernel<IndexedRuns> scatter_kernel(const Machine& machine, const Request& request) {
  const std::optional<Binary::Function>& combine = std::get<ScatterElements>(request.op).combine;
  const DType type = request.output().type;
  return combine ? machine.typed_kernels.scatter_joining(*combine, type)
                 : machine.typed_kernels.scatter(size_of(type));
}

Routine configure_scatter(const Machine& machine, const Request& request) {
  const TensorInfo& output = request.output();
  const TensorInfo& indices = request.input(1);
  const Walk walk = walk_by_elements(output, indices, std::get<ScatterElements>(request.op).axis);
  const StridedCopy copy(machine, request.input(0), output);
  const IndexedCopy scatter(machine.typed_kernels, Direction::scatter,
                            scatter_kernel(machine, request), request.input(2), output, indices,
                            walk);
  return {[=](const Call& call) {
    copy.run(call.inputs[0], call.outputs[0]);
    // In turn, so that several updates to one element come in their order.
    for (int64_t task = 0; task < scatter.tasks(); ++task) {
      if (!scatter.run(task, call.inputs[2], call.inputs[1], call.outputs[0]))
        scatter.check(call.inputs[1]);
    }
  }};
}

/// A constant counts as packed, so that a large table is read where it lies, however aligned.
Offers gather_offers(const Machine& machine, const Request& request) {
  const Layout input = request.inputs[0].constant ? Layout::packed() : Layout{};
  return sole_offer(machine, "gather", {input}, {}, configure_gather);
}

}  // namespace

Offers typed_offers(const Machine& machine, const Gather& /*op*/, const Request& request) {
  return gather_offers(machine, request);
}

Offers typed_offers(const Machine& machine, const GatherElements& /*op*/, const Request& request) {
  return gather_offers(machine, request);
}

Offers typed_offers(const Machine& machine, const ScatterElements& /*op*/, const Request& request) {
  if (scatter_kernel(machine, request) == nullptr || request.input(2).elements() == 0) return {};
  return sole_offer(machine, "scatter", {}, {}, configure_scatter);
}

}  // namespace tilewise::cpu
