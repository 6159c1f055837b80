// One call of a model. It goes through the blocks in order: it plans and runs each segment, and
// executes the nodes between them.
#pragma once

#include <unordered_map>

#include "backend/host_mapping.h"
#include "runtime/kept_state.h"
#include "runtime/plan/planner.h"
#include "runtime/run/observer.h"
#include "runtime/specializations.h"

namespace tilewise {

/// What a call asks for, beyond its inputs.
struct RunRequest {
  /// For each output of the specialisation, the caller's tensor or null. It may be left empty.
  std::vector<const Tensor*> destinations{};
  const std::function<bool()>* is_cancelled = nullptr;
  RunObserver* observer = nullptr;
  bool runs_last_segment = true;  ///< or only plans it
  /// The run gives these their next values. Their outputs must be among the specialisation's.
  std::span<KeptValue> kept{};
  bool downloads = false;  ///< whether the caller will want the outputs on the host
};

class Interpreter {
 public:
  Interpreter(const Specialization& specialization, const Backend& backend, Planner& planner,
              RunContext& context, const RunRequest& request);

  /// The inputs must have been checked. An output without a destination is on the accelerator, if
  /// there is one and the output was not mapped. Throws CannotUnroll if the specialisation does not
  /// suit these inputs.
  std::vector<Tensor> run(const Inputs& inputs) &&;

 private:
  class Bodies;

  struct Variable {
    Datum value;
    /// Of a tensor on the host, so that a loop uploads it once.
    std::optional<Tensor> on_accelerator{};
    /// The state whose own memory this is.
    const KeptValue* kept_by = nullptr;
  };

  struct SegmentCarries {
    std::vector<Carry> carries;
    std::vector<KeptValue*> values;  ///< for each of those
  };

  Datum read(Value value) const;
  void write(Value value, Datum datum) { variables_[value.id] = {std::move(datum)}; }

  void run_block(const Block& block, const SegmentCarries& carries = {});
  void execute(const Block& block);
  /// The segment's inputs, with the strides that they will be run with.
  std::vector<Tensor> arguments_of(const Segment& segment);
  /// Null if tensors must be copied. A kept state outlives the call, and so must not be mapped.
  const HostMapping* mapping() const;
  void upload(const Segment& segment, std::vector<Tensor>& arguments);
  std::shared_ptr<const Plan> plan(const Segment& segment, std::span<const Tensor> arguments,
                                   HalfStorage storage, std::span<const Carry> carries = {});
  std::vector<Tensor> run_segment(const Segment& segment, const SegmentCarries& carries);
  /// For a segment that is in no body.
  SegmentCarries carries_of(const Segment& segment) const;
  /// The destinations that can be written directly, and new tensors for the rest.
  std::vector<Tensor> outputs_for(const Plan& plan, std::span<const Tensor> arguments,
                                  std::span<const Tensor* const> destinations,
                                  std::span<const Carry> carries, const HostMapping* mapping) const;

  const Specialization* specialization_;
  const Backend* backend_;
  Planner* planner_;
  RunContext* context_;
  const RunRequest* request_;
  std::function<bool()> never_cancelled_;
  const std::function<bool()>* is_cancelled_;
  std::unordered_map<int, Variable> variables_;
  std::vector<Value> kept_inputs_;  // for each of the request's kept values
};

}  // namespace tilewise
