// A Program with the runtime's decisions: which algorithm runs each step, and where each tensor
// lies. It is made anew for each input size, so it points into its program and copies little.
#pragma once

#include <variant>

#include "core/strides.h"
#include "graph/program.h"
#include "runtime/plan/carry.h"

namespace tilewise {

/// Says that a tensor has no memory of its own: it is a view of its parent, or the part of its
/// parent that begins at an index.
struct Alias {
  TensorId parent = absent;
  const Operator* view = nullptr;
  const Dims* corner = nullptr;

  explicit operator bool() const { return parent != absent; }
};

/// The memory of a constant, on either side.
struct ConstantMemory {
  std::byte* address = nullptr;
  Place place{};
  std::shared_ptr<const void> owner{};
};

/// A schedule numbers its tensors apart from its program.
struct ScheduledTensor {
  TensorInfo info;
  const Tensor* constant = nullptr;
  ConstantMemory memory{};  ///< which outlives a change to the program's constant
  Alias alias{};
  int64_t offset = 0;                ///< within its parent, in elements
  TensorIds children{};              ///< the tensors whose parent this is
  SmallVector<Layout, 2> demands{};  ///< of the steps that write and read it
  bool is_external = false;          ///< it is the caller's memory, or a constant's
  bool on_accelerator = false;
};

struct ScheduledStep {
  const Step* step;  ///< whose inputs and output are the program's, and not those below
  TensorIds inputs;
  TensorId output = absent;
  const Offer* offer = nullptr;  ///< null, if the step executes nothing
  std::string_view name = step->name;
  int revision = step->revision;
  std::vector<bool> in_place{};       ///< as in Request
  std::vector<const Step*> joined{};  ///< all the steps that it stands for, if it is several
  double joined_flops = 0;
  std::shared_ptr<const Routine> routine{};

  /// The offer of a Copy between the host and the accelerator, whose tensors are dense.
  static const Offer transfer;
  bool is_transfer() const { return offer == &transfer; }
  const Operator& op() const { return step->op; }
};

class Schedule {
 public:
  /// It keeps its memory for the next use.
  void clear();

  ScheduledTensor& operator[](TensorId id) { return tensors_[id]; }
  const ScheduledTensor& operator[](TensorId id) const { return tensors_[id]; }
  const TensorInfo& info(TensorId id) const { return tensors_[id].info; }
  size_t tensor_count() const { return tensors_.size(); }

  TensorId add_tensor(const TensorInfo& info);
  /// The tensor must outlive the making of the plan.
  TensorId add_constant(const Tensor& tensor);

  // These give a value a home for as long as the schedule is in use.
  const Tensor& keep(Tensor tensor) {
    return std::get<Tensor>(kept_.emplace_back(std::move(tensor)));
  }
  const Dims& keep(const Dims& corner) { return std::get<Dims>(kept_.emplace_back(corner)); }
  const Operator& keep(Operator view) {
    return std::get<Operator>(kept_.emplace_back(std::move(view)));
  }
  const Offer& keep(Offer offer) { return offers_.emplace_back(std::move(offer)); }

  /// For a loop over the steps that has come to this one.
  void prefetch_after(size_t step) const;

  /// It is valid until the next call, which reuses its memory.
  const Request& request_of(const ScheduledStep& scheduled) const;

  /// Makes a tensor an alias, and works out the strides that follow for it and its own aliases.
  /// False, with nothing changed, if one of them would then fail a demand or have no strides.
  bool try_alias(TensorId id, const Alias& alias);

  struct Root {
    TensorId owner = absent;  ///< the tensor that has the memory
    int64_t offset = 0;       ///< in elements
  };
  Root root_of(TensorId id) const;
  /// The nearest tensor that this one has been placed in, or `absent`.
  TensorId container_of(TensorId id) const;

  std::vector<ScheduledStep> steps;
  std::vector<TensorId> inputs;
  std::vector<TensorId> outputs;
  std::vector<Carried> carried;  ///< for each output
  bool may_overflow = false;     ///< as in Program

 private:
  std::optional<View> view_through(TensorId id, const Alias& alias, const TensorInfo& parent) const;

  StableVector<ScheduledTensor> tensors_;
  StableVector<std::variant<Tensor, Dims, Operator>> kept_;
  StableVector<Offer> offers_;
  mutable Request request_{};
  mutable std::vector<Root> roots_;  // as found so far, since a chain of views may be long
};

/// Fills an empty schedule. It chooses each step's algorithm, gives every tensor its strides, and
/// inserts every copy and transfer that those need. Each output ends up row-major, as the whole of
/// some tensor's memory, unless it is carried in place. Inputs and outputs are on the back end's
/// accelerator, if it has one.
void lay_out(const Program& program, std::span<const Carry> carries, const Backend& backend,
             WeightCache& cache, Schedule& schedule);

/// Moves the inputs of Concats and Pads into their outputs, wherever all that touch them can cope.
void place_producers(Schedule& schedule, const Backend& backend);

/// Makes one of a step and the convolutions after it, of a squeeze-and-excite block, or of a
/// LayerNorm and a MatMul, where the back end runs them faster together.
void join_steps(Schedule& schedule, const Backend& backend);

/// Gives each step that computes a routine: that of the same step in `previous`, a schedule of the
/// same program, if nothing about it has changed; or else that of an earlier step just like it.
void configure_routines(Schedule& schedule, const Schedule& previous, WeightCache& cache);

}  // namespace tilewise
