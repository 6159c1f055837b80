// Between the tensors of C and those of C++.
#pragma once

#include <tilewise/c_api.h>
#include <tilewise/model.h>

#include <deque>

namespace tilewise::c_api {

/// Views the caller's memory.
Inputs borrow_inputs(const TilewiseTensor* tensors, size_t count);

/// Those outputs, with views of the caller's memory for them.
RunOptions options_for(const TilewiseOutput* wanted, size_t count);

/// A list that owns all that its items point to.
class TensorList : public TilewiseTensors {
 public:
  explicit TensorList(const std::vector<Port>& ports);
  TensorList(const std::vector<Port>& ports, std::vector<Tensor> tensors);
  TensorList(const TensorList&) = delete;
  TensorList& operator=(const TensorList&) = delete;

 private:
  std::vector<TilewiseTensor> items_;
  std::deque<std::string> names_;
  std::deque<std::vector<int64_t>> declared_shapes_;
  std::vector<Tensor> tensors_;
};

}  // namespace tilewise::c_api
