// Where GridSample, RoiAlign and CropAndResize read, an axis at a time.
#pragma once

#include <tilewise/operators.h>

#include <array>

#include "ops/window.h"

namespace tilewise {

/// The elements along one axis that a sample is made of. Those that would be zeros are left out.
struct Taps {
  struct Tap {
    int64_t index;
    double weight;
  };
  std::array<Tap, 4> taps;
  int count = 0;

  void add(int64_t index, double weight) { taps[count++] = {index, weight}; }
  const Tap* begin() const { return taps.data(); }
  const Tap* end() const { return taps.data() + count; }
};

/// For one coordinate of a grid of that type. NaN lies far before the first element.
Taps grid_taps(const GridSample& op, DType type, double coordinate, int64_t size);

/// For one of `count` samples from `first` to `last`. It has none outside the axis, and none of
/// weight 0.
Taps crop_taps(const CropAndResize& op, float first, float last, int64_t sample, int64_t count,
               int64_t size);

/// One side of a box of RoiAlign, cut into cells, each of which has evenly spaced samples.
class BoxSide {
 public:
  /// The box runs from `first` to `last`, on an axis of `size` elements.
  BoxSide(const RoiAlign& op, double first, double last, int64_t cells, int64_t size);

  /// How many each cell has.
  int64_t samples() const { return samples_; }
  /// The samples of a cell that are worth a look, which are few however large the box is. Those
  /// left out have no taps, and if some but not all are left out, neither has one of these.
  Range samples_near(int64_t cell) const;
  Taps taps(int64_t cell, int64_t sample) const;

 private:
  double position(int64_t cell, int64_t sample) const;

  int64_t size_;
  int64_t samples_ = 0;
  double start_ = 0;
  double cell_ = 0;  // its length
};

}  // namespace tilewise
