#pragma once

#include <cstdint>

namespace tilewise {

/// Of weights that stay narrow in memory.
enum class WeightFormat : uint8_t { u4, u8, f16, bf16 };

/// Whether all blocks have one zero point, or each has a whole number from 0 to 255, or any float.
enum class ZeroPoints : uint8_t { uniform, bytes, floats };

}  // namespace tilewise
