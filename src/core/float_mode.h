// The thread's floating-point control register.
#pragma once

#include <cstdint>

#ifndef __aarch64__
#include <xmmintrin.h>
#endif

namespace tilewise {

/// Denormals are kept, except in the sums of a matrix product or a convolution. There each would
/// cost many CPUs a hundred cycles, and be lost in the sum.
enum class Denormals : uint8_t { keep, flush };

/// While it lives, this thread rounds to nearest, traps nothing, and keeps or flushes denormals,
/// whatever the host has set. Then the flags are put back. Inside another of the same mode it only
/// reads them.
///
/// All members are always inlined, because microkernels may share no function with other code.
class FloatMode {
 public:
  [[gnu::always_inline]] explicit FloatMode(Denormals denormals = Denormals::keep)
      : saved_(read()), changed_(saved_ != flags_of(denormals)) {
    if (changed_) set(denormals);
  }
  [[gnu::always_inline]] ~FloatMode() {
    if (changed_) write(saved_);
  }
  FloatMode(const FloatMode&) = delete;
  FloatMode& operator=(const FloatMode&) = delete;

  /// For a kernel that holds a FloatMode, and leaves that mode for a few instructions.
  [[gnu::always_inline]] static void set(Denormals denormals) { write(flags_of(denormals)); }

 private:
#ifdef __aarch64__
  [[gnu::always_inline]] static uint64_t flags_of(Denormals denormals) {
    return denormals == Denormals::flush ? 1 << 24 : 0;
  }
  [[gnu::always_inline]] static uint64_t read() {
    uint64_t flags = 0;
    asm volatile("mrs %0, fpcr" : "=r"(flags));
    return flags;
  }
  [[gnu::always_inline]] static void write(uint64_t flags) {
    asm volatile("msr fpcr, %0" : : "r"(flags) : "memory");
  }
#else
  /// The exception flags are raised beforehand, so that no arithmetic changes the register.
  [[gnu::always_inline]] static uint64_t flags_of(Denormals denormals) {
    constexpr uint64_t plain = _MM_MASK_MASK | _MM_EXCEPT_MASK;
    constexpr uint64_t denormals_are_zero = 0x40;
    return denormals == Denormals::flush ? plain | _MM_FLUSH_ZERO_ON | denormals_are_zero : plain;
  }
  [[gnu::always_inline]] static uint64_t read() { return _mm_getcsr(); }
  [[gnu::always_inline]] static void write(uint64_t flags) {
    const auto word = static_cast<uint32_t>(flags);
    asm volatile("ldmxcsr %0" : : "m"(word) : "memory");
  }
#endif

  uint64_t saved_;
  bool changed_;
};

}  // namespace tilewise
