// The image operators. Most have a work-item for each output element, and take any strides.
#include <cstring>

#include "core/arithmetic.h"
#include "core/strides.h"
#include "opencl/offers.h"
#include "opencl/vision/vision_parameters.h"
#include "ops/frame.h"
#include "ops/optical_flow.h"

namespace tilewise::opencl {
namespace {

static_assert(abi::filter_keep_maxima ==
              static_cast<int>(vision::NonlinearFilter::Function::keep_maxima));
static_assert(abi::yuv_fractional_bits == YuvFactors::fractional_bits);

abi::Image image_of(const TensorInfo& image, const vision::Border& border = {}) {
  const ImageShape shape = image_shape(image);
  return {.height = narrow(shape.height),
          .width = divisor(shape.width),
          .channels = divisor(shape.channels),
          .row_stride = narrow(image.strides[0]),
          .pixel_stride = narrow(image.strides[1]),
          .channel_stride = image.rank() == 3 ? narrow(image.strides[2]) : 0,
          .bytes = narrow(size_of(image.type)),
          .has_constant_border = border.mode == vision::Border::Mode::constant,
          .border_value = border.value};
}

/// The first of a stack of images.
abi::Image first_image_of(TensorInfo stack) {
  stack.shape.erase(0);
  stack.strides.erase(0);
  return image_of(stack);
}

void build_warp(Launches& launches, const Request& request) {
  const auto& op = std::get<vision::Warp>(request.op);
  const TensorInfo& matrix = request.input(1);
  const abi::WarpParameters p{.input = image_of(request.input(0), op.border),
                              .output = image_of(request.output()),
                              .matrix_strides = point(matrix.strides[0], matrix.strides[1]),
                              .is_perspective = matrix.shape[0] == 3,
                              .is_linear = op.interpolation == vision::Interpolation::linear};
  launches.add({"warp"}, p, {Slot::output(), Slot::input(0), Slot::input(1)},
               request.output().elements());
}

void build_filter(Launches& launches, const Request& request) {
  const auto& op = std::get<vision::NonlinearFilter>(request.op);
  const std::vector<Cell> cells = cells_of(op.neighborhood);
  const Size2d size = op.neighborhood.size;
  const abi::FilterParameters p{.input = image_of(request.input(0), op.border),
                                .output = image_of(request.output()),
                                .function = static_cast<int>(op.function),
                                .cells = narrow(std::ssize(cells)),
                                .centre = point(size.height / 2, size.width / 2)};
  launches.add({"nonlinear_filter"}, p, {Slot::output(), Slot::input(0), launches.table(cells)},
               request.output().elements());
}

void build_gradient(Launches& launches, const Request& request) {
  const auto& op = std::get<vision::Gradient>(request.op);
  const abi::GradientParameters p{.input = image_of(request.input(0), op.border),
                                  .output = first_image_of(request.output()),
                                  .dy_offset = narrow(request.output().strides[0]),
                                  .side = static_cast<float>(smoothing_of(op.filter).side),
                                  .middle = static_cast<float>(smoothing_of(op.filter).middle)};
  launches.add({"gradient"}, p, {Slot::output(), Slot::input(0)}, request.input(0).elements());
}

void build_polar(Launches& launches, const Request& request) {
  const abi::PolarParameters p{
      image_of(request.input(0)), image_of(request.input(1)), image_of(request.output()),
      std::get<vision::Polar>(request.op).function == vision::Polar::Function::phase};
  launches.add({"polar"}, p, {Slot::output(), Slot::input(0), Slot::input(1)},
               request.output().elements());
}

constexpr int64_t summary_bytes = sizeof(abi::Summary);

void add_statistics(Launches& launches, const Request& request, const Slot& results) {
  constexpr int64_t pixels_per_item = 8;
  constexpr int64_t most_parts = 1024;
  const KernelSpec spec{"statistics"};
  const int64_t size = launches.group_size(spec);
  const auto [height, width, channels] = image_shape(request.input(0));
  const int64_t parts = std::min(ceil_div(height * width, size * pixels_per_item), most_parts);
  const Slot summaries = launches.scratch(channels * parts * summary_bytes, DType::u8);
  abi::StatisticsParameters p{
      .input = image_of(request.input(0)),
      .parts = narrow(parts),
      .is_last_pass = false,
      .wants_extrema = !std::holds_alternative<vision::MeanAndDeviation>(request.op)};
  launches.add_groups(spec, p, {summaries, Slot::input(0), {}}, channels * parts, size);
  p.is_last_pass = true;
  launches.add_groups(spec, p, {results, Slot::input(0), summaries}, channels, size);
}

void build_statistics(Launches& launches, const Request& request) {
  add_statistics(launches, request, Slot::output());
}

void build_locations(Launches& launches, const Request& request) {
  constexpr int64_t shortest_span = 64;
  constexpr int64_t most_spans = 4096;
  const auto [height, width, channels] = image_shape(request.input(0));
  const Slot extrema = launches.scratch(channels * 2 * 3);
  add_statistics(launches, request, extrema);
  const int64_t span = std::max(ceil_div(height * width, most_spans), shortest_span);
  const int64_t spans = ceil_div(height * width, span);
  const int64_t items = 2 * channels * spans;
  const Slot counts = launches.scratch(items, DType::i32);
  for (const bool is_last_pass : {false, true}) {
    const abi::LocationsParameters p{.input = image_of(request.input(0)),
                                     .most = narrow(request.output().shape[1] - 1),
                                     .spans = divisor(spans),
                                     .span = narrow(span),
                                     .is_last_pass = is_last_pass};
    launches.add({"extrema_locations"}, p, {Slot::output(), counts, Slot::input(0), extrema},
                 items);
  }
}

Offers statistics_offers(const Gpu& gpu, SimpleBuild build = build_statistics) {
  if (gpu.limits.local_memory < abi::max_group_size * summary_bytes) return {};
  return sole_offer(gpu, {"image", {}, Layout::dense()}, build);
}

struct Level {
  Slot slot;
  TensorInfo info;
};

void add_halving(Launches& launches, const Level& from, const vision::Border& border,
                 const Level& to) {
  const abi::PyramidParameters p{image_of(from.info, border), image_of(to.info)};
  launches.add({"pyramid_down"}, p, {to.slot, from.slot}, to.info.elements());
}

void build_pyramid(Launches& launches, const Request& request) {
  add_halving(launches, {Slot::input(0), request.input(0)},
              std::get<vision::PyramidDown>(request.op).border, {Slot::output(), request.output()});
}

std::vector<Level> add_pyramid(Launches& launches, const Level& image,
                               const std::vector<ImageShape>& shapes) {
  std::vector<Level> levels{image};
  for (const auto& [height, width, channels] : std::span(shapes).subspan(1)) {
    const TensorInfo info = dense({image.info.type, {height, width, channels}});
    const Level half{launches.scratch(info.elements(), info.type), info};
    add_halving(launches, levels.back(), {}, half);
    levels.push_back(half);
  }
  return levels;
}

void build_flow(Launches& launches, const Request& request) {
  const auto& op = std::get<vision::OpticalFlow>(request.op);
  const std::vector<ImageShape> shapes = flow_levels(op, image_shape(request.input(0)));
  const std::vector<Level> previous =
      add_pyramid(launches, {Slot::input(0), request.input(0)}, shapes);
  const std::vector<Level> next = add_pyramid(launches, {Slot::input(1), request.input(1)}, shapes);
  const KernelSpec spec{"optical_flow"};
  const int64_t size = std::min<int64_t>(launches.group_size(spec), abi::flow_group_size);
  const int64_t points = request.output().shape[0];
  Slot above;
  for (int level = narrow(std::ssize(shapes)) - 1; level >= 0; --level) {
    const abi::FlowParameters p{
        .previous = image_of(previous[level].info),
        .next = image_of(next[level].info),
        .level = level,
        .is_coarsest = !above,
        .window = narrow(op.window),
        .iterations = narrow(op.iterations),
        .epsilon = op.epsilon,
        .least_texture = static_cast<float>(least_texture(op, request.input(0)))};
    const Slot flow = level == 0 ? Slot::output() : launches.scratch(2 * points);
    launches.add_groups(spec, p,
                        {flow, previous[level].slot, next[level].slot, Slot::input(2), above},
                        points, size);
    above = flow;
  }
}

abi::YuvFrame yuv_frame_of(const vision::Preprocess& op, Infos inputs) {
  const ChromaLayout chroma = chroma_layout(op.format, inputs);
  const YuvFactors by = factors_of(op.encoding);
  return {narrow(chroma.u),
          narrow(chroma.v),
          chroma.row_shift,
          narrow(chroma.row_stride),
          narrow(chroma.pair_stride),
          by.black,
          by.luma,
          by.red_v,
          by.green_u,
          by.green_v,
          by.blue_u};
}

void build_preprocess(Launches& launches, const Request& request) {
  const auto& op = std::get<vision::Preprocess>(request.op);
  const std::vector<TensorInfo> inputs = request.input_infos();
  const bool is_yuv = op.format != vision::PixelFormat::interleaved;
  const Preparation plan = preparation_of(op, image_of_frame(op.format, inputs));
  std::vector<int> firsts;
  std::vector<float> weights;
  for (const ResizeAxis* axis : {&plan.rows, &plan.columns}) {
    firsts.insert(firsts.end(), axis->first.begin(), axis->first.end());
    weights.insert(weights.end(), axis->weights.begin(), axis->weights.end());
  }
  abi::PreprocessParameters p{image_of(request.input(0)),
                              first_image_of(as_pixels(op, request.output())),
                              is_yuv,
                              is_yuv ? yuv_frame_of(op, inputs) : abi::YuvFrame{},
                              point(plan.rows.taps, plan.columns.taps),
                              {},
                              {}};
  std::memcpy(p.mix, plan.mix.data(), sizeof p.mix);
  std::memcpy(p.shift, plan.shift.data(), sizeof p.shift);
  launches.add({"preprocess"}, p,
               {Slot::output(), Slot::input(0), Slot::input(inputs.size() - 1),
                launches.table(firsts), launches.table(weights)},
               op.size.height * op.size.width);
}

}  // namespace

Offers typed_offers(const Gpu& gpu, const vision::Warp& /*op*/, const Request& /*request*/) {
  return sole_offer(gpu, {"image"}, build_warp);
}

Offers typed_offers(const Gpu& gpu, const vision::NonlinearFilter& /*op*/,
                    const Request& /*request*/) {
  return sole_offer(gpu, {"image"}, build_filter);
}

Offers typed_offers(const Gpu& gpu, const vision::Gradient& /*op*/, const Request& /*request*/) {
  return sole_offer(gpu, {"image"}, build_gradient);
}

Offers typed_offers(const Gpu& gpu, const vision::Polar& /*op*/, const Request& /*request*/) {
  return sole_offer(gpu, {"image"}, build_polar);
}

Offers typed_offers(const Gpu& gpu, const vision::MeanAndDeviation& /*op*/,
                    const Request& /*request*/) {
  return statistics_offers(gpu);
}

Offers typed_offers(const Gpu& gpu, const vision::Extrema& /*op*/, const Request& /*request*/) {
  return statistics_offers(gpu);
}

Offers typed_offers(const Gpu& gpu, const vision::ExtremaLocations& /*op*/,
                    const Request& /*request*/) {
  return statistics_offers(gpu, build_locations);
}

Offers typed_offers(const Gpu& gpu, const vision::PyramidDown& /*op*/, const Request& /*request*/) {
  return sole_offer(gpu, {"image"}, build_pyramid);
}

Offers typed_offers(const Gpu& gpu, const vision::OpticalFlow& op, const Request& request) {
  constexpr int64_t local_bytes = 4 * abi::flow_patch_size + 16 * abi::flow_group_size;
  const int64_t patch = (op.window + 2) * (op.window + 2) * image_shape(request.input(0)).channels;
  if (patch > abi::flow_patch_size || gpu.limits.local_memory < local_bytes) return {};
  // Its work-groups have one size, so it has one variant.
  const Algorithm algorithm{"image", {{}, {}, Layout::dense()}, Layout::dense()};
  return {sole_offer(gpu, algorithm, build_flow).back()};
}

Offers typed_offers(const Gpu& gpu, const vision::Preprocess& /*op*/, const Request& /*request*/) {
  return sole_offer(gpu, {"image"}, build_preprocess);
}

}  // namespace tilewise::opencl
