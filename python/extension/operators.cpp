// A function for each operator that makes it from plain Python values.
#include <fmt/format.h>
#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include "bindings.h"
#include "named.h"

namespace tilewise::python {
namespace {

using Pair = std::array<int64_t, 2>;
using Sides = std::array<int64_t, 4>;

Size2d size(Pair pair) { return {pair[0], pair[1]}; }
Pads2d pads(Sides sides) { return {sides[0], sides[1], sides[2], sides[3]}; }

struct NamedActivation {
  std::string_view name;
  Unary defaults;
  size_t parameters = 0;  ///< how many of alpha and beta a caller may set
};

using Function = Unary::Function;

constexpr std::array<NamedActivation, 34> activations{{
    {"identity", {Function::identity}},
    {"relu", {Function::relu}},
    {"relu6", {Function::clip, 0, 6}},
    {"clip", {Function::clip, 0, 1}, 2},
    {"leaky_relu", {Function::leaky_relu, 0.01}, 1},
    {"hard_sigmoid", {Function::hard_sigmoid, 0.2, 0.5}, 2},
    {"hard_swish", {Function::hard_swish}},
    {"sigmoid", {Function::sigmoid}},
    {"silu", {Function::silu}},
    {"tanh", {Function::tanh}},
    {"gelu", {Function::gelu}},
    {"gelu_tanh", {Function::gelu_tanh}},
    {"elu", {Function::elu, 1}, 1},
    {"softplus", {Function::softplus}},
    {"mish", {Function::mish}},
    {"affine", {Function::affine, 1, 0}, 2},
    {"scaled_tanh", {Function::scaled_tanh, 1, 1}, 2},
    {"softsign", {Function::softsign}},
    {"threshold", {Function::threshold, 1}, 1},
    {"asin", {Function::asin}},
    {"acos", {Function::acos}},
    {"atan", {Function::atan}},
    {"erf", {Function::erf}},
    {"exp", {Function::exp}},
    {"log", {Function::log}},
    {"sqrt", {Function::sqrt}},
    {"reciprocal", {Function::reciprocal}},
    {"negate", {Function::negate}},
    {"abs", {Function::abs}},
    {"sin", {Function::sin}},
    {"cos", {Function::cos}},
    {"floor", {Function::floor}},
    {"ceil", {Function::ceil}},
    {"round", {Function::round}},
}};

constexpr std::array<Named<Binary::Function>, 16> binary_functions{{
    {"add", Binary::Function::add},
    {"subtract", Binary::Function::subtract},
    {"multiply", Binary::Function::multiply},
    {"divide", Binary::Function::divide},
    {"min", Binary::Function::min},
    {"max", Binary::Function::max},
    {"power", Binary::Function::power},
    {"modulo", Binary::Function::modulo},
    {"remainder", Binary::Function::remainder},
    {"equal", Binary::Function::equal},
    {"less", Binary::Function::less},
    {"less_or_equal", Binary::Function::less_or_equal},
    {"bit_and", Binary::Function::bit_and},
    {"bit_or", Binary::Function::bit_or},
    {"bit_xor", Binary::Function::bit_xor},
    {"prelu", Binary::Function::prelu},
}};

constexpr std::array<Named<Reduce::Function>, 5> reductions{{
    {"mean", Reduce::Function::mean},
    {"sum", Reduce::Function::sum},
    {"min", Reduce::Function::min},
    {"max", Reduce::Function::max},
    {"product", Reduce::Function::product},
}};

constexpr std::array<Named<Pool2d::Function>, 2> poolings{{
    {"average", Pool2d::Function::average},
    {"max", Pool2d::Function::max},
}};

constexpr std::array<Named<GridSample::Border>, 3> borders{{
    {"zeros", GridSample::Border::zeros},
    {"edge", GridSample::Border::edge},
    {"reflect", GridSample::Border::reflect},
}};

constexpr std::array<Named<Pad::Mode>, 5> pad_modes{{
    {"constant", Pad::Mode::constant},
    {"reflect", Pad::Mode::reflect},
    {"symmetric", Pad::Mode::symmetric},
    {"edge", Pad::Mode::edge},
    {"wrap", Pad::Mode::wrap},
}};

constexpr std::array<Named<Resize::Mode>, 3> resize_modes{{
    {"nearest", Resize::Mode::nearest},
    {"linear", Resize::Mode::linear},
    {"cubic", Resize::Mode::cubic},
}};

constexpr std::array<Named<Resize::Coordinates>, 7> resize_coordinates{{
    {"half_pixel", Resize::Coordinates::half_pixel},
    {"half_pixel_symmetric", Resize::Coordinates::half_pixel_symmetric},
    {"pytorch_half_pixel", Resize::Coordinates::pytorch_half_pixel},
    {"tf_half_pixel", Resize::Coordinates::tf_half_pixel},
    {"asymmetric", Resize::Coordinates::asymmetric},
    {"align_corners", Resize::Coordinates::align_corners},
    {"crop", Resize::Coordinates::crop},
}};

constexpr std::array<Named<Resize::Rounding>, 4> resize_roundings{{
    {"half_down", Resize::Rounding::half_down},
    {"half_up", Resize::Rounding::half_up},
    {"down", Resize::Rounding::down},
    {"up", Resize::Rounding::up},
}};

constexpr std::array<Named<ScaledMultiply::Rounding>, 3> product_roundings{{
    {"half_even", ScaledMultiply::Rounding::half_even},
    {"half_up", ScaledMultiply::Rounding::half_up},
    {"toward_zero", ScaledMultiply::Rounding::toward_zero},
}};

constexpr std::array<Named<ScaledMultiply::Overflow>, 2> overflows{{
    {"saturate", ScaledMultiply::Overflow::saturate},
    {"wrap", ScaledMultiply::Overflow::wrap},
}};

constexpr std::array<Named<LocalResponseNorm::Region>, 3> response_regions{{
    {"across_maps", LocalResponseNorm::Region::across_maps},
    {"within_row", LocalResponseNorm::Region::within_row},
    {"within_map", LocalResponseNorm::Region::within_map},
}};

Unary named_activation(const std::string& name, const std::vector<double>& parameters) {
  const NamedActivation& entry = find_named(activations, "activation", name);
  if (!parameters.empty() && parameters.size() != entry.parameters) {
    throw Error(fmt::format("activation \"{}\" takes {} parameters, not {}", name, entry.parameters,
                            parameters.size()));
  }
  Unary unary = entry.defaults;
  if (!parameters.empty()) unary.alpha = parameters[0];
  if (parameters.size() > 1) unary.beta = parameters[1];
  return unary;
}

Binary::Function binary_function(const std::string& name) {
  return find_named(binary_functions, "function", name).value;
}

BoundOperator unary(Unary function) { return {function}; }

BoundOperator binary(const std::string& function, Unary activation) {
  return {Binary{binary_function(function), activation}};
}

BoundOperator conv2d(Pair stride, Sides sides, Pair dilation, int64_t groups, Unary activation) {
  return {Conv2d{size(stride), pads(sides), size(dilation), groups, activation}};
}

BoundOperator deconv2d(Pair stride, Sides sides, Pair output_padding, Pair dilation, int64_t groups,
                       Unary activation) {
  return {Deconv2d{size(stride), pads(sides), size(output_padding), size(dilation), groups,
                   activation}};
}

std::pair<BoundOperator, Tensor> inner_border(const Tensor& weights, Pair stride, Pair pad,
                                              int64_t top, int64_t right, Unary activation) {
  MappedDeconv2d mapped = deconv2d_inner_border({size(stride), size(pad), top, right}, weights);
  mapped.op.activation = activation;
  return {{mapped.op}, mapped.weights};
}

BoundOperator matmul(Unary activation) { return {MatMul{activation}}; }

BoundOperator input_transform(Pair tile, Pair kernel, Sides sides) {
  return {WinogradInputTransform{size(tile), size(kernel), pads(sides)}};
}

BoundOperator filter_transform(Pair tile) { return {WinogradFilterTransform{size(tile)}}; }

BoundOperator output_transform(Pair tile, Pair kernel, Pair output) {
  return {WinogradOutputTransform{size(tile), size(kernel), size(output)}};
}

BoundOperator pool2d(bool average, Pair kernel, Pair stride, Sides sides, Pair dilation,
                     bool ceil_mode, bool count_pads) {
  return {Pool2d{average ? Pool2d::Function::average : Pool2d::Function::max, size(kernel),
                 size(stride), pads(sides), size(dilation), ceil_mode, count_pads}};
}

BoundOperator reduce(const std::string& function, const std::vector<int64_t>& axes,
                     bool keep_dims) {
  return {Reduce{find_named(reductions, "reduction", function).value, Dims(axes), keep_dims}};
}

BoundOperator cumulative_sum(int axis) { return {CumulativeSum{axis}}; }

BoundOperator top_indices(int axis, int64_t count, bool largest, bool nan_first) {
  return {TopIndices{axis, count, largest, nan_first}};
}

BoundOperator softmax(int axis) { return {Softmax{axis}}; }

BoundOperator batch_norm(float epsilon, Unary activation) {
  return {BatchNorm{epsilon, activation}};
}

BoundOperator local_response_norm(int64_t side, float alpha, float beta, float bias,
                                  const std::string& region) {
  return {LocalResponseNorm{side, alpha, beta, bias,
                            find_named(response_regions, "region", region).value}};
}

BoundOperator resize(const std::vector<int64_t>& sizes, const std::vector<float>& scales,
                     const std::string& mode, const std::string& coordinates,
                     const std::string& rounding, bool antialias, bool exclude_outside,
                     double cubic_coefficient,
                     const std::vector<std::pair<double, double>>& regions,
                     std::optional<Scalar> outside_value) {
  Resize op{.size = Dims(sizes),
            .scale = scales,
            .mode = find_named(resize_modes, "resize mode", mode).value,
            .coordinates = find_named(resize_coordinates, "kind of coordinates", coordinates).value,
            .rounding = find_named(resize_roundings, "rounding", rounding).value,
            .antialias = antialias,
            .exclude_outside = exclude_outside,
            .cubic_coefficient = cubic_coefficient,
            .outside_value = outside_value};
  for (const auto& [start, end] : regions) op.regions.push_back({start, end});
  return {op};
}

BoundOperator attention(std::optional<float> scale, float soft_cap,
                        std::optional<int64_t> keys_before, std::optional<int64_t> keys_after) {
  return {Attention{scale, soft_cap, keys_before, keys_after}};
}

BoundOperator rotary_embedding(int64_t rotated, bool interleaved) {
  return {RotaryEmbedding{rotated, interleaved}};
}

BoundOperator rms_norm(float epsilon) { return {LayerNorm{.epsilon = epsilon, .rms = true}}; }

BoundOperator grid_sample(const std::string& mode, const std::string& border, bool align_corners) {
  return {GridSample{find_named(resize_modes, "mode", mode).value,
                     find_named(borders, "border", border).value, align_corners}};
}

BoundOperator roi_align(const std::string& mode, Pair cells, int64_t samples, float scale,
                        bool half_pixel) {
  return {
      RoiAlign{find_named(poolings, "mode", mode).value, size(cells), samples, scale, half_pixel}};
}

BoundOperator crop_and_resize(Pair sides, const std::string& mode, float outside_value) {
  return {CropAndResize{size(sides), find_named(resize_modes, "mode", mode).value, outside_value}};
}

BoundOperator non_max_suppression(std::optional<int64_t> most, float overlap,
                                  std::optional<float> score) {
  return {NonMaxSuppression{most.value_or(INT64_MAX), overlap, score}};
}

BoundOperator gather_elements(int axis) { return {GatherElements{axis}}; }

BoundOperator scatter_elements(int axis, const std::optional<std::string>& combine) {
  return {ScatterElements{axis, combine ? std::optional(binary_function(*combine)) : std::nullopt}};
}

BoundOperator pad(const std::vector<Pair>& amounts, const std::string& mode,
                  std::optional<Scalar> value) {
  Pad op{.mode = find_named(pad_modes, "pad mode", mode).value, .value = value};
  for (const auto& [before, after] : amounts) op.amounts.push_back({before, after});
  return {op};
}

BoundOperator concat(int axis) { return {Concat{axis}}; }

BoundOperator fill(const Tensor& like, std::optional<Scalar> value) {
  return {Fill{like.info(), value}};
}

BoundOperator copy() { return {Copy{}}; }

constexpr std::array<Named<DType>, 4> quantized_types{
    {{"uint8", DType::u8}, {"int8", DType::i8}, {"uint16", DType::u16}, {"int16", DType::i16}}};

BoundOperator quantize(const std::string& type, Quantization quantization) {
  return {Quantize{find_named(quantized_types, "quantised type", type).value, quantization}};
}

BoundOperator scaled_multiply(float scale, const std::string& rounding, const std::string& overflow,
                              const std::optional<std::string>& type,
                              std::optional<Quantization> quantization) {
  ScaledMultiply op{.scale = scale,
                    .rounding = find_named(product_roundings, "rounding", rounding).value,
                    .overflow = find_named(overflows, "overflow", overflow).value,
                    .quantization = quantization};
  if (type) op.type = find_named(quantized_types, "type of result", *type).value;
  return {op};
}

BoundOperator dequantize() { return {Dequantize{}}; }

BoundOperator lookup() { return {Lookup{}}; }

BoundOperator quantized(const BoundOperator& op, const std::string& type,
                        Quantization quantization) {
  const DType dtype = find_named(quantized_types, "quantised type", type).value;
  const auto wrap = [&]<typename Op>(const Op& each) -> BoundOperator {
    if constexpr (std::is_constructible_v<Operator, Quantized<Op>>) {
      return {Quantized<Op>{each, dtype, quantization}};
    }
    throw Error("the operator has no quantised form");
  };
  return std::visit(wrap, op.value);
}

}  // namespace

void bind_operators(nb::module_& module) {
  nb::class_<Unary>(module, "Activation").def_static("named", named_activation);
  nb::class_<BoundOperator>(module, "Operator")
      .def_static("unary", unary)
      .def_static("binary", binary)
      .def_static("scaled_multiply", scaled_multiply, nb::arg("scale"), nb::arg("rounding"),
                  nb::arg("overflow"), nb::arg("type").none(), nb::arg("quantization").none())
      .def_static("conv2d", conv2d)
      .def_static("deconv2d", deconv2d)
      .def_static("deconv2d_inner_border", inner_border)
      .def_static("matmul", matmul)
      .def_static("winograd_input_transform", input_transform)
      .def_static("winograd_filter_transform", filter_transform)
      .def_static("winograd_output_transform", output_transform)
      .def_static("pool2d", pool2d, nb::arg("average"), nb::arg("kernel"), nb::arg("stride"),
                  nb::arg("pads"), nb::arg("dilation"), nb::arg("ceil_mode"), nb::arg("count_pads"))
      .def_static("reduce", reduce)
      .def_static("cumulative_sum", cumulative_sum)
      .def_static("top_indices", top_indices)
      .def_static("softmax", softmax)
      .def_static("batch_norm", batch_norm)
      .def_static("local_response_norm", local_response_norm)
      .def_static("rms_norm", rms_norm)
      .def_static("attention", attention, nb::arg("scale").none(), nb::arg("soft_cap"),
                  nb::arg("keys_before").none(), nb::arg("keys_after").none())
      .def_static("rotary_embedding", rotary_embedding)
      .def_static("resize", resize, nb::arg("size"), nb::arg("scale"), nb::arg("mode"),
                  nb::arg("coordinates"), nb::arg("rounding"), nb::arg("antialias"),
                  nb::arg("exclude_outside"), nb::arg("cubic_coefficient"), nb::arg("regions"),
                  nb::arg("outside_value").none())
      .def_static("grid_sample", grid_sample)
      .def_static("roi_align", roi_align)
      .def_static("crop_and_resize", crop_and_resize)
      .def_static("non_max_suppression", non_max_suppression, nb::arg("most").none(),
                  nb::arg("overlap"), nb::arg("score").none())
      .def_static("gather_elements", gather_elements)
      .def_static("scatter_elements", scatter_elements, nb::arg("axis"), nb::arg("combine").none())
      .def_static("pad", pad, nb::arg("amounts"), nb::arg("mode"), nb::arg("value").none())
      .def_static("concat", concat)
      .def_static("fill", fill, nb::arg("like"), nb::arg("value").none())
      .def_static("copy", copy)
      .def_static("quantize", quantize)
      .def_static("dequantize", dequantize)
      .def_static("lookup", lookup)
      .def("quantized", quantized);
}

}  // namespace tilewise::python
