// The quantised elementwise operators. One program serves them all.
#include "core/element.h"
#include "opencl/quantized/quantized.h"

namespace tilewise::opencl {
namespace {

abi::MapInput map_input(const TensorInfo& info, float factor) {
  return {argument(info.type), info.quantization->zero_point, factor};
}

/// It fills in the first two members of `p`.
void add_map(Launches& launches, const Request& request, abi::QuantizedMapParameters p) {
  const TensorInfo& output = request.output();
  StrideList strides{output.strides};
  for (size_t i = 0; i < (p.function == abi::map_lookup ? 1 : request.inputs.size()); ++i) {
    strides.push_back(broadcast_to(request.input(i), output.shape).strides);
  }
  const Loops loops = loops_over(output.shape, strides);
  p.elements = argument(loops);
  const bool is_binary = p.function == abi::map_add || p.function == abi::map_multiply;
  const auto is_in_vectors = [&](int tensor) {
    return !loops.empty() &&
           has_vectors({loops.begin(), loops.end() - 1}, loops.back(), tensor, 16);
  };
  const bool has_suitable_inputs =
      is_binary ? p.a.type.bytes == 1 && p.b.type.bytes == 1 && is_in_vectors(2)
                : p.function == abi::map_quantize;
  p.has_vectors =
      has_suitable_inputs && p.store.type.bytes == 1 && is_in_vectors(0) && is_in_vectors(1);
  launches.add({"quantized_map"}, p,
               {Slot::output(), Slot::input(0), Slot::input(request.inputs.size() - 1)},
               ceil_div(output.elements(), p.has_vectors ? 16 : 4));
}

void build_quantized_binary(Launches& launches, const Request& request) {
  const Binary& op = std::get<Quantized<Binary>>(request.op).op;
  const BinaryFactors by = factors_of(op, request.input(0), request.input(1), request.output());
  add_map(launches, request,
          {{},
           false,
           by.multiplies ? abi::map_multiply : abi::map_add,
           map_input(request.input(0), by.of_a),
           map_input(request.input(1), by.of_b),
           argument(store_of(request.output(), op.activation))});
}

void build_quantize(Launches& launches, const Request& request) {
  const abi::MapInput x{argument(DType::f32), 0, std::get<Quantize>(request.op).quantization.scale};
  add_map(launches, request,
          {{}, false, abi::map_quantize, x, {}, argument(store_of(request.output()))});
}

void build_dequantize(Launches& launches, const Request& request) {
  const TensorInfo& x = request.input(0);
  add_map(launches, request,
          {{},
           false,
           request.inputs.size() > 1 ? abi::map_dequantize_scaled : abi::map_dequantize,
           map_input(x, x.quantization->scale),
           {},
           argument(store_of(request.output()))});
}

/// Less its type's lowest value, an element is an index into the table.
void build_lookup(Launches& launches, const Request& request) {
  const DType type = request.input(0).type;
  const abi::Type entry = argument(request.output().type);
  add_map(launches, request,
          {{},
           false,
           abi::map_lookup,
           {argument(type), narrow(range_of(type).lowest), 1},
           {entry, 0, 1},
           {entry, 0, 0, 0}});
}

}  // namespace

Offers typed_offers(const Gpu& gpu, const Quantized<Binary>& /*op*/, const Request& /*request*/) {
  return sole_offer(gpu, {"elementwise"}, build_quantized_binary);
}

Offers typed_offers(const Gpu& gpu, const Quantize& /*op*/, const Request& /*request*/) {
  return sole_offer(gpu, {"elementwise"}, build_quantize);
}

Offers typed_offers(const Gpu& gpu, const Dequantize& /*op*/, const Request& request) {
  if (request.inputs.size() > 2) return {};
  return sole_offer(gpu, {"elementwise"}, build_dequantize);
}

Offers typed_offers(const Gpu& gpu, const Lookup& /*op*/, const Request& /*request*/) {
  return sole_offer(gpu, {"elementwise", {Layout{}, Layout::dense()}}, build_lookup);
}

}  // namespace tilewise::opencl
