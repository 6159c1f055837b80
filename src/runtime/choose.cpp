#include "runtime/choose.h"

#include <algorithm>

#include "core/arithmetic.h"
#include "core/copy_elements.h"
#include "cpu/backend.h"
#include "ops/movement.h"
#include "reference/reference.h"

namespace tilewise {

std::shared_ptr<const Backend> open_backend(const Options& options) {
  constexpr int most_threads = 1024;
  require(options.threads >= 0 && options.threads <= most_threads,
          "threads must be from 1 to {}, or 0 for as many as the process may use, not {}",
          most_threads, options.threads);
  const std::string_view name = options.device;
  if (name == "cpu") return cpu::open("", options);
  if (name.starts_with("cpu:") && name.size() > 4) return cpu::open(name.substr(4), options);
  fail("there is no device \"{}\": this machine has \"cpu\"", name);
}

Offers ranked_offers(const Backend& backend, const Request& request) {
  if (request.output().elements() == 0) return {reference::offer()};
  Offers offers = backend.offers(request);
  std::stable_sort(offers.begin(), offers.end(),
                   [](const Offer& a, const Offer& b) { return a.cost < b.cost; });
  if (!request.fusion.residual && request.fusion.channel_scale.empty()) {
    offers.push_back(reference::offer());
  }
  return offers;
}

TensorInfo arranged_output(const Offer& offer, const Request& request) {
  const TensorInfo& output = request.output();
  const TensorInfo* model = nullptr;
  for (const Operand& input : request.inputs) {
    const bool larger = model == nullptr || input.info.elements() > model->elements();
    if (input.info.rank() == output.rank() && larger) model = &input.info;
  }
  const bool follows = offer.output.kind == Layout::Kind::any && model != nullptr &&
                       !is_view(request.op) && !std::holds_alternative<Copy>(request.op);
  return follows ? in_order(output, memory_order(*model)) : offer.output.arrange(output);
}

Tensor arranged_constant(const Tensor& constant, const Layout& layout, WeightCache& cache) {
  const bool accepted = layout.accepts(constant.info());
  if (layout.kind == Layout::Kind::packed || (accepted && is_aligned(constant))) return constant;

  // Where only the alignment is at fault, a broadcast stays one.
  TensorInfo stored = constant.info();
  for (int axis = 0; accepted && axis < stored.rank(); ++axis) {
    if (stored.strides[axis] == 0) stored.shape[axis] = std::min<int64_t>(stored.shape[axis], 1);
  }
  const TensorInfo arranged = layout.arrange(stored);
  const std::string format = fmt::format("arranged {}", arranged.strides);
  const WeightCache::Packed copy = cache.get(
      constant, {}, format, ceil_div(bytes_of(arranged), 4),
      [&](float* target) { copy_elements(stored, constant.raw_data(), arranged, target); });
  return Tensor::borrow(broadcast_to(arranged, constant.shape()), copy.get(), copy);
}

}  // namespace tilewise
