// Compiled once for each instruction set. The build names the table.
#include "cpu/simd/vision/gradient.h"
#include "cpu/simd/vision/rank.h"
#include "cpu/simd/vision/resample.h"
#include "cpu/simd/vision/statistics.h"
#include "cpu/simd/vision/warp.h"
#include "cpu/simd/vision/yuv.h"

namespace tilewise::cpu {
namespace {

template <typename T>
constexpr PixelKernels<T> pixel_kernels{
    .copy = copy_row,
    .median = median_row,
    .square_median = median_of_squares,
    .min = extreme_row<false>,
    .max = extreme_row<true>,
    .keep_maxima = keep_maxima_row,
    .gradient = gradient_row,
    .magnitude = polar_row<magnitude_of<T>>,
    .phase = polar_row<phase_of>,
    .pyramid = pyramid_row,
    .warp = warp_row,
    .weigh = weigh_rows,
    .moments = moments_of,
    .extrema = extrema_of,
};

}  // namespace

extern constinit const VisionKernels TILEWISE_VISION_TABLE{
    .bytes = pixel_kernels<uint8_t>,
    .floats = pixel_kernels<float>,
    .slide_median = slide_median,
    .spread_nan = spread_nan,
    .decode_yuv = decode_yuv,
    .prepare = prepare_row,
    .project = project,
};

}  // namespace tilewise::cpu
