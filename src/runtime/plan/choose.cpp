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

/// Tells apart copies with other strides.
std::string_view format_of(const Dims& strides) {
  return {reinterpret_cast<const char*>(strides.begin()), strides.size() * sizeof(int64_t)};
}

std::optional<Tensor> copy_on_host(const Tensor& constant, const Layout& layout,
                                   WeightCache& cache) {
  const bool accepted = layout.accepts(constant.info());
  if (accepted && is_aligned(constant) && !is_cheaper_to_copy(constant)) return std::nullopt;

  // Where the layout is not at fault, a broadcast stays one.
  const Tensor stored = accepted ? without_broadcast(constant) : constant;
  const TensorInfo arranged = layout.arrange(stored.info());
  const WeightCache::Packed copy = cache.get(
      stored, {}, format_of(arranged.strides), ceil_div(bytes_of(arranged), 4),
      [&](float* target) { copy_elements(stored.info(), stored.raw_data(), arranged, target); });
  return Tensor::borrow(broadcast_to(arranged, constant.shape()), copy.get(), copy);
}

/// Each length of a text takes another slice of the table of positions, so the table is copied
/// whole. That would be a waste for a few rows of a very large one.
bool is_copied_with(const Tensor& whole, const Tensor& part, const Layout& layout) {
  constexpr int64_t modest_bytes = 64 << 20;
  return part.info().elements() > 0 && footprint_of(part.info()).size() < whole.info().elements() &&
         bytes_of(whole.info()) <= modest_bytes && whole.info().is_dense() &&
         layout.accepts(part.info());
}

bool ranks_before(const Offer& a, const Offer& b) {
  return std::pair(!a.is_tuned, a.cost) < std::pair(!b.is_tuned, b.cost);
}

}  // namespace

Offers ranked_offers(const Backend& backend, const Request& request) {
  if (request.output().elements() == 0) return {reference::offer()};
  Offers offers = backend.offers(request);
  std::ranges::stable_sort(offers, ranks_before);
  if (request.fusion.empty()) offers.push_back(reference::offer());
  return offers;
}

std::optional<Offer> best_offer(const Backend& backend, const Request& request) {
  if (request.output().elements() == 0) return reference::offer();
  Offers offers = backend.offers(request);
  if (!offers.empty()) return std::move(*std::ranges::min_element(offers, ranks_before));
  return request.fusion.empty() ? std::optional(reference::offer()) : std::nullopt;
}

Offer copy_offer(const Backend& backend, const Request& request, bool on_accelerator) {
  if (request.output().elements() == 0) return reference::offer();
  Offer offer = best_offer(on_accelerator ? backend : backend.host(), request).value();
  expect_copy_on(on_accelerator, offer, backend, request.output());
  return offer;
}

void expect_copy_on(bool on_accelerator, const Offer& offer, const Backend& backend,
                    const TensorInfo& copy) {
  if (offer.on_accelerator != on_accelerator)
    fail(ErrorKind::out_of_memory, "{} is too large for {}", copy, backend.info().name);
}

TensorInfo arranged_output(const Layout& layout, const Operator& op,
                           std::span<const TensorInfo* const> inputs, const TensorInfo& output) {
  // The heads usually lie side by side in the queries, and are to be joined so again.
  if (is_any<Attention, RotaryEmbedding>(op)) {
    const TensorInfo like_input = in_order(output, memory_order(*inputs[0]));
    if (layout.accepts(like_input)) return like_input;
  }
  if (layout.kind != Layout::Kind::any || is_view(op) || is_any<Copy>(op))
    return layout.arrange(output);
  const TensorInfo* model = nullptr;
  for (const TensorInfo* input : inputs) {
    if (input->rank() != output.rank()) continue;
    if (model == nullptr || input->elements() > model->elements()) model = input;
  }
  return model != nullptr ? in_order(output, memory_order(*model)) : layout.arrange(output);
}

TensorInfo arranged_output(const Offer& offer, const Request& request) {
  std::vector<const TensorInfo*> inputs;
  inputs.reserve(request.inputs.size());
  for (const Operand& input : request.inputs) inputs.push_back(&input.info);
  return arranged_output(offer.output, request.op, inputs, request.output());
}

std::optional<Tensor> arranged_copy(const Tensor& constant, const Tensor* whole,
                                    const Layout& layout, const Accelerator* where,
                                    WeightCache& cache) {
  if (layout.kind == Layout::Kind::packed) return std::nullopt;
  if (whole != nullptr && is_copied_with(*whole, constant, layout)) {
    const std::optional<Tensor> copy = arranged_copy(*whole, nullptr, {}, where, cache);
    if (!copy) return std::nullopt;
    const int64_t bytes =
        static_cast<std::byte*>(constant.raw_data()) - static_cast<std::byte*>(whole->raw_data());
    return view_of(*copy, {constant.info(), bytes / size_of(constant.type())});
  }
  if (where == nullptr) return copy_on_host(constant, layout, cache);

  const bool is_as_stored = layout.accepts(constant.info());
  const TensorInfo arranged = is_as_stored ? constant.info() : layout.arrange(constant.info());
  const auto upload = [&] {
    if (is_as_stored) return where->upload(constant);
    const Tensor copy(arranged);
    copy_elements(constant.info(), constant.raw_data(), arranged, copy.raw_data());
    return where->upload(copy);
  };
  const auto bytes = static_cast<int64_t>(bytes_spanned(arranged).size);
  return Buffer::tensor(
      cache.get_on_device(constant, {}, format_of(arranged.strides), bytes, upload), arranged);
}

Tensor arranged_constant(const Tensor& constant, const Layout& layout, const Accelerator* where,
                         WeightCache& cache) {
  return arranged_copy(constant, nullptr, layout, where, cache).value_or(constant);
}

}  // namespace tilewise
