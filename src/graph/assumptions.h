// What the passes have relied on, so that their result can serve for other input sizes.
//
// Any pass may rely on the operators and how they connect, on types, ranks and quantisations, on
// which tensors are constant, and on whether a size is 0, 1, short or long. That settles how
// tensors broadcast. A pass that relies on more must say so here.
#pragma once

#include <tilewise/tensor.h>

#include <functional>
#include <span>
#include <vector>

#include "core/small_vector.h"

namespace tilewise {

using TensorId = int;
struct ProgramTensor;

/// The longest axis that counts as short. A sum of so many products of bytes fits in an int32.
inline constexpr int64_t longest_short_axis = 1 << 15;

class Assumptions {
 public:
  using Property = bool (*)(const Tensor& constant);

  /// Of the types and shapes of some tensors.
  using Relation = std::function<bool(std::span<const TensorInfo>)>;
  struct Condition {
    Relation holds;
    SmallVector<TensorId, 6> tensors;
  };

  void pin_shape(TensorId id) { edit(id).pins_shape = true; }
  /// Of a constant. That pins its shape too.
  void pin_elements(TensorId id) { edit(id).pins_elements = true; }
  /// The constant may change, as long as the property gives the same answer.
  void pin_property(TensorId id, Property property);
  /// The parameters of the step with that Step::origin.
  void pin_operator(int origin);
  /// A step that a pass has made needless keeps its parameters, unless it is released. The pass
  /// then says by a condition what it needs of them.
  void release_operator(int origin) { released_.push_back(origin); }
  void add(Condition condition) { conditions_.push_back(std::move(condition)); }
  /// No tensor that spans more elements than this may change.
  void pin_tensors_beyond(int64_t elements) { most_elements_ = elements; }

  /// Whether they would still hold if a tensor were replaced by a different one.
  bool allow_change(TensorId id, const ProgramTensor& old, const TensorInfo& info,
                    const Tensor* constant) const;
  bool allow_other_operator(int origin) const;
  std::span<const int> released_operators() const { return released_; }
  std::span<const Condition> conditions() const { return conditions_; }

 private:
  struct Pins {
    bool pins_shape = false;
    bool pins_elements = false;
    SmallVector<Property, 1> properties{};
  };

  Pins& edit(TensorId id);

  std::vector<Pins> tensors_;
  std::vector<bool> pinned_operators_;
  std::vector<int> released_;
  std::vector<Condition> conditions_;
  int64_t most_elements_ = INT64_MAX;
};

}  // namespace tilewise
