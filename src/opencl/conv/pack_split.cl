// Packs weights for split products. In a row, each run of columns is their high halves and then
// their low halves, in bfloat16. A column is first scaled by a power of 2, so that its high halves
// are finite and its low halves are not denormal. The row of factors has what undoes that.
//
// A team takes a column.
#include "opencl/conv/pack.clh"
#include "opencl/kernels/elements.clh"
#include "opencl/reduce/team.clh"

kernel void pack_split(const PackParameters p, IN(source), OUT(target), IN(scale) OVERFLOW_FLAG) {
  local float scratch[max_group_size];
  OPEN_FLOATS(source, 0);
  OPEN(float, target);
  OPEN(const float, scale);
  const Teams teams = {get_local_size(0) / 16, true};
  const Team team = my_team(teams, p.batches.count * p.padded_columns.value);
  int index = team.run;
  const int place = take(&index, p.padded_columns);
  const int column = interleaved_column(place);
  const Offsets batch = offsets_at(&p.batches, index);

  float largest = FLT_MIN;
  for (int row = team.member; row < p.rows.count; row += team.size) {
    const float size = fabs(weight_at(&p, source, scale, batch, row, column));
    if (isfinite(size)) largest = fmax(largest, size);
  }
  const int exponent = max(ilogb(reduce_team(team, binary_max, largest, scratch)) - 24, -126);

  global float* matrix = target + batch.of[1];
  if (team.member == 0)
    matrix[p.factor_row * p.padded_columns.value + column] = ldexp(1.0f, exponent);
  for (int row = team.member; p.rows.count > 0 && row < p.padded_rows.value; row += team.size) {
    const float weight = ldexp(weight_at(&p, source, scale, batch, row, column), -exponent);
    const uint high = nearest_bfloat(weight);
    global ushort* halves =
        (global ushort*)(matrix + row * p.padded_columns.value + place / p.half_run * p.half_run);
    halves[place % p.half_run] = high;
    halves[p.half_run + place % p.half_run] =
        isfinite(weight) ? nearest_bfloat(weight - as_float(high << 16)) : 0;
  }
}
