// A function for each image operator that makes it from plain Python values.
#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "bindings.h"
#include "named.h"

namespace tilewise::python {
namespace {

using vision::Border;
using vision::Interpolation;
using vision::Neighborhood;
using vision::NonlinearFilter;
using HeightAndWidth = std::array<int64_t, 2>;

constexpr std::array<Named<Border::Mode>, 2> image_borders{{
    {"replicate", Border::Mode::replicate},
    {"constant", Border::Mode::constant},
}};

constexpr std::array<Named<Interpolation>, 3> interpolations{{
    {"nearest", Interpolation::nearest},
    {"linear", Interpolation::linear},
    {"cubic", Interpolation::cubic},
}};

constexpr std::array<Named<NonlinearFilter::Function>, 4> filter_functions{{
    {"median", NonlinearFilter::Function::median},
    {"min", NonlinearFilter::Function::min},
    {"max", NonlinearFilter::Function::max},
    {"keep_maxima", NonlinearFilter::Function::keep_maxima},
}};

constexpr std::array<Named<vision::PixelFormat>, 4> pixel_formats{{
    {"interleaved", vision::PixelFormat::interleaved},
    {"nv12", vision::PixelFormat::nv12},
    {"nv21", vision::PixelFormat::nv21},
    {"yuyv", vision::PixelFormat::yuyv},
}};

constexpr std::array<Named<vision::YuvEncoding::Matrix>, 2> yuv_matrices{{
    {"bt601", vision::YuvEncoding::Matrix::bt601},
    {"bt709", vision::YuvEncoding::Matrix::bt709},
}};

Border make_border(const std::string& mode, float value) {
  return {find_named(image_borders, "border", mode).value, value};
}

Neighborhood make_neighborhood(HeightAndWidth sides, const std::vector<bool>& mask) {
  return {{sides[0], sides[1]}, mask};
}

BoundOperator warp(std::optional<HeightAndWidth> sides, const std::string& interpolation,
                   const Border& border) {
  vision::Warp op{.interpolation = find_named(interpolations, "interpolation", interpolation).value,
                  .border = border};
  if (sides) op.size = Size2d{(*sides)[0], (*sides)[1]};
  return {op};
}

BoundOperator nonlinear_filter(const std::string& function, const Neighborhood& neighborhood,
                               const Border& border) {
  return {NonlinearFilter{find_named(filter_functions, "function", function).value, neighborhood,
                          border}};
}

BoundOperator gradient(bool is_scharr, const Border& border) {
  using enum vision::Gradient::Filter;
  return {vision::Gradient{is_scharr ? scharr : sobel, border}};
}

BoundOperator polar(bool is_phase) {
  using enum vision::Polar::Function;
  return {vision::Polar{is_phase ? phase : magnitude}};
}

BoundOperator optical_flow(int64_t window, int64_t levels, int64_t iterations, float epsilon,
                           float min_eigenvalue) {
  return {vision::OpticalFlow{window, levels, iterations, epsilon, min_eigenvalue}};
}

BoundOperator preprocess(HeightAndWidth sides, HeightAndWidth resized,
                         const std::string& interpolation, bool antialias,
                         const std::vector<int>& channels, bool grey,
                         const std::vector<float>& mean, const std::vector<float>& deviation,
                         bool channels_last, const std::string& format, const std::string& matrix,
                         bool full_range) {
  return {vision::Preprocess{{sides[0], sides[1]},
                             Size2d{resized[0], resized[1]},
                             find_named(interpolations, "interpolation", interpolation).value,
                             antialias,
                             channels,
                             grey,
                             mean,
                             deviation,
                             channels_last,
                             find_named(pixel_formats, "format", format).value,
                             {find_named(yuv_matrices, "matrix", matrix).value, full_range}}};
}

}  // namespace

void bind_vision(nb::module_& module) {
  nb::class_<Border>(module, "Border").def(nb::new_(&make_border));
  nb::class_<Neighborhood>(module, "Neighborhood")
      .def(nb::new_(&make_neighborhood))
      .def_static("cross", Neighborhood::cross)
      .def_static("disk", Neighborhood::disk);
  module.def("warp", warp, nb::arg("size").none(), nb::arg("interpolation"), nb::arg("border"))
      .def("nonlinear_filter", nonlinear_filter)
      .def("gradient", gradient)
      .def("polar", polar)
      .def("mean_and_deviation", [] { return BoundOperator{vision::MeanAndDeviation{}}; })
      .def("extrema", [] { return BoundOperator{vision::Extrema{}}; })
      .def("extrema_locations",
           [](int64_t most) { return BoundOperator{vision::ExtremaLocations{most}}; })
      .def("pyramid_down",
           [](const Border& border) { return BoundOperator{vision::PyramidDown{border}}; })
      .def("optical_flow", optical_flow)
      .def("preprocess", preprocess);
}

}  // namespace tilewise::python
