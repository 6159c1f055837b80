// A Program with the runtime's decisions: which algorithm runs each step, and where each tensor
// lies.
#pragma once

#include <map>
#include <variant>

#include "core/strides.h"
#include "graph/passes/passes.h"

namespace tilewise {

/// Says that a tensor has no memory of its own: it is a view of its parent, or the part of its
/// parent that begins at an index.
struct Alias {
  TensorId parent = absent;
  std::variant<Operator, Dims> view_or_corner;
};

struct Storage {
  std::optional<Alias> alias{};
  std::vector<TensorId> children{};  ///< the tensors whose parent this is
  std::vector<Layout> demands{};     ///< of the steps that write and read it
  bool is_external = false;          ///< it is the caller's memory, or a constant's
  bool on_accelerator = false;
};

struct ScheduledStep {
  Step step;
  std::optional<Offer> offer{};   ///< nothing, if the step executes nothing
  std::vector<bool> in_place{};   ///< as in Request
  std::optional<double> flops{};  ///< where several steps were joined, of them all

  /// The algorithm of a Copy between the host and the accelerator, whose tensors are dense.
  static constexpr std::string_view transfer = "transfer";
  bool is_transfer() const { return offer && offer->algorithm == transfer; }
};

class Schedule {
 public:
  explicit Schedule(Program source);

  TensorId add_tensor(const TensorInfo& info);
  TensorId add_constant(const Tensor& tensor);
  Storage& storage(TensorId id) { return storage_[id]; }
  const Storage& storage(TensorId id) const { return storage_[id]; }
  const TensorInfo& info(TensorId id) const { return program[id].info; }
  Request request_of(const ScheduledStep& scheduled) const;

  /// Makes a tensor an alias, and works out the strides that follow for it and its own aliases.
  /// False, with nothing changed, if one of them would then fail a demand or have no strides.
  bool try_alias(TensorId id, const Alias& alias);

  struct Root {
    TensorId owner;  ///< the tensor that has the memory
    int64_t offset;  ///< in elements
  };
  Root root_of(TensorId id) const;
  /// The nearest tensor that this one has been placed in, or `absent`.
  TensorId container_of(TensorId id) const;

  Program program;  ///< whose steps have moved to `steps`
  std::vector<ScheduledStep> steps;

 private:
  std::optional<View> view_through(TensorId id, const Alias& alias, const TensorInfo& parent) const;

  std::deque<Storage> storage_;
  mutable std::map<TensorId, Root> roots_;  // as found so far, since a chain of views may be long
};

/// Optimises a program, and takes it through the three passes below.
Schedule schedule_of(Program program, const Backend& backend, WeightCache& cache,
                     HalfStorage storage);

/// Chooses each step's algorithm, gives every tensor its strides, and inserts every copy and
/// transfer that those need. Each output ends up row-major, as the whole of some tensor's memory.
/// Inputs and outputs are on the back end's accelerator, if it has one.
Schedule lay_out(Program program, const Backend& backend, WeightCache& cache);

/// Moves the inputs of Concats and Pads into their outputs, wherever all that touch them can cope.
void place_producers(Schedule& schedule, const Backend& backend);

/// Makes one of a step and the convolutions after it, where the back end runs them faster together.
void join_steps(Schedule& schedule, const Backend& backend);

}  // namespace tilewise
