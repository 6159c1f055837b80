#pragma once

#include <tilewise/tilewise.h>

#include <random>

#include "backend/backend.h"
#include "core/function_ref.h"

namespace tilewise::test {

inline constexpr DType all_types[] = {DType::boolean, DType::i8,  DType::u8,  DType::i16,
                                      DType::u16,     DType::i32, DType::u32, DType::i64,
                                      DType::u64,     DType::f16, DType::f32, DType::f64};

class Random {
 public:
  explicit Random(int seed) : engine_(seed) {}

  /// Both ends included.
  int64_t between(int64_t low, int64_t high) {
    return low + static_cast<int64_t>(engine_() % (high - low + 1));
  }
  int axis(int rank) { return static_cast<int>(between(0, rank - 1)); }
  bool one_in(int64_t n) { return between(1, n) == 1; }
  template <typename T>
  T pick(std::initializer_list<T> options) {
    return options.begin()[between(0, std::ssize(options) - 1)];
  }
  DType type() { return all_types[between(0, std::ssize(all_types) - 1)]; }

  /// Sizes from 1 to `largest`, but one axis may be several vectors long.
  Dims shape(int rank, int64_t largest = 5);
  Dims order(int rank);
  /// Floats are uniform in [-1, 1), and other types take any value.
  Tensor tensor(const TensorInfo& info);
  Tensor floats(const Dims& shape) { return tensor({.shape = shape}); }
  Tensor positive_floats(const Dims& shape);
  /// One that can be fused and has no pole.
  Unary activation();
  /// Strides that the layout accepts: any order of axes, with gaps, and now and then reversed.
  TensorInfo strides(const TensorInfo& info, const Layout& layout = {});

 private:
  std::mt19937_64 engine_;
};

/// Runs `body` once for each seed below `count`, or for every seventh if TILEWISE_TEST_QUICK is
/// set. It stops at the first failure, whose message names the seed.
void sweep(int count, FunctionRef<void(Random&, int seed)> body);

}  // namespace tilewise::test
