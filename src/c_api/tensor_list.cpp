#include "c_api/tensor_list.h"

#include <algorithm>

#include "core/fail.h"
#include "onnx/format/tensor_reader.h"

namespace tilewise::c_api {
namespace {

int32_t code_of(DType type) {
  int32_t code = TILEWISE_F32;
  while (onnx::find_dtype(code) != type) ++code;
  return code;
}

Tensor borrow(const TilewiseTensor& tensor) {
  require(tensor.rank >= 0 && tensor.rank <= max_rank, "its rank must be from 0 to {}, not {}",
          max_rank, tensor.rank);
  require(tensor.rank == 0 || tensor.shape != nullptr, "its shape is null");
  const Dims shape(std::span(tensor.shape, tensor.rank));
  return Tensor::borrow({onnx::dtype_from(tensor.type), shape}, tensor.data);
}

}  // namespace

Inputs borrow_inputs(const TilewiseTensor* tensors, size_t count) {
  require(tensors != nullptr || count == 0, "the list of inputs is null");
  Inputs inputs;
  for (const TilewiseTensor& tensor : std::span(tensors, count)) {
    require(tensor.name != nullptr, "the name of input {} is null", inputs.size());
    require(!inputs.contains(tensor.name), "the input \"{}\" is given twice", tensor.name);
    inputs[tensor.name] = with_context([&] { return formatted("input \"{}\"", tensor.name); },
                                       [&] { return borrow(tensor); });
  }
  return inputs;
}

RunOptions options_for(const TilewiseOutput* wanted, size_t count) {
  require(wanted != nullptr || count == 0, "the list of outputs is null");
  RunOptions options;
  for (const TilewiseOutput& output : std::span(wanted, count)) {
    require(output.name != nullptr, "the name of output {} is null", options.outputs.size());
    const bool is_new = std::ranges::count(options.outputs, output.name) == 0;
    require(is_new, "the output \"{}\" is given twice", output.name);
    options.outputs.emplace_back(output.name);
    if (output.data == nullptr) continue;
    options.into[output.name] = with_context(
        [&] { return formatted("output \"{}\"", output.name); },
        [&] {
          return borrow({output.name, output.type, output.rank, output.shape, output.data});
        });
  }
  return options;
}

TensorList::TensorList(const std::vector<Port>& ports) : TilewiseTensors{} {
  for (const Port& port : ports) {
    std::vector<int64_t>& shape = declared_shapes_.emplace_back();
    if (port.shape) {
      for (const Extent& extent : *port.shape) shape.push_back(extent.size.value_or(-1));
    }
    items_.push_back({.name = names_.emplace_back(port.name).c_str(),
                      .type = port.type ? code_of(*port.type) : int32_t{TILEWISE_UNDECLARED},
                      .rank = port.shape ? static_cast<int32_t>(shape.size()) : -1,
                      .shape = shape.data(),
                      .data = nullptr});
  }
  count = items_.size();
  items = items_.data();
}

TensorList::TensorList(const std::vector<Port>& ports, std::vector<Tensor> tensors)
    : TensorList(ports) {
  tensors_ = std::move(tensors);
  for (size_t i = 0; i < count; ++i) {
    const Tensor& tensor = tensors_[i];
    items_[i] = {items_[i].name, code_of(tensor.type()), tensor.shape().size(),
                 tensor.shape().begin(), tensor.raw_data()};
  }
}

}  // namespace tilewise::c_api
