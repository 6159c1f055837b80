// CountNonZero and NonZeroIndices. Each is one launch if a work-group can take the whole input, and
// otherwise has one before it that counts each span.
#include "core/arithmetic.h"
#include "opencl/offers.h"
#include "opencl/ranking/ranking_parameters.h"

namespace tilewise::opencl {
namespace {

abi::NonZeroSpans spans_of(const TensorInfo& input) {
  constexpr int64_t shortest = 4096;
  constexpr int64_t most_spans = 2048;
  Loops in_order;
  for (int axis = 0; axis < input.rank(); ++axis) {
    in_order.push_back({input.shape[axis], {input.strides[axis]}});
  }
  return {argument(in_order), argument(input.type),
          narrow(round_up(ceil_div(input.elements(), most_spans), shortest))};
}

/// With a work-group for each span.
template <typename Parameters>
void add_for_spans(Launches& launches, const KernelSpec& spec, const Parameters& p,
                   std::vector<Slot> tensors) {
  launches.add_groups(spec, p, std::move(tensors), ceil_div(p.spans.elements.count, p.spans.span),
                      launches.group_size(spec));
}

/// The counts of the input's spans, or no slot if it has only one.
Slot add_span_counts(Launches& launches, const abi::NonZeroSpans& spans) {
  if (spans.elements.count <= spans.span) return {};
  Slot counts = launches.scratch(ceil_div(spans.elements.count, spans.span), DType::i64);
  add_for_spans(launches, {"count_non_zero"}, abi::CountNonZeroParameters{spans, false},
                {Slot::input(0), counts});
  return counts;
}

void build_count(Launches& launches, const Request& request) {
  abi::CountNonZeroParameters p{spans_of(request.input(0)), false};
  const Slot counts = add_span_counts(launches, p.spans);
  if (counts)
    p = {spans_of({DType::i64, {ceil_div(p.spans.elements.count, p.spans.span)}, {1}}), true};
  add_for_spans(launches, {"count_non_zero"}, p,
                {counts ? counts : Slot::input(0), Slot::output()});
}

void build_list(Launches& launches, const Request& request) {
  const TensorInfo& input = request.input(0);
  const TensorInfo& output = request.output();
  abi::ListNonZeroParameters p{.spans = spans_of(input),
                               .rank = input.rank(),
                               .shape = {},
                               .count = narrow(output.shape[1]),
                               .axis_stride = narrow(output.strides[0]),
                               .place_stride = narrow(output.strides[1])};
  std::transform(input.shape.begin(), input.shape.end(), p.shape, divisor);
  const Slot counts = add_span_counts(launches, p.spans);
  add_for_spans(launches, {"list_non_zero"}, p, {Slot::input(0), counts, Slot::output()});
}

}  // namespace

Offers typed_offers(const Gpu& gpu, const CountNonZero& /*op*/, const Request& /*request*/) {
  return sole_offer(gpu, {"non_zero"}, build_count);
}

Offers typed_offers(const Gpu& gpu, const NonZeroIndices& /*op*/, const Request& /*request*/) {
  return sole_offer(gpu, {"non_zero"}, build_list);
}

}  // namespace tilewise::opencl
