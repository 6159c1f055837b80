#include "reference/numbers.h"
#include "reference/operators.h"

namespace tilewise::reference {

void compute(const Unary& op, Tensors inputs, const Tensor& output) {
  with_number_type(output.type(), [&]<typename T>(T) { write(read<T>(inputs[0]), output, op); });
}

void compute(const Binary& op, Tensors inputs, const Tensor& output) {
  with_number_type(inputs[0].type(), [&]<typename T>(T) {
    std::vector<T> a = read<T>(inputs[0], output.shape());
    const std::vector<T> b = read<T>(inputs[1], output.shape());
    for (size_t i = 0; i < a.size(); ++i) a[i] = combine(op.function, a[i], b[i]);
    write(a, output, op.activation);
  });
}

void compute(const Where& /*op*/, Tensors inputs, const Tensor& output) {
  const std::vector<int64_t> condition = read<int64_t>(inputs[0], output.shape());
  with_number_type(output.type(), [&]<typename T>(T) {
    std::vector<T> a = read<T>(inputs[1], output.shape());
    const std::vector<T> b = read<T>(inputs[2], output.shape());
    for (size_t i = 0; i < a.size(); ++i) a[i] = condition[i] != 0 ? a[i] : b[i];
    write(a, output);
  });
}

void compute(const Cast& /*op*/, Tensors inputs, const Tensor& output) {
  with_number_type(inputs[0].type(), [&]<typename T>(T) { write(read<T>(inputs[0]), output); });
}

}  // namespace tilewise::reference
