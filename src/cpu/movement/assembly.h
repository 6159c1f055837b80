#pragma once

#include <vector>

#include "backend/backend.h"
#include "cpu/movement/strided_copy.h"

namespace tilewise::cpu {

/// An output that is put together from strided copies, made in order. Empty ones are dropped.
class Assembly {
 public:
  explicit Assembly(const Machine& machine) : machine_(&machine) {}

  void copy_input(size_t input, const View& from, const View& to);
  void copy_within_output(const View& from, const View& to);
  void fill(const ElementBytes& value, const View& to);

  Routine routine() const;

 private:
  struct Piece {
    StridedCopy copy;
    /// The source is an input, or else the value, or else the output.
    std::optional<size_t> input;
    std::optional<ElementBytes> value;
    int64_t source_offset;  ///< in bytes
    int64_t target_offset;
  };

  void add(const View& from, const View& to, std::optional<size_t> input,
           std::optional<ElementBytes> value);

  const Machine* machine_;
  std::vector<Piece> pieces_;
};

/// Fills the output of a Pad: its interior, unless that is in place, and its borders.
Assembly assemble_padded(const Machine& machine, const Padding& padding, Pad::Mode mode,
                         const ElementBytes& value, const TensorInfo& output, bool in_place);

}  // namespace tilewise::cpu
