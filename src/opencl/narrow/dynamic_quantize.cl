// ONNX's DynamicQuantizeLinear, into rows that zeros fill up to whole steps. Each work-group finds
// the range for itself, among `extremes`: the input if that is small, or else its partial ranges.
#include "opencl/narrow/value_range.clh"

/// `quantization` gets the scale, which is NaN unless the input is finite, and the zero point.
kernel void dynamic_quantize(const DynamicInputParameters p, IN(input), IN(extremes), OUT(codes),
                             OUT(quantization)) {
  local float scratch[max_group_size];
  OPEN(const float, input);
  OPEN(const float, extremes);
  OPEN(uint, codes);
  OPEN(float2, quantization);
  const float2 range = range_of(extremes, p.count, get_local_id(0), get_local_size(0), scratch);
  const float span = range.s1 - range.s0;
  const float scale = !all(isfinite(range)) ? NAN : span == 0 ? 1 : divide(span, 255);
  const float zero_point = fmin(fmax(rint(divide(-range.s0, scale)), 0), 255);
  if (get_global_id(0) == 0) *quantization = (float2)(scale, zero_point);

  for (int index = get_global_id(0); index < p.words; index += get_global_size(0)) {
    int row = index;
    const int first = 4 * take(&row, p.row_words);
    uint word = 0;
    UNROLLED for (int i = 0; i < 4; ++i) {
      if (first + i >= p.depth) break;
      const float steps = scale > 0 ? rint(divide(input[row * p.depth + first + i], scale)) : 0;
      word |= (uint)fmin(fmax(steps + zero_point, 0), 255) << (8 * i);
    }
    codes[index] = word;
  }
}
