#include "harness/differential.h"

#include "backend/trained_weights.h"
#include "core/element.h"
#include "core/fail.h"
#include "core/strides.h"
#include "cpu/backend.h"
#include "harness/expect.h"
#include "harness/guarded.h"
#include "ops/describe.h"
#include "ops/traits.h"
#include "reference/reference.h"
#include "runtime/open_backend.h"
#include "runtime/plan/choose.h"
#include "runtime/run/fault_buffer.h"
#include "simd/plain_tiles.h"

namespace tilewise::test {
namespace {

bool is_split(const Offer& offer) { return offer.algorithm.find("split") != std::string::npos; }
/// Whether it is in bfloat16 or float16.
bool is_narrow(const Offer& offer) { return offer.algorithm.find("f16") != std::string::npos; }

struct Variant {
  std::shared_ptr<const Backend> serial;
  std::shared_ptr<const Backend> threaded;
  bool has_stand_in = false;  ///< for AMX, whose products are then all that it adds
};

std::vector<Variant> open_variants(Precision precision) {
  std::vector<Variant> opened;
  if (precision != Precision::f16) {
    opened.push_back(
        {open_with_plain_tiles(1, precision), open_with_plain_tiles(3, precision), true});
  }
  for (const std::string& name : cpu_variants()) {
    opened.push_back({open_backend({name, 1, precision}), open_backend({name, 3, precision})});
  }
  return opened;
}

const std::vector<Variant>& variants_for(Precision precision) {
  static const std::vector<Variant> for_floats = open_variants(Precision::f32);
  static const std::vector<Variant> for_bfloats = open_variants(Precision::bf16);
  if (precision == Precision::f16) {
    static const std::vector<Variant> for_halves = open_variants(Precision::f16);
    return for_halves;
  }
  return precision == Precision::bf16 ? for_bfloats : for_floats;
}

TensorInfo output_of(const Operator& op, const std::vector<Tensor>& inputs) {
  std::vector<TensorInfo> infos;
  for (const Tensor& input : inputs) infos.push_back(input.info());
  const Validation checked = validate(op, infos);
  if (!checked) throw Error(checked.error);
  return checked.outputs[0];
}

Tensor evaluate(const Operator& op, const std::vector<Tensor>& inputs,
                std::optional<Quantization> quantization = std::nullopt) {
  TensorInfo info = output_of(op, inputs);
  if (quantization) info.quantization = quantization;
  Tensor output(info);
  reference::evaluate(op, inputs, output);
  return output;
}

/// A fused operator, spelled out as separate ones.
Tensor expected_output(Case test) {
  const std::vector<float>& scale = test.fusion.channel_scale;
  if (!test.fusion.residual && scale.empty())
    return evaluate(test.op, test.inputs, test.output_quantization);
  Unary activation;
  const auto take_activation = [&](auto& op) {
    if constexpr (requires { op.activation; }) std::swap(activation, op.activation);
  };
  std::visit(take_activation, test.op);
  const size_t factors_end = bias_index(test.op);
  Tensor y = evaluate(test.op, {test.inputs.data(), test.inputs.data() + factors_end});
  const Dims per_channel = is_any<MatMul, BlockMatMul>(test.op) ? Dims{-1} : Dims{-1, 1, 1};
  if (!scale.empty()) {
    const Tensor factors = Tensor::from({std::ssize(scale)}, scale).reshape(per_channel);
    y = evaluate(Binary{Binary::Function::multiply}, {y, factors});
  }
  for (size_t i = factors_end; i < test.inputs.size(); ++i) {
    const bool is_residual = test.fusion.residual && i + 1 == test.inputs.size();
    y = evaluate(Binary{}, {y, is_residual ? test.inputs[i] : test.inputs[i].reshape(per_channel)});
  }
  return evaluate(activation, {y});
}

/// Where a 16-bit float is involved, the reference computes in float32, and rounds once at the end.
Tensor rounded_once(Case test) {
  const bool has_factors = multiplies_by_weights(test.op) || is_any<Attention>(test.op);
  if (test.precision != Precision::f32 && has_factors) {
    const Cast rounding{test.precision == Precision::bf16 ? DType::bf16 : DType::f16};
    for (const int factor : {0, 1}) test.inputs[factor] = evaluate(rounding, {test.inputs[factor]});
    test.output_type = test.output_type.value_or(DType::f32);
  }
  if (!test.output_type) return expected_output(test);
  for (Tensor& input : test.inputs) {
    if (is_half(input.type())) input = evaluate(Cast{DType::f32}, {input});
  }
  return evaluate(Cast{*test.output_type}, {expected_output(test)});
}

Tensor run(const Offer& offer, const Request& request, const std::vector<Guarded>& inputs) {
  WeightCache cache;
  const Routine routine = offer.configure(request, cache);
  const Guarded output(request.output());
  const Guarded workspace({DType::u8, {routine.workspace_bytes}});
  std::vector<const std::byte*> addresses;
  for (const Guarded& input : inputs) addresses.push_back(input.address());
  std::byte* target = output.address();
  routine.run({addresses, {&target, 1}, workspace.address()});
  Tensor result = output.tensor().clone();
  EXPECT_TRUE(output.is_intact()) << "it wrote beside its output";
  EXPECT_TRUE(workspace.is_intact()) << "it wrote beside its workspace";
  return result;
}

/// The constants that are to be packed stay on the host.
Tensor run_on(const Accelerator& device, const Offer& offer, Request request,
              const std::vector<Guarded>& inputs) {
  std::vector<Tensor> copies;
  std::vector<Place> places;
  for (size_t i = 0; i < inputs.size(); ++i) {
    places.push_back(Buffer::place_of(copies.emplace_back(inputs[i].upload(device, 0))));
    if (request.inputs[i].constant && offer.input(i) != Layout::packed()) {
      request.inputs[i] = copies.back();
    }
  }
  WeightCache cache;
  const Routine routine = offer.configure(request, cache);
  const Guarded output(request.output());
  const Guarded workspace({DType::u8, {routine.workspace_bytes}}, /*alignment=*/64);
  const Tensor output_copy = output.upload(device);
  const Tensor workspace_copy = workspace.upload(device);
  const FaultBuffer faults(device, 1);
  const std::shared_ptr<Stream> stream = device.stream();
  routine.enqueue({stream.get(),
                   places,
                   Buffer::place_of(output_copy),
                   Buffer::place_of(workspace_copy),
                   {},
                   faults.place(0)});
  stream->finish();
  EXPECT_EQ(faults.read()[0].is_raised, 0);

  EXPECT_TRUE(output.download(output_copy)) << "it wrote past its output";
  EXPECT_TRUE(workspace.download(workspace_copy)) << "it wrote past its workspace";
  Tensor result = output.tensor().clone();
  EXPECT_TRUE(output.is_intact()) << "it wrote beside its output";
  EXPECT_TRUE(workspace.is_intact()) << "it wrote beside its workspace";
  return result;
}

/// The next `count` variants of each algorithm that runs on the accelerator.
Offers next_variants(const Offers& offers, size_t count) {
  std::map<std::string, std::map<std::string, Offer>> algorithms;
  for (const Offer& offer : offers) {
    if (offer.on_accelerator) algorithms[offer.algorithm].emplace(offer.variant, offer);
  }
  static std::map<std::string, std::string> last_variants;
  Offers chosen;
  for (const auto& [algorithm, variants] : algorithms) {
    for (size_t i = 0; i < std::min(count, variants.size()); ++i) {
      auto next = variants.upper_bound(last_variants[algorithm]);
      if (next == variants.end()) next = variants.begin();
      last_variants[algorithm] = next->first;
      chosen.push_back(next->second);
    }
  }
  return chosen;
}

std::string describe(const Request& request) {
  std::string text(name_of(request.op));
  for (const Operand& input : request.inputs)
    text += fmt::format(" {}/{}", input.info, input.info.strides);
  return text + fmt::format(" -> {}/{}", request.output(), request.output().strides);
}

}  // namespace

std::shared_ptr<const Backend> open_with_plain_tiles(int threads, Precision precision) {
  const std::vector<std::string> names = cpu_variants();
  const std::string& plainest = names[std::max<size_t>(names.size(), 2) - 2];
  return cpu::open(plainest.substr(plainest.find(':') + 1),
                   {.threads = threads, .precision = precision},
                   precision == Precision::bf16 ? &plain_bfloat_gemm : &plain_split_gemm);
}

Algorithms check(Random& random, const Case& test) {
  const Tensor expected = rounded_once(test);
  Request request{test.op, {}, {expected.info()}, test.fusion};
  for (size_t i = 0; i < test.inputs.size(); ++i) {
    const bool is_residual = test.fusion.residual && i + 1 == test.inputs.size();
    const bool constant = i >= test.first_constant && !is_residual;
    request.inputs.push_back(constant ? Operand(test.inputs[i]) : Operand(test.inputs[i].info()));
  }

  note_trained_weights(request);

  const auto strides_for = [&](const TensorInfo& info, const Layout& layout) {
    const bool is_ordered = test.order && test.order->size() == info.rank() &&
                            layout.accepts(in_order(info, *test.order));
    return is_ordered ? in_order(info, *test.order) : random.strides(info, layout);
  };
  // `run_twice` takes the request with its strides, and the inputs.
  const auto hold_to_reference = [&](const Backend& backend, const Offer& offer,
                                     const auto& run_twice) {
    Request placed = request;
    std::vector<Guarded> inputs;
    for (size_t i = 0; i < test.inputs.size(); ++i) {
      inputs.emplace_back(strides_for(request.input(i), offer.input(i)), test.inputs[i]);
      const Tensor& input = inputs.back().tensor();
      placed.inputs[i] = request.inputs[i].constant ? Operand(input) : Operand(input.info());
    }
    placed.outputs[0] = strides_for(request.output(), offer.output);

    SCOPED_TRACE(
        fmt::format("{} on {}: {}", offer.full_name(), backend.info().name, describe(placed)));
    const bool is_fast_product =
        test.tolerance > 0 &&
        (is_split(offer) || offer.algorithm.find("winograd") != std::string::npos);
    const auto [first, second] = run_twice(placed, inputs);
    const double tolerance = std::max(test.tolerance, is_fast_product ? fast_product_tolerance : 0);
    EXPECT_TRUE(test.error_scales ? agrees_locally(first, expected, tolerance, *test.error_scales)
                                  : agrees(first, expected, tolerance));
    EXPECT_TRUE(agrees(second, first, 0));
  };

  Algorithms names;
  const bool wants_halves = test.precision != Precision::f32;
  const std::vector<Variant>& variants = variants_for(test.precision);
  for (const Variant& variant : variants) {
    if (test.output_type && !wants_halves) break;
    const Offers offers = ranked_offers(*variant.serial, request);
    const Offers threaded_offers = ranked_offers(*variant.threaded, request);
    for (size_t index = 0; index < offers.size(); ++index) {
      const Offer& offer = offers[index];
      if (wants_halves ? !is_narrow(offer) : variant.has_stand_in && !is_split(offer)) continue;
      // The reference runs once, to show that strides make no difference to it.
      if (offer.algorithm == reference::algorithm && &variant != &variants.back()) continue;
      hold_to_reference(*variant.serial, offer, [&](const Request& placed, const auto& inputs) {
        return std::pair(run(offer, placed, inputs),
                         run(threaded_offers.at(index), placed, inputs));
      });
      names.insert(offer.algorithm);
    }
  }

  if (wants_halves || !tests_opencl()) return names;
  const Random as_without_opencl = random;  // so that a seed gives the same cases everywhere
  const std::shared_ptr<const Backend> opencl = open_backend({"opencl"});
  for (const Offer& offer : next_variants(ranked_offers(*opencl, request), test.opencl_variants)) {
    if (!tests_on_opencl(offer.algorithm)) continue;
    hold_to_reference(*opencl, offer, [&](const Request& placed, const auto& inputs) {
      return std::pair(run_on(*opencl->accelerator(), offer, placed, inputs),
                       run_on(*opencl->accelerator(), offer, placed, inputs));
    });
    names.insert("opencl " + offer.algorithm);
  }
  random = as_without_opencl;
  return names;
}

testing::Matcher<Algorithms> ran(const std::string& algorithm, bool on_opencl_too) {
  if (!on_opencl_too || !tests_on_opencl(algorithm)) return testing::Contains(algorithm);
  return testing::IsSupersetOf({algorithm, "opencl " + algorithm});
}

void add_random_fusion(Random& random, Case& test, int channel_axis) {
  const Dims shape = output_of(test.op, test.inputs).shape;
  if (!random.one_in(5)) test.first_constant = 1;
  if (random.one_in(3)) {
    const int64_t channels = shape[normalize_axis(channel_axis, shape.size())];
    test.fusion.channel_scale = random.floats({channels}).to_vector<float>();
  }
  test.fusion.residual = random.one_in(3);
  if (test.fusion.residual) test.inputs.push_back(random.floats(shape));
}

}  // namespace tilewise::test
