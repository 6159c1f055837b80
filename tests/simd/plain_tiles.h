#pragma once

#include "cpu/simd/split/kernels.h"

namespace tilewise::test {

/// The kernels of AMX, with its registers in memory. They need the plainest instruction set.
extern const cpu::SplitKernels plain_split_kernels;

}  // namespace tilewise::test
