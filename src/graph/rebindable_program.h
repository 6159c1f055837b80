// A segment is traced and optimised once. For other input sizes it is re-bound: the nodes whose
// inputs have changed are traced again, and if that gives the same steps within the assumptions of
// the passes, the new sizes are copied into the optimised program. That is then the very program
// that tracing and optimising afresh would give.
#pragma once

#include "graph/passes/passes.h"
#include "graph/trace/segment_trace.h"

namespace tilewise {

class RebindableProgram {
 public:
  RebindableProgram(const Segment& segment, const Constants& constants,
                    std::span<const Tensor> inputs, const Backend& backend, WeightCache& cache,
                    HalfStorage storage);

  const Program& program() const { return optimized_; }
  /// An estimate, without the elements of constants.
  int64_t bytes() const;
  /// Of the constants in use that the last rebind() has computed anew.
  int64_t refolded_bytes() const { return refolded_bytes_; }

  /// False if these inputs need another program. This one is then of no use until a later call
  /// succeeds.
  bool rebind(std::span<const Tensor> inputs, WeightCache& cache);

 private:
  void pin_lost_operators(const std::vector<bool>& was_live);
  void copy_changes();
  void redo(const Derivation& derivation, WeightCache& cache);

  SegmentTrace trace_;
  Program optimized_;           // its first tensors are those of the trace
  std::vector<bool> is_used_;   // the tensors that it still has a use for
  std::vector<int> resizable_;  // its steps whose operators may change
  int64_t refolded_bytes_ = 0;
};

}  // namespace tilewise
