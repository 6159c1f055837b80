// Multiplies rows of `factor` by a matrix whose element (k, n) is k + n, and has each work-item
// check its sums.
#include "opencl/kernels/warpgroups.clh"

#define LOCAL_BYTES (192 * 1024)

kernel __attribute__((reqd_work_group_size(128, 1, 1))) void warpgroup_probe(const int factor,
                                                                             OUT(verdicts)) {
  local float4 memory[LOCAL_BYTES / 16] __attribute__((aligned(1024)));
  OPEN(uchar, verdicts);
  KEEP_RESIDENT(1);
  const uint item = get_local_id(0);
  const uint matrix = local_address(memory) + LOCAL_BYTES - 16 * 128;
  for (uint i = 0; i < 4; ++i) {
    const float first = item / 8 + item % 8 * 8 + 2 * i;
    store_halves(matrix + spot_of(item / 8, item % 8, 8) + 4 * i, (float2)(first, first + 1));
  }
  const uint rows = local_address(memory);
  for (uint word = item; word < 64 * 32; word += 128) store_halves(rows + 4 * word, (float2)factor);
  publish_to_warpgroups();
  barrier(CLK_LOCAL_MEM_FENCE);

  float sums[sums_per_panel] = {0};
  hold_sums(sums, sums_per_panel);
  open_products();
  start_half_product(sums, 1, descriptor_of(rows, 16), descriptor_of(matrix, 1024));
  close_products();
  AWAIT_PRODUCTS_BUT(0);
  hold_sums(sums, sums_per_panel);

  bool is_right = true;
  UNROLLED for (int i = 0; i < sums_per_panel; ++i) {
    const int column = i / 4 * 8 + item % 4 * 2 + i % 2;
    is_right &= sums[i] == factor * (15 * 16 / 2 + 16 * column);
  }
  verdicts[item] = is_right;
}
