#include <tilewise/device.h>

#include <algorithm>

#include "core/copy_elements.h"
#include "core/fail.h"
#include "core/memory.h"
#include "core/strides.h"
#include "ops/describe.h"
#include "ops/infer.h"
#include "runtime/choose.h"

namespace tilewise {
namespace {

template <typename Body>
decltype(auto) on_behalf_of(const Operator& op, const Body& body) {
  return with_context([&] { return name_of(op); }, body);
}

Request validated_request(const Operator& op, std::vector<Operand> inputs, Infos own_outputs) {
  std::vector<TensorInfo> infos;
  for (Operand& input : inputs) {
    input.info = with_strides(input.info);
    infos.push_back(input.info);
  }
  return {op, std::move(inputs), infer(op, infos, own_outputs)};
}

std::vector<std::string> names_of(const Offers& offers) {
  std::vector<std::string> names;
  for (const Offer& offer : offers) names.push_back(offer.algorithm);
  return names;
}

const Offer& pick(const Offers& offers, const std::string& forced) {
  for (const Offer& offer : offers) {
    if (forced.empty() || offer.algorithm == forced) return offer;
  }
  fail("the algorithm \"{}\" does not apply; those that do are {}", forced,
       comma_separated(names_of(offers)));
}

void expect_as_configured(const Tensor& tensor, const TensorInfo& info, const char* role,
                          size_t index) {
  require(tensor.type() == info.type && tensor.shape() == info.shape,
          "{} {} is {}, but the kernel was configured for {}", role, index, tensor.info(), info);
  require(tensor.info().quantization == info.quantization,
          "{} {} is not quantised as the kernel was configured", role, index);
}

bool is_usable_as(const Tensor& tensor, const TensorInfo& info) {
  return same_layout(tensor.info(), info) && is_aligned(tensor);
}

bool may_overlap(const Tensor& a, const Tensor& b) {
  const auto addresses = [](const Tensor& tensor) {
    const auto [begin, end] = footprint_of(tensor.info());
    const auto origin = reinterpret_cast<intptr_t>(tensor.raw_data());
    return Footprint{origin + begin * size_of(tensor.type()),
                     origin + end * size_of(tensor.type())};
  };
  return addresses(a).begin < addresses(b).end && addresses(b).begin < addresses(a).end;
}

std::byte* address_of(const Tensor& tensor) { return static_cast<std::byte*>(tensor.raw_data()); }

void copy_on(const Backend& backend, const Tensor& from, const Tensor& to) {
  const Request request{Copy{}, {from.info()}, {to.info()}};
  const std::byte* source = address_of(from);
  std::byte* target = address_of(to);
  WeightCache unused;
  ranked_offers(backend, request)[0].configure(request, unused).run({{&source, 1}, {&target, 1}});
}

}  // namespace

struct Kernel::State {
  std::shared_ptr<const Backend> backend;
  Request request;  // with the strides that the routine was configured for
  std::string algorithm;
  Routine routine;

  void run(const std::vector<Tensor>& inputs, const std::vector<Tensor>& outputs,
           std::byte* workspace) const {
    const auto expected = std::count_if(request.inputs.begin(), request.inputs.end(),
                                        [](const Operand& input) { return !input.constant; });
    require(std::ssize(inputs) == expected,
            "run takes the inputs that are not constants, which are {}, not {}", expected,
            inputs.size());
    require(outputs.size() == 1, "it has 1 output, not {}", outputs.size());
    const Tensor& output = outputs[0];
    expect_as_configured(output, request.output(), "output", 0);
    expect_writable(output.info());

    std::vector<Tensor> staged;
    std::vector<const std::byte*> addresses;
    bool writes_directly = is_usable_as(output, request.output());
    size_t next = 0;
    for (const Operand& operand : request.inputs) {
      const Tensor& input = operand.constant ? *operand.constant : inputs[next++];
      if (!operand.constant) expect_as_configured(input, operand.info, "input", next - 1);
      if (operand.constant || is_usable_as(input, operand.info)) {
        addresses.push_back(address_of(input));
        writes_directly = writes_directly && !may_overlap(input, output);
      } else {
        require(has_distinct_elements(operand.info),
                "input {} was configured as a broadcast view, so it must have the strides {}",
                next - 1, operand.info.strides);
        copy_on(*backend, input, staged.emplace_back(operand.info));
        addresses.push_back(address_of(staged.back()));
      }
    }

    const Tensor result = writes_directly ? output : Tensor(request.output());
    std::byte* target = address_of(result);
    routine.run({addresses, {&target, 1}, workspace});
    if (!writes_directly) copy_on(*backend, result, output);
  }
};

const std::vector<TensorInfo>& Kernel::outputs() const { return state_->request.outputs; }

const std::string& Kernel::algorithm() const { return state_->algorithm; }

int64_t Kernel::workspace_size() const {
  const int64_t bytes = state_->routine.workspace_bytes;
  return bytes > 0 ? bytes + cache_line : 0;  // the caller's may have any alignment
}

void Kernel::run(const std::vector<Tensor>& inputs, const std::vector<Tensor>& outputs,
                 const Tensor& workspace) const {
  on_behalf_of(state_->request.op, [&] {
    require(workspace.info().is_dense() && bytes_of(workspace.info()) >= workspace_size(),
            "the workspace is {}, but must be dense and hold {} bytes", workspace.info(),
            workspace_size());
    std::byte* start = workspace_size() > 0 ? align_up(workspace.raw_data(), cache_line) : nullptr;
    state_->run(inputs, outputs, start);
  });
}

void Kernel::run(const std::vector<Tensor>& inputs, const std::vector<Tensor>& outputs) const {
  run(inputs, outputs, Tensor({DType::u8, {workspace_size()}}));
}

std::vector<Tensor> Kernel::run(const std::vector<Tensor>& inputs) const {
  std::vector<Tensor> results(outputs().begin(), outputs().end());
  run(inputs, results);
  return results;
}

std::vector<DeviceInfo> devices() { return {Device::open().info()}; }

Device Device::open(const Options& options) { return Device(open_backend(options)); }

DeviceInfo Device::info() const { return backend_->info(); }

std::vector<std::string> Device::algorithms(const Operator& op,
                                            const std::vector<Operand>& inputs) const {
  return on_behalf_of(
      op, [&] { return names_of(ranked_offers(*backend_, validated_request(op, inputs, {}))); });
}

Kernel Device::configure(const Operator& op, const std::vector<Operand>& inputs,
                         const KernelOptions& options) const {
  return on_behalf_of(op, [&] {
    Request request = validated_request(op, inputs, options.outputs);
    const Offers offers = ranked_offers(*backend_, request);
    const Offer& offer = pick(offers, options.algorithm);
    WeightCache cache;
    for (size_t i = 0; i < inputs.size(); ++i) {
      Operand& input = request.inputs[i];
      if (input.constant) {
        input = arranged_constant(*input.constant, offer.input(i), cache);
      } else if (!offer.input(i).accepts(input.info)) {
        input.info = offer.input(i).arrange(input.info);
      }
    }
    if (options.outputs.empty() || !offer.output.accepts(request.output())) {
      request.outputs[0] = arranged_output(offer, request);
    }
    Routine routine = offer.configure(request, cache);
    return Kernel(std::make_shared<Kernel::State>(
        Kernel::State{backend_, std::move(request), offer.algorithm, std::move(routine)}));
  });
}

}  // namespace tilewise
