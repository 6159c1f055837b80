// Gather, GatherElements and ScatterElements. Each pairs the elements of a plain tensor with
// x[place + index * stride]. They differ in the axes along which the place and the index stand
// still, and in the direction of the copy.
#include <atomic>
#include <cstring>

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

/// A row of the plain tensor. The strides are in elements, and the source may have any alignment.
struct Row {
  int64_t count;
  std::byte* target;
  int64_t target_stride;
  const std::byte* source;
  int64_t source_stride;
  const std::byte* indices;
  int64_t index_stride;
  int64_t axis_size;
  int64_t axis_stride;
};

/// It gives up at an index that is out of range, and returns false.
template <Direction Way, int64_t Size, typename Index>
bool copy_indexed_row(Row row) {
  const bool is_run = row.index_stride == 0 && row.source_stride == 1 && row.target_stride == 1;
  const auto* indices = reinterpret_cast<const Index*>(row.indices);
  for (int64_t i = 0; i < row.count; ++i) {
    const int64_t index = indices[i * row.index_stride];
    if (!is_in_range(index, row.axis_size)) return false;
    const int64_t jump = from_start(index, row.axis_size) * row.axis_stride;
    const int64_t from = i * row.source_stride + (Way == Direction::gather ? jump : 0);
    const int64_t to = i * row.target_stride + (Way == Direction::scatter ? jump : 0);
    if (is_run) {
      std::memcpy(row.target + to * Size, row.source + from * Size, row.count * Size);
      break;
    }
    std::memcpy(row.target + to * Size, row.source + from * Size, Size);
  }
  return true;
}

template <Direction Way, typename Index>
auto row_kernel(int64_t element_size) {
  switch (element_size) {
    case 1: return copy_indexed_row<Way, 1, Index>;
    case 2: return copy_indexed_row<Way, 2, Index>;
    case 4: return copy_indexed_row<Way, 4, Index>;
    default: return copy_indexed_row<Way, 8, Index>;
  }
}

/// The copy between a plain tensor, which is not empty, and the indexed elements of x.
template <Direction Way>
class IndexedCopy {
 public:
  IndexedCopy(const TensorInfo& plain, const TensorInfo& x, const TensorInfo& indices,
              const Walk& walk)
      : indices_(indices),
        size_(size_of(plain.type)),
        axis_size_(x.shape[walk.axis]),
        axis_stride_(x.strides[walk.axis]),
        blocks_(plain.shape, {plain.strides, walk.x, walk.indices}, gathered_bytes / size_),
        kernel_(indices.type == DType::i32 ? row_kernel<Way, int32_t>(size_)
                                           : row_kernel<Way, int64_t>(size_)) {}

  int64_t tasks() const { return blocks_.tasks(); }

  /// False, if an index is out of range.
  bool run(int64_t task, const std::byte* source, const std::byte* indices,
           std::byte* target) const {
    constexpr int from = Way == Direction::gather ? 1 : 0;
    constexpr int to = 1 - from;
    const int64_t index_size = size_of(indices_.type);
    bool succeeded = true;
    blocks_.for_each_in(task, [&](const Blocks::Block& block) {
      for (int64_t row = 0; row < block.rows && succeeded; ++row) {
        const auto start = [&](int tensor) {
          return block.start[tensor] + row * blocks_.row_stride(tensor);
        };
        succeeded = kernel_({block.columns, target + start(to) * size_, blocks_.column_stride(to),
                             source + start(from) * size_, blocks_.column_stride(from),
                             indices + start(2) * index_size, blocks_.column_stride(2), axis_size_,
                             axis_stride_});
      }
    });
    return succeeded;
  }

  /// Throws for the first that is out of range, whichever task met one.
  void check(const std::byte* indices) const {
    for_each_index(indices_.shape, [&](const Dims& place) {
      const std::byte* index =
          indices + offset_of(place, indices_.strides) * size_of(indices_.type);
      checked_index(load_as<int64_t>(indices_.type, index), axis_size_);
    });
  }

 private:
  TensorInfo indices_;
  int64_t size_;
  int64_t axis_size_;
  int64_t axis_stride_;
  Blocks blocks_;
  bool (*kernel_)(Row);
};

Routine configure_gather(const Machine& machine, const Request& request) {
  const TensorInfo& x = request.input(0);
  const TensorInfo& indices = request.input(1);
  const auto* by_elements = std::get_if<GatherElements>(&request.op);
  const Walk walk = by_elements != nullptr
                        ? walk_by_elements(x, indices, by_elements->axis)
                        : walk_by_slices(x, indices, std::get<Gather>(request.op).axis);
  const IndexedCopy<Direction::gather> gather(request.output(), x, indices, walk);
  return {[gather, table = request.inputs[0].constant, &machine](const Call& call) {
    const auto* input = table ? static_cast<const std::byte*>(table->raw_data()) : call.inputs[0];
    std::atomic<bool> failed = false;
    machine.pool.parallel_for(gather.tasks(), [&](int64_t task, int /*worker*/) {
      if (!gather.run(task, input, call.inputs[1], call.outputs[0])) failed = true;
    });
    if (failed) gather.check(call.inputs[1]);
  }};
}

Routine configure_scatter(const Machine& machine, const Request& request) {
  const TensorInfo& output = request.output();
  const TensorInfo& indices = request.input(1);
  const Walk walk = walk_by_elements(output, indices, std::get<ScatterElements>(request.op).axis);
  const StridedCopy copy(machine, request.input(0), output);
  const IndexedCopy<Direction::scatter> scatter(request.input(2), output, indices, walk);
  return {[=](const Call& call) {
    copy.run(call.inputs[0], call.outputs[0]);
    // In turn, so that the last of several updates to one element wins.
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

Offers typed_offers(const Machine& machine, const ScatterElements& op, const Request& request) {
  if (op.combine || request.input(2).elements() == 0) return {};
  return sole_offer(machine, "scatter", {}, {}, configure_scatter);
}

}  // namespace tilewise::cpu
