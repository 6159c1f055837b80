// Before a round of suppression, the whole device compares its candidates with the boxes that
// earlier rounds have kept. A work-item takes one candidate, and a share of those boxes.
#include "opencl/ranking/boxes.clh"

kernel void screen_boxes(const SuppressionParameters p, IN(boxes), IN(scores), IN(order),
                         IN(kept_counts), IN(kept_boxes), OUT(hidden)) {
  OPEN(const uchar, boxes);
  OPEN(const uchar, scores);
  OPEN(const long, order);
  OPEN(const int, kept_counts);
  OPEN(const float4, kept_boxes);
  OPEN(uchar, hidden);
  int rest = get_global_id(0);
  const int rank = p.begin + take(&rest, p.round_length);
  const int share = rest % screening_shares;
  const int row = rest / screening_shares;
  if (row >= p.rows.count) return;
  const Candidates all = candidates_of(&p, row, boxes, scores, order);
  const int count = kept_counts[row];
  if (count >= p.most || !is_candidate(&p, &all, rank)) return;
  const int length = (count + screening_shares - 1) / screening_shares;
  hidden[get_global_id(0)] =
      overlaps_any(box_of_rank(&p, &all, rank), kept_boxes + row * p.most, share * length,
                   min((share + 1) * length, count), p.overlap);
}
