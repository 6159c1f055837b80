#include "ops/local_response.h"

#include <cmath>

#include "reference/numbers.h"
#include "reference/operators.h"

namespace tilewise::reference {

void compute(const LocalResponseNorm& op, Tensors inputs, const Tensor& output) {
  const ResponseWindow window(op, output.shape());
  write_each(output, {}, [&](const Dims& index) {
    Tensor around = inputs[0];
    for (int axis = 0; axis < index.size(); ++axis) {
      around = around.slice(axis, std::max<int64_t>(index[axis] - window.before[axis], 0),
                            index[axis] + window.after[axis] + 1);
    }
    double squares = 0;
    for (const double value : read(around)) squares += value * value;
    return number_at(inputs[0], index) / std::pow(op.bias + window.factor * squares, op.beta);
  });
}

}  // namespace tilewise::reference
