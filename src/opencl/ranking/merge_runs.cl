// A later pass of the sort. A work-item takes one entry, whose rank in the merged run is the number
// of entries that precede it in all the runs that are merged.
#include "opencl/ranking/sort_target.clh"

kernel void merge_runs(const MergeRunsParameters p, IN(keys), IN(indices), OUT(sorted_keys),
                       OUT(sorted_indices)) {
  OPEN(const long, keys);
  OPEN(const int, indices);
  OPEN(long, sorted_keys);
  OPEN(int, sorted_indices);
  const int entry = get_global_id(0);
  int row = entry;
  const int place = take(&row, p.source.entries);
  if (row >= p.target.rows.count) return;
  const long key = keys[entry];
  const int index = indices[entry];

  const int run_length = p.source.run_length.value;
  const int merged = quotient(place, p.source.run_length) / merged_runs;
  const int first = merged * merged_runs * run_length;
  const int start = entry - place + first;
  const int left = p.source.entries.value - first;

  // The binary searches go in step, so that their loads overlap.
  int ranks[merged_runs] = {0};
  for (int step = 1 << (31 - clz(run_length)); step > 0; step /= 2) {
    UNROLLED for (int run = 0; run < merged_runs; ++run) {
      const long probe = (long)run * run_length + ranks[run] + step - 1;
      const bool exists = ranks[run] + step <= run_length && probe < left;
      const int other = exists ? start + probe : entry;
      ranks[run] += precedes(keys[other], indices[other], key, index) ? step : 0;
    }
  }
  int rank = 0;
  UNROLLED for (int run = 0; run < merged_runs; ++run) rank += ranks[run];
  store_entry(&p.target, row, merged, rank, key, index, sorted_keys, sorted_indices);
}
