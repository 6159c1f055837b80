// A segment that is ready to run on inputs of certain shapes. It is immutable: each run brings its
// own memory, so any number of threads may share a plan.
#pragma once

#include <tilewise/model.h>

#include "graph/program.h"

namespace tilewise {

/// What a run needs besides its inputs and outputs. It grows to suit the plans that it serves.
struct RunContext {
  std::shared_ptr<std::byte> memory;
  int64_t bytes = 0;
  std::vector<const std::byte*> addresses;
};

class Plan {
 public:
  Plan(Program program, const Backend& backend, WeightCache& cache);

  /// The inputs must be as they were traced, and aligned. If `steps` is not empty, it is the steps
  /// of a copy of report(), and gets their times.
  std::vector<Tensor> run(const std::vector<Tensor>& inputs, RunContext& context,
                          std::span<StepReport> steps = {}) const;

  const PlanReport& report() const { return report_; }

  struct Location {
    enum class Region : uint8_t { arena, input, output, constant };
    Region region = Region::arena;
    size_t index = 0;    ///< of the input, output or constant
    int64_t offset = 0;  ///< in bytes
  };

 private:
  struct Action {
    Routine routine;
    std::vector<Location> inputs;
    Location output;
    size_t step;  ///< in the report
  };

  std::vector<Action> actions_;
  std::vector<Tensor> constants_;
  std::vector<TensorInfo> outputs_;
  PlanReport report_;
};

}  // namespace tilewise
