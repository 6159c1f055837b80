// Quantize, Dequantize, Lookup, and arithmetic on pairs of quantised elements.
#include "cpu/elementwise/typed_map.h"
#include "cpu/offers.h"
#include "cpu/quantized/formats.h"

namespace tilewise::cpu {
namespace {

const std::byte* as_bytes(const void* data) { return static_cast<const std::byte*>(data); }

}  // namespace

Offers typed_offers(const Machine& machine, const Quantize& op, const Request& request) {
  if (!is_byte(op.type)) {
    const auto loop = [quantize = machine.typed_kernels.quantize_words, op](
                          const MapInputs& inputs, void* output, int64_t count) {
      quantize(op, static_cast<const float*>(inputs.of[0]), static_cast<uint16_t*>(output), count);
    };
    return map_offers(machine, loop);
  }
  const auto loop = [quantize = machine.integer_kernels.quantize, op,
                     store = store_of(request.output())](const MapInputs& inputs, void* output,
                                                         int64_t count) {
    quantize(static_cast<const float*>(inputs.of[0]), op.quantization.scale, store,
             static_cast<std::byte*>(output), count);
  };
  return map_offers(machine, loop);
}

Offers typed_offers(const Machine& machine, const Dequantize& /*op*/, const Request& request) {
  const TensorInfo& x = request.input(0);
  if (!is_byte(x.type) || request.inputs.size() > 2) return {};
  const auto loop = [dequantize = machine.integer_kernels.dequantize, format = byte_format(x),
                     scale = x.quantization->scale](const MapInputs& inputs, void* output,
                                                    int64_t count) {
    dequantize(as_bytes(inputs.of[0]), format, scale, static_cast<const float*>(inputs.of[1]),
               static_cast<float*>(output), count);
  };
  return map_offers(machine, loop);
}

Offers typed_offers(const Machine& machine, const Lookup& /*op*/, const Request& request) {
  const uint8_t flip = request.input(0).type == DType::i8 ? 0x80 : 0;
  const auto loop = [flip](const MapInputs& inputs, void* output, int64_t count) {
    const auto* x = static_cast<const uint8_t*>(inputs.of[0]);
    const std::byte* table = as_bytes(inputs.of[1]);
    std::transform(x, x + count, static_cast<std::byte*>(output),
                   [=](uint8_t value) { return table[value ^ flip]; });
  };
  return map_offers(machine, loop, /*mapped_inputs=*/1);
}

Offers typed_offers(const Machine& machine, const Quantized<Binary>& op, const Request& request) {
  const TensorInfo& a = request.input(0);
  const TensorInfo& b = request.input(1);
  const CombineBytes plan{.a_format = byte_format(a),
                          .b_format = byte_format(b),
                          .factors = factors_of(op.op, a, b, request.output()),
                          .store = store_of(request.output(), op.op.activation)};
  const auto loop = [combine = machine.integer_kernels.combine, plan](const MapInputs& inputs,
                                                                      void* output, int64_t count) {
    CombineBytes job = plan;
    job.count = count;
    job.a = as_bytes(inputs.of[0]);
    job.b = as_bytes(inputs.of[1]);
    job.output = static_cast<std::byte*>(output);
    combine(job);
  };
  return map_offers(machine, loop);
}

}  // namespace tilewise::cpu
