// Packs a matrix for tensor cores as pack.cl does, with a LayerNorm before it folded in. Each row
// takes its element of the norm's scale. Each column loses its mean, and is then blind to the mean
// of the input. After the matrix comes a row of float32: the bias, plus what the norm's shift adds.
//
// A work-item takes a column. `terms` has the scale, the shift and the bias, one after another.
#include "opencl/conv/pack.clh"

kernel void pack_normalized(const PackNormalizedParameters p, IN(source), OUT(target), IN(scale),
                            IN(terms) OVERFLOW_FLAG) {
  OPEN_FLOATS(source, 0);
  OPEN_FLOATS(target, 1);
  OPEN(const float, scale);
  OPEN(const float, terms);
  const int rows = p.matrix.rows.count;
  const int width = p.matrix.padded_columns.value;
  const int place = get_global_id(0);
  if (place >= width) return;
  const int column = interleaved_column(place);
  const Offsets batch = {{0}};

  float sum = 0;
  float bias = column < p.matrix.columns.count ? terms[2 * rows + column] : 0;
  for (int row = 0; row < rows; ++row) {
    const float weight = weight_at(&p.matrix, source, scale, batch, row, column);
    sum = fma(terms[row], weight, sum);
    bias = fma(terms[rows + row], weight, bias);
  }
  ((global float*)advanced(target, p.matrix.padded_rows.value * width).bytes)[column] = bias;

  const float mean = p.centers ? sum / rows : 0;
  for (int row = 0; row < p.matrix.padded_rows.value; ++row) {
    const float weight = weight_at(&p.matrix, source, scale, batch, row, column);
    store(target, row * width + place, row < rows ? fma(terms[row], weight, -mean) : 0);
  }
}
