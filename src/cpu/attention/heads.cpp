#include "cpu/attention/heads.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/element.h"
#include "cpu/gemm/gemm_shape.h"
#include "cpu/offers.h"

namespace tilewise::cpu {
namespace {

AttentionShape attention_shape_of(const Request& request) {
  SmallVector<TensorInfo, 5> infos;
  for (const Operand& input : request.inputs) infos.push_back(input.info);
  return AttentionShape(infos);
}

}  // namespace

Heads::Heads(const Machine& machine, const Request& request)
    : op(std::get<Attention>(request.op)),
      shape(attention_shape_of(request)),
      scale(scale_of(op, shape)),
      key_bytes(size_of(request.input(1).type)),
      kernels_(&machine.kernels),
      key_type_(request.input(1).type) {
  const TensorInfo& q = request.input(0);
  const TensorInfo& k = request.input(1);
  const Dims& v_strides = request.input(2).strides;
  const Dims& output_strides = request.output().strides;
  const int rows = q.rank() - 2;
  Dims mask_strides = Dims::filled(q.rank(), 0);
  if (shape.mask) {
    Dims scores = q.shape;
    scores[rows + 1] = shape.keys;
    mask_strides = broadcast_to(request.input(*shape.mask), scores).strides;
    mask_type_ = request.input(*shape.mask).type;
  }
  if (shape.key_counts) count_type_ = request.input(*shape.key_counts).type;
  q_stride = q.strides[rows];
  k_stride = k.strides[rows];
  v_stride = v_strides[rows];
  output_stride = output_strides[rows];
  mask_stride = shape.queries > 1 ? mask_strides[rows] : 0;
  mask_key_stride_ = mask_strides[rows + 1];
  for (int axis = rows - 1; axis >= 0; --axis) {
    if (q.shape[axis] == 1) continue;
    const bool has_counts = axis == 0 && shape.key_counts;
    axes_.push_back({k.shape[axis], q.shape[axis] / k.shape[axis], q.strides[axis], k.strides[axis],
                     v_strides[axis], mask_strides[axis], output_strides[axis],
                     has_counts ? request.input(*shape.key_counts).strides[0] : 0});
    groups *= axes_.back().groups;
    members *= axes_.back().members;
  }
}

Head Heads::head(const Call& call, int64_t group, int64_t member) const {
  Head found{call.input(0), call.inputs[1], call.inputs[2], nullptr, call.output(), shape.keys};
  int64_t mask_offset = 0;
  int64_t count_offset = 0;
  for (const Axis& axis : axes_) {
    const int64_t key_index = group % axis.groups;
    const int64_t index = key_index * axis.members + member % axis.members;
    group /= axis.groups;
    member /= axis.members;
    found.q += index * axis.q;
    found.k += key_index * axis.k * key_bytes;
    found.v += key_index * axis.v * key_bytes;
    found.output += index * axis.output;
    mask_offset += index * axis.mask;
    count_offset += index * axis.key_counts;
  }
  if (shape.mask) found.mask = call.inputs[*shape.mask] + mask_offset * size_of(mask_type_);
  if (shape.key_counts) {
    const std::byte* count = call.inputs[*shape.key_counts] + count_offset * size_of(count_type_);
    found.key_count = std::clamp<int64_t>(load_as<int64_t>(count_type_, count), 0, shape.keys);
  }
  return found;
}

KeyBlock Heads::key_block(const Head& head, KeyRange keys, float* scratch, bool closes_gaps) const {
  const int64_t count = keys.end - keys.begin;
  const auto as_floats = [&](const std::byte* rows, int64_t& stride, int64_t length) {
    if (is_half(key_type_)) {
      kernels_->widen({key_type_, count, length, rows, stride, scratch});
    } else if (closes_gaps && stride != length) {
      kernels_->copy_matrix({4, count, length, rows, stride, 1, scratch, length});
    } else {
      return reinterpret_cast<const float*>(rows);
    }
    stride = length;
    return static_cast<const float*>(std::exchange(scratch, scratch + count * length));
  };
  KeyBlock block{.count = count,
                 .depth = shape.depth,
                 .width = shape.width,
                 .k_stride = k_stride,
                 .v_stride = v_stride,
                 .soft_cap = op.soft_cap};
  block.k = as_floats(key_at(head, keys.begin), block.k_stride, shape.depth);
  block.v = as_floats(value_at(head, keys.begin), block.v_stride, shape.width);
  return block;
}

bool Heads::read_mask(const Head& head, int64_t first_query, int64_t queries, KeyRange keys,
                      float* target, int64_t target_stride) const {
  const bool is_bool = mask_type_ == DType::boolean;
  const int64_t offset = first_query * mask_stride + keys.begin * mask_key_stride_;
  return kernels_->read_mask({head.mask + offset * (is_bool ? 1 : 4), is_bool, queries,
                              keys.end - keys.begin, mask_stride, mask_key_stride_, target,
                              target_stride});
}

void Heads::attend(const Head& head, int64_t query, KeyRange keys, AttentionRow row) const {
  const KeyRange seen = intersection(keys, keys_seen_by(head, query));
  if (seen.begin == seen.end) return;
  row.query = head.q + query * q_stride;
  row.scale = scale;
  row.keys = part_of(row.keys, keys, seen);
  if (head.mask == nullptr) return kernels_->attend_row(row);
  float mask[row_block_keys]{};
  row.keys.mask = mask;
  if (read_mask(head, query, 1, seen, mask, 0)) kernels_->attend_row(row);
}

std::optional<float> Heads::divisor(float total) const {
  using enum Attention::Guard;
  const bool is_guarded = total == 0 ? op.guard != none : std::isnan(total) && op.guard == nan_rows;
  return is_guarded ? std::nullopt : std::optional(total);
}

void Heads::finish(const Head& head, int64_t query, const float* sums, float total) const {
  float* output = head.output + query * output_stride;
  const std::optional<float> by = divisor(total);
  if (!by) {
    std::fill_n(output, shape.width, 0.0F);
    return;
  }
  kernels_->map({.function = MapFunction::divide,
                 .rows = 1,
                 .columns = shape.width,
                 .operands = {{sums}, {.data = &*by, .broadcast = true}},
                 .output = output});
}

Offers typed_offers(const Machine& machine, const Attention& /*op*/, const Request& request) {
  const TensorInfo& q = request.input(0);
  if (q.type != DType::f32 || request.input(1).elements() == 0) return {};
  const Layout rows = Layout::innermost(q.rank() - 1);
  Offers offers = sole_offer(machine, "dot", {rows, rows, rows}, rows, configure_dot_attention);
  // A query takes about four times as long by itself as in a full vector.
  offers[0].cost = 4 * static_cast<double>(q.shape[q.rank() - 2]);
  for (const GemmKernel* kernel : unsplit_gemm_kernels(machine))
    offers.push_back(tiled_attention_offer(machine, *kernel, request));
  return offers;
}

}  // namespace tilewise::cpu
