// Inputs for the commands that need shapes and no data.
#pragma once

#include <tilewise/model.h>

#include <string>
#include <vector>

namespace tilewise::cli {

/// The value of one --shape option. An empty name stands for the model's only input.
struct NamedShape {
  std::string name;
  Dims shape;
  Dims smallest = shape;  ///< which differs where the option gives a range, up to `shape`
};

/// An input has a dynamic axis whose size the command line does not give.
class MissingShape : public Error {
 public:
  using Error::Error;
};

/// `given`, and seeded random tensors for the other inputs: normally distributed floats, or 0 and 1
/// for the other types, which are safe as indices. A dynamic axis takes its size from `shapes`, or
/// from an axis of the same name there or in `given`; failing that, it is 1 if it is the first.
/// Throws MissingShape for any other.
Inputs random_inputs(const std::vector<Port>& ports, const std::vector<NamedShape>& shapes,
                     const Inputs& given = {});

}  // namespace tilewise::cli
