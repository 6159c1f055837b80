// What a step needs of float16: whether its inputs may be rounded to it, and whether its output may
// be expected to fit.
#pragma once

#include "graph/program.h"

namespace tilewise {

/// What a step does to the magnitude of its inputs.
enum class Growth : uint8_t { keeps, enlarges, bounds };

Growth growth_of(const Program& program, const Step& step);

/// Whether an error in the fourth digit of that input is about as harmless in the output. It is not
/// for a coordinate, an angle, an exponent, a divisor, or a number that becomes an integer.
bool tolerates_rounding(const Program& program, const Step& step, size_t input);

/// The largest number by which a product, Mul or Div multiplies, if that is a constant. Weights
/// count with their channel scale.
std::optional<double> largest_factor(const Program& program, const Step& step);

/// Whether float16 has the range for that input, which is a constant of floats. Weights must not be
/// all subnormal either. `factor` is the step's largest_factor().
bool constant_fits_halves(const Program& program, const Step& step, size_t input, double factor);

/// Whether weights that are not constant may be rounded to float16 after the channel scale.
bool scale_fits_fed_halves(const Step& step);

}  // namespace tilewise
