#include "opencl/attention/attention_arguments.h"

#include "core/arithmetic.h"
#include "opencl/arguments.h"
#include "ops/attention.h"
#include "ops/movement.h"

namespace tilewise::opencl {
namespace {

static_assert(abi::guard_nan_rows == static_cast<int>(Attention::Guard::nan_rows));

AttentionShape attention_shape(const Request& request) {
  SmallVector<TensorInfo, 5> infos;
  for (const Operand& input : request.inputs) infos.push_back(input.info);
  return AttentionShape(infos);
}

/// In row-major order. An axis with grouped heads is two loops, and k and v stand still in the
/// inner one.
Loops head_loops(const Request& request, const Dims& mask_strides) {
  const TensorInfo& q = request.input(0);
  const TensorInfo& k = request.input(1);
  Loops loops;
  for (int axis = 0; axis < q.rank() - 2; ++axis) {
    const int64_t group = q.shape[axis] / k.shape[axis];
    const Loop inner{group,
                     {q.strides[axis], 0, 0, request.output().strides[axis], mask_strides[axis]}};
    Loop outer{k.shape[axis], inner.strides};
    for (int64_t& stride : outer.strides) stride *= group;
    outer.strides[abi::at_key] = k.strides[axis];
    outer.strides[abi::at_value] = request.input(2).strides[axis];
    for (const Loop& loop : {outer, inner}) {
      if (loop.size > 1) loops.push_back(loop);
    }
  }
  return loops;
}

abi::MatrixLayout matrix_layout(const TensorInfo& info, int64_t vector) {
  const int rows = info.rank() - 2;
  const bool has_vectors = info.strides.back() == 1 && info.shape.back() % vector == 0 &&
                           (info.shape[rows] == 1 || info.strides[rows] % vector == 0);
  return {narrow(info.strides[rows]), narrow(info.strides.back()), narrow(info.shape.back()),
          has_vectors};
}

void set_window(abi::AttentionParameters& p, const Attention& op) {
  // No bound beyond these excludes another key.
  const int64_t far = int64_t{p.queries} + p.keys;
  const int64_t first = op.first_position.value_or(-p.queries);
  const auto reach = [&](std::optional<int64_t> keys) {
    return std::min(keys.value_or(INT64_MAX), std::abs(first) + far);
  };
  p.has_window = op.keys_before || op.keys_after;
  p.window_begin = narrow(std::clamp(first - reach(op.keys_before), -far, far));
  p.window_end = narrow(std::clamp(first + reach(op.keys_after) + 1, -far, far));
  p.window_follows_count = !op.first_position;
}

}  // namespace

bool can_describe_attention(const Request& request) {
  const AttentionShape shape = attention_shape(request);
  const Dims no_mask = Dims::filled(request.output().rank(), 0);
  return shape.queries + shape.keys <= largest_index / 4 &&
         head_loops(request, no_mask).size() <= max_rank;
}

abi::AttentionParameters attention_arguments(const Request& request, int64_t input_vector) {
  const auto& op = std::get<Attention>(request.op);
  const AttentionShape shape = attention_shape(request);
  const TensorInfo& q = request.input(0);
  abi::AttentionParameters p{};
  Dims mask_strides = Dims::filled(q.rank(), 0);
  if (shape.mask) {
    Dims scores = q.shape;
    scores[q.rank() - 1] = shape.keys;
    const TensorInfo mask = broadcast_to(request.input(*shape.mask), scores);
    mask_strides = mask.strides;
    p.mask = matrix_layout(mask, 1);
    p.has_mask = true;
    p.replacing_mask = replacing_mask;
    p.mask_type = argument(mask.type);
  }
  p.heads = argument(head_loops(request, mask_strides));
  p.queries = narrow(shape.queries);
  p.keys = narrow(shape.keys);
  p.query = matrix_layout(q, input_vector);
  p.key = matrix_layout(request.input(1), input_vector);
  p.value = matrix_layout(request.input(2), input_vector);
  p.output = matrix_layout(request.output(), 4);
  if (shape.key_counts) {
    const TensorInfo& counts = request.input(*shape.key_counts);
    p.has_counts = true;
    p.count_type = argument(counts.type);
    p.count_stride = narrow(counts.strides[0]);
    p.heads_per_count = divisor(p.heads.count / q.shape[0]);
  }
  set_window(p, op);
  p.scale = scale_of(op, shape);
  p.soft_cap = op.soft_cap;
  p.guard = static_cast<int>(op.guard);
  p.output_quads = divisor(ceil_div(shape.width, 4));
  return p;
}

}  // namespace tilewise::opencl
