#include "graph/trace/twins.h"

#include <algorithm>
#include <unordered_map>

#include "core/hash.h"
#include "ops/traits.h"

namespace tilewise {
namespace {

/// Whether it is a constant whose elements cannot be sizes, scales or indices.
bool is_weights(const ProgramTensor& tensor) {
  return tensor.constant && tensor.info.elements() > 2 * max_rank &&
         !is_among(tensor.info.type, {DType::i32, DType::i64});
}

uint64_t hash_of(const Node& node, const TracedNode& traced, const Program& program) {
  uint64_t hash = node.recipe;
  for (const TensorId id : traced.reads) {
    if (id == absent) continue;
    const ProgramTensor& input = program[id];
    hash = mixed(hash, input.info.shape);
    const bool is_short_list = input.constant && input.info.type == DType::i64 &&
                               input.info.elements() <= max_rank && input.info.is_dense();
    if (!is_short_list) continue;
    for (const int64_t value : input.constant->to_vector<int64_t>()) hash = mixed(hash, value);
  }
  return hash;
}

/// A constant that a node makes may follow from the elements of its weights.
bool makes_constants(const TracedNode& node, const Program& program) {
  for (TensorId id = node.begin.tensor; id < node.end.tensor; ++id) {
    if (program[id].constant) return true;
  }
  return false;
}

bool have_like_inputs(const TracedNode& a, const TracedNode& b, const Program& program) {
  const bool ignores_weights = !makes_constants(a, program);
  return std::ranges::equal(a.reads, b.reads, [&](TensorId x, TensorId y) {
    if (x == absent || y == absent) return x == y;
    if (ignores_weights && is_weights(program[x]) && is_weights(program[y]))
      return program[x].info == program[y].info;
    return are_identical(program[x], program[y]);
  });
}

bool have_same_results(const TracedNode& a, const TracedNode& b, const Program& program) {
  const int tensors = a.end.tensor - a.begin.tensor;
  const int steps = a.end.step - a.begin.step;
  if (tensors != b.end.tensor - b.begin.tensor || steps != b.end.step - b.begin.step) return false;
  for (int i = 0; i < tensors; ++i) {
    if (!are_identical(program[a.begin.tensor + i], program[b.begin.tensor + i])) return false;
  }
  for (int i = 0; i < steps; ++i) {
    if (!are_identical(program.steps[a.begin.step + i].op, program.steps[b.begin.step + i].op))
      return false;
  }
  return true;
}

}  // namespace

void find_twins(const Segment& segment, const Program& program, std::span<TracedNode> nodes) {
  std::unordered_map<uint64_t, size_t> earliest;
  for (size_t index = 0; index < nodes.size(); ++index) {
    const Node* node = segment.nodes[index];
    if (node->recipe == unique_recipe) continue;
    TracedNode& traced = nodes[index];
    const size_t first = earliest.try_emplace(hash_of(*node, traced, program), index).first->second;
    const Node* other = segment.nodes[first];
    if (first != index && other->recipe == node->recipe &&
        segment.must_fold.contains(other) == segment.must_fold.contains(node) &&
        have_like_inputs(traced, nodes[first], program) &&
        have_same_results(traced, nodes[first], program)) {
      traced.twin = &nodes[first];
    }
  }
}

bool matches_twin(const TracedNode& node, const ProgramWriter& writer) {
  return std::ranges::equal(node.reads, node.twin->reads, [&](TensorId own, TensorId other) {
    return own == other || !(writer.has_ever_changed(own) || writer.has_ever_changed(other)) ||
           are_identical(writer.program()[own], writer.program()[other]);
  });
}

}  // namespace tilewise
