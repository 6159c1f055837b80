// The inner loop of the float32 product for Arm's in-order cores, such as the Cortex-A53 and A510.
// It adds the same terms in the same order as the loop in gemm.h, so it gives the same bits.
//
// Such a core stalls at a multiply-add whose operand is still being loaded, and at any quick
// instruction that would finish before the multiply-adds ahead of it. So each row of b is loaded
// while the row before is in use, and all other work is in one group at the end of a turn. Every
// instruction is volatile assembly, which keeps the compiler from reordering them.
#pragma once

#include "cpu/simd/vector.h"

namespace tilewise::cpu {
namespace {

/// For a tile of up to five rows and four vectors. That leaves seven registers for two rows of b,
/// so those overlap: the even rows take v0 to v3, and the odd ones v3 to v6.
template <int Rows>
class InOrderLoop {
 public:
  using Sums = Vector[Rows][4];

  InOrderLoop(const float* const (&a)[Rows], int64_t k, const float* b)
      : offset_(k * static_cast<int64_t>(sizeof(float))) {
    TILEWISE_UNROLL for (int r = 0; r < Rows; ++r) a_[r] = reinterpret_cast<const char*>(a[r]);
    b_[0] = b;
    TILEWISE_UNROLL for (int i = 1; i < turn_rows; ++i) b_[i] = b + (i - turn_rows) * row_floats;
  }

  /// Adds one or more turns of four rows of b.
  void add_to(Sums& sums, int64_t turns) {
    load_next_turn(turns);
    while (turns != 0) {
      add_turn(sums);
      load_next_turn(turns);
    }
    add_turn(sums);
  }

 private:
  static constexpr int turn_rows = 4;
  static constexpr int row_floats = 4 * lanes;

  void load_even_row(const float* source) {
    register float32x4_t v0 asm("v0"), v1 asm("v1"), v2 asm("v2"), v3 asm("v3");
    asm volatile("ld1 {v0.4s - v3.4s}, %4"
                 : "=w"(v0), "=w"(v1), "=w"(v2), "=w"(v3)
                 : "Q"(*reinterpret_cast<const float(*)[row_floats]>(source)));
    even_[0] = v0;
    even_[1] = v1;
    even_[2] = v2;
    even_[3] = v3;
  }

  void load_odd_row(const float* source) {
    register float32x4_t v3 asm("v3"), v4 asm("v4"), v5 asm("v5"), v6 asm("v6");
    asm volatile("ld1 {v3.4s - v6.4s}, %4"
                 : "=w"(v3), "=w"(v4), "=w"(v5), "=w"(v6)
                 : "Q"(*reinterpret_cast<const float(*)[row_floats]>(source)));
    odd_[0] = v3;
    odd_[1] = v4;
    odd_[2] = v5;
    odd_[3] = v6;
  }

  /// Each load of a has an addition to share its cycle with.
  void load_next_turn(int64_t& turns) {
    load_even_row(b_[0]);
    asm volatile("sub %0, %0, 1" : "+r"(turns));
    TILEWISE_UNROLL for (int r = 0; r < Rows; ++r) {
      const auto* four = reinterpret_cast<const float32x4_t*>(a_[r] + offset_);
      asm volatile("ldr %q0, %1" : "=w"(factors_[r]) : "m"(*four));
      if (r < turn_rows) advance(r);
    }
    TILEWISE_UNROLL for (int i = Rows; i < turn_rows; ++i) advance(i);
    asm volatile("add %0, %0, 16" : "+r"(offset_));
  }

  void advance(int row) {
    asm volatile("add %0, %0, %1" : "+r"(b_[row]) : "I"(turn_rows * row_floats * sizeof(float)));
  }

  template <int Lane>
  void add_column(Sums& sums, int v, float32x4_t weights) {
    TILEWISE_UNROLL for (int r = 0; r < Rows; ++r) {
      asm volatile("fmla %0.4s, %1.4s, %2.s[%c3]"
                   : "+w"(sums[r][v].raw)
                   : "w"(weights), "w"(factors_[r]), "i"(Lane));
    }
  }

  /// Each row begins with its vector in v3, which frees that for the next row.
  template <int Lane = 0>
  void add_turn(Sums& sums) {
    constexpr bool is_even = Lane % 2 == 0;
    const float32x4_t* row = is_even ? even_ : odd_;
    add_column<Lane>(sums, is_even ? 3 : 0, row[is_even ? 3 : 0]);
    if constexpr (Lane + 1 < turn_rows)
      is_even ? load_odd_row(b_[Lane + 1]) : load_even_row(b_[Lane + 1]);
    add_column<Lane>(sums, is_even ? 0 : 3, row[is_even ? 0 : 3]);
    add_column<Lane>(sums, 1, row[1]);
    add_column<Lane>(sums, 2, row[2]);
    if constexpr (Lane + 1 < turn_rows) add_turn<Lane + 1>(sums);
  }

  const char* a_[Rows];
  int64_t offset_;  // into the rows of a, in bytes
  // The rows of b that are next to be loaded. All but the first start a turn behind, since they are
  // advanced before they are used.
  const float* b_[turn_rows];
  float32x4_t factors_[Rows];
  float32x4_t even_[4];
  float32x4_t odd_[4];
};

}  // namespace
}  // namespace tilewise::cpu
