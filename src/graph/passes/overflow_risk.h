// Which tensors might leave float16's range although the model's results are in it. A product of
// 300 and 300 that is then multiplied by 1/8 is right on the CPU, which keeps it in float32, and
// would be infinite if it were stored as float16 in between. No values are known while planning, so
// the analysis goes by where a tensor comes from, and by whether a factor is applied to it later.
#pragma once

#include "graph/program.h"

namespace tilewise {

/// For each step, a flag for each input: whether the step must get it with float32's range.
/// `factors` has each step's largest_factor(), or 1.
std::vector<std::vector<bool>> inputs_at_risk(const Program& program,
                                              const std::vector<double>& factors);

}  // namespace tilewise
