// A segment that is ready to run on inputs of certain shapes. It is immutable: each run brings its
// own memory, so any number of threads may share a plan.
#pragma once

#include <tilewise/model.h>

#include <chrono>

#include "runtime/plan/locations.h"
#include "runtime/run/run_context.h"

namespace tilewise {

/// Where a run is to note its times.
struct Stopwatch {
  std::span<StepReport> steps;  ///< one for each step of the plan's schedule
  std::chrono::steady_clock::time_point origin;
};

/// Throws the Error of a cancelled run, if there is a function and it says so.
void throw_if_cancelled(const std::function<bool()>& is_cancelled);

class Plan {
 public:
  /// The schedule must have its routines.
  Plan(const Schedule& schedule, Locations locations, const Accelerator* accelerator);

  Plan(const Plan&) = delete;
  Plan& operator=(const Plan&) = delete;

  const std::vector<TensorInfo>& outputs() const { return outputs_; }
  const Carried& carried(size_t output) const { return carried_[output]; }
  /// A report with the sizes of its arenas and scratch alone.
  const PlanReport& memory() const { return memory_; }
  int64_t host_scratch_bytes() const { return host_scratch_bytes_; }
  /// An estimate of the memory that it takes itself.
  int64_t bytes() const { return bytes_; }

  /// The inputs must be as they were traced, and the outputs as outputs() describes them. All are
  /// aligned, and on the back end's accelerator if it has one. False if a float16 tensor has
  /// overflowed, so that the outputs are of no use.
  bool run(std::span<const Tensor> inputs, std::span<const Tensor> outputs, RunContext& context,
           const std::function<bool()>& is_cancelled, const Stopwatch* stopwatch) const;

 private:
  struct Action {
    enum class Kind : uint8_t { on_host, on_accelerator, upload, download };
    Kind kind;
    uint32_t step;       ///< in the schedule
    uint32_t fault = 0;  ///< in the FaultBuffer, whose first place is for overflow
    std::shared_ptr<const Routine> routine;
    std::span<const Location> inputs;
    Location output;
    /// The bytes of a transfer. For a kernel on the accelerator, its operations and elements.
    int64_t work = 0;
    std::string_view op;
    std::string_view name;
  };
  class Run;

  /// The bytes of arenas and scratch in the host's memory, which are charged to the run.
  MemoryCharge reserve(RunContext& context) const;

  const Accelerator* accelerator_;
  std::vector<Action> actions_;
  std::vector<Location> locations_;  // of the actions' inputs
  std::vector<ConstantMemory> constants_;
  std::vector<TensorInfo> outputs_;
  std::vector<Carried> carried_;
  uint32_t fault_count_ = 0;
  int64_t host_arena_bytes_ = 0;
  int64_t host_scratch_bytes_ = 0;
  std::vector<int64_t> block_bytes_;  // as RunContext::blocks
  PlanReport memory_;
  int64_t bytes_ = 0;
  MemoryCharge charge_;
};

}  // namespace tilewise
