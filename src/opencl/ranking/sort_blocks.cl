// The first pass of the sort: a bitonic sort of blocks, in local memory of MOST_SLOTS entries.
#include "opencl/ranking/sort_target.clh"

kernel void sort_blocks(const SortBlocksParameters p, IN(input), OUT(sorted_keys),
                        OUT(sorted_indices)) {
  local long keys[MOST_SLOTS];
  local int indices[MOST_SLOTS];
  OPEN(const uchar, input);
  OPEN(long, sorted_keys);
  OPEN(int, sorted_indices);
  const int id = get_local_id(0);
  const int group_size = get_local_size(0);
  const int block_length = 1 << p.block_bits;
  const int first_block = get_group_id(0) * (p.slots >> p.block_bits);

  for (int slot = id; slot < p.slots; slot += group_size) {
    int row = first_block + (slot >> p.block_bits);
    const int index = take(&row, p.blocks) * block_length + (slot & (block_length - 1));
    long key = LONG_MAX;  // padding comes last, since its index is the highest too
    if (row < p.target.rows.count && index < p.length) {
      const int start = offsets_at(&p.target.rows, row).of[0];
      key = sort_key(input, start + index * p.stride, p.element, p.ranking);
    }
    keys[slot] = key < 0 ? key + p.wrap : key;
    indices[slot] = index;
  }
  barrier(CLK_LOCAL_MEM_FENCE);

  // The first step of each merge mirrors its upper half, so that all comparisons have one sense.
  for (int sorted = 1; sorted < block_length; sorted *= 2) {
    for (int distance = sorted; distance > 0; distance /= 2) {
      for (int pair = id; pair < p.slots / 2; pair += group_size) {
        const int low = 2 * pair - (pair & (distance - 1));
        const int high = low ^ (distance == sorted ? 2 * sorted - 1 : distance);
        const long low_key = keys[low];
        const long high_key = keys[high];
        const int low_index = indices[low];
        const int high_index = indices[high];
        if (precedes(high_key, high_index, low_key, low_index)) {
          keys[low] = high_key;
          keys[high] = low_key;
          indices[low] = high_index;
          indices[high] = low_index;
        }
      }
      barrier(CLK_LOCAL_MEM_FENCE);
    }
  }

  for (int slot = id; slot < p.slots; slot += group_size) {
    int row = first_block + (slot >> p.block_bits);
    const int block = take(&row, p.blocks);
    if (row < p.target.rows.count) {
      store_entry(&p.target, row, block, slot & (block_length - 1), keys[slot], indices[slot],
                  sorted_keys, sorted_indices);
    }
  }
}
