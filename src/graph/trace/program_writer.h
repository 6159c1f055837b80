// Where the tracer puts its tensors and steps: at the end of the program or, when a node is traced
// again for other sizes, over those that the node made before.
#pragma once

#include <span>

#include "graph/program.h"

namespace tilewise {

/// Thrown if tracing again gives another program, or one that breaks the assumptions.
struct Diverged {};

class ProgramWriter {
 public:
  struct Position {
    TensorId tensor = 0;
    int step = 0;

    friend bool operator==(const Position&, const Position&) = default;
  };

  Program& program() { return program_; }
  const Program& program() const { return program_; }
  Position position() const { return next_; }

  TensorId add_tensor(const TensorInfo& info);
  TensorId add_constant(const Tensor& tensor, const Tensor* whole = nullptr);
  /// Adds its output too, and gives that.
  TensorId add_step(std::string_view name, const Operator& op, const TensorIds& inputs,
                    const TensorInfo& output, bool is_incidental);

  /// What is added from now on replaces that part of the program, and must be like it.
  void overwrite(Position begin, Position end, const Assumptions& assumptions);
  /// Overwrites all of that part with another, which was identical when both were first written.
  void copy_from(Position source);
  bool is_overwriting() const { return assumptions_ != nullptr; }

  // The tensors that have changed since forget_changes(). Whatever is thrown, each
  // tensor and step is whole and within the assumptions, so another attempt can go on from there.
  bool has_changed(TensorId id) const { return changes_[id] == Change::recently; }
  bool has_ever_changed(TensorId id) const { return changes_[id] != Change::never; }
  std::span<const TensorId> changed_tensors() const { return changed_tensors_; }
  void mark_changed(TensorId id);
  void forget_changes();

 private:
  enum class Change : uint8_t { never, earlier, recently };

  TensorId put(const TensorInfo& info, const Tensor* constant, const Tensor* whole);
  void put_operator(int index, const Operator& op);

  Program program_;
  Position next_;
  Position end_;
  const Assumptions* assumptions_ = nullptr;
  std::vector<Change> changes_;
  std::vector<TensorId> changed_tensors_;
};

}  // namespace tilewise
