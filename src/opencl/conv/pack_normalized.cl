// Packs a matrix for tensor cores as pack.cl does, with a LayerNorm before it folded in. Each row
// takes its element of the norm's scale. Each column loses its mean, and is then blind to the mean
// of the input. It is also scaled by a power of 2, into the best range of float16.
//
// Two rows of float32 follow: the factors that undo that, and the bias plus what the norm's shift
// adds. A work-item takes a column.
#include "opencl/conv/pack.clh"

kernel void pack_normalized(const PackNormalizedParameters p, IN(source), OUT(target), IN(scale),
                            IN(norm_scale), IN(shift), IN(bias) OVERFLOW_FLAG) {
  OPEN_FLOATS(source, 0);
  OPEN_FLOATS(target, 1);
  OPEN(const float, scale);
  OPEN(const float, norm_scale);
  OPEN(const float, shift);
  OPEN(const float, bias);
  const int rows = p.matrix.rows.count;
  const int width = p.matrix.padded_columns.value;
  const int place = get_global_id(0);
  if (place >= width) return;
  const int column = interleaved_column(place);
  const Offsets batch = {{0}};

  float sum = 0;
  float largest = FLT_MIN;
  float added = p.has_bias && column < p.matrix.columns.count ? bias[column] : 0;
  for (int row = 0; row < rows; ++row) {
    const float weight = weight_at(&p.matrix, source, scale, batch, row, column);
    const float scaled = p.has_norm_scale ? norm_scale[row] * weight : weight;
    sum += scaled;
    if (isfinite(scaled)) largest = fmax(largest, fabs(scaled));
    if (p.has_shift) added = fma(shift[row], weight, added);
  }
  const int exponent = ilogb(largest);
  global float* ends = (global float*)advanced(target, p.matrix.padded_rows.value * width).bytes;
  ends[column] = ldexp(1.0f, exponent);
  ends[width + column] = added;

  const float mean = p.centers ? sum / rows : 0;
  for (int row = 0; row < p.matrix.padded_rows.value; ++row) {
    const float weight = weight_at(&p.matrix, source, scale, batch, row, column);
    const float scaled = p.has_norm_scale && row < rows ? norm_scale[row] * weight : weight;
    store(target, row * width + place, row < rows ? ldexp(scaled - mean, -exponent) : 0);
  }
}
