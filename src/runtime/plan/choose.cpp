#include "runtime/plan/choose.h"

#include <algorithm>

#include "core/arithmetic.h"
#include "core/copy_elements.h"
#include "core/strides.h"
#include "ops/movement.h"
#include "os/mapped_file.h"
#include "reference/reference.h"

namespace tilewise {

namespace {

/// A bias that runs read from its file would keep as much as a huge page of that in memory.
bool is_cheaper_to_copy(const Tensor& constant) {
  constexpr size_t small_bytes = 64 << 10;
  return bytes_spanned(constant.info()).size <= small_bytes && is_mapped(constant);
}

Tensor arranged_on_host(const Tensor& constant, const Layout& layout, bool always_copy,
                        WeightCache& cache) {
  const bool accepted = layout.accepts(constant.info());
  if (accepted && is_aligned(constant) && !always_copy) return constant;

  // Where the layout is not at fault, a broadcast stays one.
  const TensorInfo stored = (accepted ? without_broadcast(constant) : constant).info();
  const TensorInfo arranged = layout.arrange(stored);
  const std::string format = fmt::format("arranged {} {}", arranged.shape, arranged.strides);
  const WeightCache::Packed copy = cache.get(
      constant, {}, format, ceil_div(bytes_of(arranged), 4),
      [&](float* target) { copy_elements(stored, constant.raw_data(), arranged, target); });
  return Tensor::borrow(broadcast_to(arranged, constant.shape()), copy.get(), copy);
}

}  // namespace

Offers ranked_offers(const Backend& backend, const Request& request) {
  if (request.output().elements() == 0) return {reference::offer()};
  Offers offers = backend.offers(request);
  std::stable_sort(offers.begin(), offers.end(), [](const Offer& a, const Offer& b) {
    return std::pair(!a.is_tuned, a.cost) < std::pair(!b.is_tuned, b.cost);
  });
  if (request.fusion.empty()) offers.push_back(reference::offer());
  return offers;
}

Offer copy_offer(const Backend& backend, const Request& request, bool on_accelerator) {
  if (request.output().elements() == 0) return reference::offer();
  Offer offer = std::move(ranked_offers(on_accelerator ? backend : backend.host(), request)[0]);
  require(offer.on_accelerator == on_accelerator, "{} is too large for {}", request.output(),
          backend.info().name);
  return offer;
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

Tensor arranged_constant(const Tensor& constant, const Layout& layout, const Accelerator* where,
                         WeightCache& cache) {
  if (layout.kind == Layout::Kind::packed) return constant;
  const bool always_copy = where == nullptr && is_cheaper_to_copy(constant);
  Tensor arranged = arranged_on_host(constant, layout, always_copy, cache);
  if (where == nullptr) return arranged;
  const std::shared_ptr<const Buffer> buffer =
      cache.get(constant, {}, fmt::format("arranged {}", arranged.strides()),
                [&] { return where->upload(arranged); });
  return Buffer::tensor(buffer, arranged.info());
}

}  // namespace tilewise
