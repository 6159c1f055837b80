// A segment that is ready to run on inputs of certain shapes. It is immutable: each run brings its
// own memory, so any number of threads may share a plan.
#pragma once

#include <tilewise/model.h>

#include <chrono>

#include "runtime/plan/locations.h"

namespace tilewise {

/// What a run needs besides its inputs and outputs. It grows to suit the plans that it serves.
struct RunContext {
  struct Block {
    std::shared_ptr<const Buffer> buffer;
    int64_t bytes = 0;
  };

  std::shared_ptr<std::byte> memory;  ///< the host's arena, and then its scratch
  int64_t bytes = 0;
  std::vector<Block> blocks;  ///< the accelerator's scratch, and then its arena
  /// As DeviceCall::overflow_flag. It is known to be 0: a run that leaves it otherwise drops it.
  std::shared_ptr<const Buffer> overflow_flag;
  std::vector<const std::byte*> addresses;
  std::vector<Place> places;
};

/// Where a run is to note its times.
struct Stopwatch {
  std::span<StepReport> steps;  ///< those of a copy of the plan's report
  std::chrono::steady_clock::time_point origin;
};

class Plan {
 public:
  Plan(const Schedule& schedule, const Backend& backend, WeightCache& cache);

  /// The inputs must be as they were traced, and aligned. They and the outputs are on the back
  /// end's accelerator, if it has one. There are no outputs if a float16 tensor has overflowed.
  std::optional<std::vector<Tensor>> run(const std::vector<Tensor>& inputs, RunContext& context,
                                         const Stopwatch* stopwatch = nullptr) const;

  const PlanReport& report() const { return report_; }

 private:
  struct Action {
    enum class Kind : uint8_t { on_host, on_accelerator, upload, download };
    Kind kind;
    Routine routine;
    std::vector<Location> inputs;
    Location output;
    size_t step;  ///< in the report
  };
  class Run;

  void reserve(RunContext& context) const;
  /// Null for a plan that cannot overflow.
  std::shared_ptr<const Buffer> take_overflow_flag(RunContext& context) const;

  const Accelerator* accelerator_;
  bool may_overflow_;
  std::vector<Action> actions_;
  std::vector<Tensor> constants_;
  std::vector<TensorInfo> outputs_;
  int64_t host_arena_bytes_ = 0;
  int64_t host_scratch_bytes_ = 0;
  std::vector<int64_t> block_bytes_;  // as RunContext::blocks
  PlanReport report_;
};

}  // namespace tilewise
