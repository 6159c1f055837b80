// A stand-in for cpu/simd/amx.h, so that any CPU can test its products of floats. It is compiled as
// the microkernels are.
#include "simd/plain_tiles.h"

#include "core/float_mode.h"
#include "cpu/simd/chunks.h"

namespace tilewise::cpu {
namespace {

class TileUnit {
 public:
  static constexpr int side = 16;

  template <int Tile>
  void zero() {
    __builtin_memset(tiles_[Tile], 0, sizeof tiles_[Tile]);
  }

  template <int Tile>
  void load(const void* source, int64_t stride = side) {
    for (int row = 0; row < side; ++row)
      __builtin_memcpy(tiles_[Tile][row], static_cast<const uint32_t*>(source) + row * stride, 64);
  }

  template <int Tile>
  void store(void* target, int64_t stride) {
    for (int row = 0; row < side; ++row)
      __builtin_memcpy(static_cast<uint32_t*>(target) + row * stride, tiles_[Tile][row], 64);
  }

  template <int Sums, int A, int B>
  void multiply_bfloats() {
    add_product(tiles_[Sums], tiles_[A], tiles_[B]);
  }

 private:
  using Register = uint32_t[side][side];

  [[gnu::noinline]] static void add_product(Register& sums, const Register& a, const Register& b) {
    const FloatMode mode(Denormals::flush);
    for (int row = 0; row < side; ++row) {
      for (int column = 0; column < side; column += lanes) {
        Vector even = hn::Zero(floats);
        Vector odd = even;
        for (int k = 0; k < side; ++k) {
          const Bits left = hn::Set(naturals, a[row][k]);
          const Bits right = hn::Load(naturals, &b[k][column]);
          even = hn::MulAdd(first_of_pair(left), first_of_pair(right), even);
          odd = hn::MulAdd(second_of_pair(left), second_of_pair(right), odd);
        }
        const Vector before = hn::BitCast(floats, hn::Load(naturals, &sums[row][column]));
        hn::Store(bits_of(before + (even + odd)), naturals, &sums[row][column]);
      }
    }
  }

  alignas(64) Register tiles_[8];
};

}  // namespace
}  // namespace tilewise::cpu

#include "cpu/simd/bfloat/tile_engine.h"
#include "cpu/simd/split/gemm.h"

namespace tilewise::test {

constinit const cpu::GemmKernel plain_split_gemm = cpu::split_gemm_kernel;
constinit const cpu::GemmKernel plain_bfloat_gemm =
    cpu::bfloat_gemm_kernel<cpu::TileEngine>("bf16_amx");

}  // namespace tilewise::test
