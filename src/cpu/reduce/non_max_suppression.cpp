// Candidates are sorted a batch at a time, since few may be needed, and each is compared with the
// boxes kept so far, a vector of them at once.
#include <algorithm>

#include "cpu/offers.h"
#include "ops/ranking.h"

namespace tilewise::cpu {
namespace {

Box box_between(const float* corners) {
  const auto [top, bottom] = std::minmax(corners[0], corners[2]);
  const auto [left, right] = std::minmax(corners[1], corners[3]);
  return {top, left, bottom, right, (bottom - top) * (right - left)};
}

/// The boxes that have been kept, with each coordinate in a column of its own.
class KeptBoxes {
 public:
  static constexpr int64_t columns = 5;

  /// `room` holds `columns` runs of `stride` floats, which is a multiple of the lanes.
  KeptBoxes(const Kernels& kernels, float* room, int64_t stride)
      : kernels_(&kernels), room_(room), stride_(stride) {}

  int64_t count() const { return count_; }

  bool hide(const Box& box, float overlap) const {
    const BoxColumns kept{count_, column(0), column(1), column(2), column(3), column(4)};
    return kernels_->overlaps_any(box, kept, overlap);
  }

  void add(const Box& box) {
    const std::array values{box.top, box.left, box.bottom, box.right, box.area};
    for (int64_t i = 0; i < columns; ++i) {
      if (count_ % kernels_->lanes == 0) std::fill_n(column(i) + count_, kernels_->lanes, 0.0F);
      column(i)[count_] = values[i];
    }
    ++count_;
  }

 private:
  float* column(int64_t index) const { return room_ + index * stride_; }

  const Kernels* kernels_;
  float* room_;
  int64_t stride_;
  int64_t count_ = 0;
};

/// Most scores are usually far too low, so the maximum of a run of them is looked at first.
size_t list_candidates(const Kernels& kernels, const NonMaxSuppression& op, const float* scores,
                       Extent boxes, Ranked<float>* candidates) {
  constexpr int64_t run = 256;
  size_t count = 0;
  for (int64_t first = 0; first < boxes.size; first += run) {
    const int64_t end = std::min(first + run, boxes.size);
    if (op.score && boxes.stride == 1 &&
        kernels.reduce_run(ReduceFunction::max, scores + first, end - first, 0) <= *op.score) {
      continue;
    }
    for (int64_t i = first; i < end; ++i) {
      const float score = scores[i * boxes.stride];
      if (!op.score || score > *op.score) candidates[count++] = {score, i};
    }
  }
  return count;
}

/// For one class of one image.
void suppress(const NonMaxSuppression& op, const float* corners,
              std::span<Ranked<float>> candidates, KeptBoxes kept, std::span<int64_t> chosen) {
  std::ranges::fill(chosen, -1);
  for (int64_t batch = 4 * std::ssize(chosen); !candidates.empty(); batch *= 4) {
    batch = std::min<int64_t>(batch, std::ssize(candidates));
    sort_best(candidates, batch, Ranking{});
    for (const Ranked<float>& candidate : candidates.first(batch)) {
      const Box box = box_between(corners + 4 * candidate.index);
      if (kept.hide(box, op.overlap)) continue;
      chosen[kept.count()] = candidate.index;
      kept.add(box);
      if (kept.count() == std::ssize(chosen)) return;
    }
    candidates = candidates.subspan(batch);
  }
}

Routine configure_suppression(const Machine& machine, const Request& request) {
  const auto op = std::get<NonMaxSuppression>(request.op);
  const Dims& shape = request.output().shape;
  const int64_t classes = shape[1];
  const int64_t most = shape[2];
  const int64_t boxes = request.input(0).shape[1];
  const int64_t stride = round_up(most, machine.kernels.lanes);
  const Dims score_strides = request.input(1).strides;
  WorkspaceLayout workspace;
  const auto candidate_rooms = workspace.add<Ranked<float>>(boxes, machine.threads());
  const auto box_rooms = workspace.add<float>(KeptBoxes::columns * stride, machine.threads());

  const auto run = [=, &machine, rows = shape[0] * classes](const Call& call) {
    machine.pool.parallel_for(rows, [&](int64_t row, int worker) {
      const int64_t image = row / classes;
      const float* scores =
          call.input(1) + image * score_strides[0] + row % classes * score_strides[1];
      Ranked<float>* candidates = candidate_rooms.in(call.workspace, worker);
      const size_t count =
          list_candidates(machine.kernels, op, scores, {boxes, score_strides[2]}, candidates);
      suppress(op, call.input(0) + image * boxes * 4, {candidates, count},
               {machine.kernels, box_rooms.in(call.workspace, worker), stride},
               {call.output<int64_t>() + row * most, static_cast<size_t>(most)});
    });
  };
  return {run, workspace.bytes()};
}

}  // namespace

Offers offers(const Machine& machine, const NonMaxSuppression& /*op*/, const Request& /*request*/) {
  return sole_offer(machine, "suppress", {Layout::dense()}, Layout::dense(), configure_suppression);
}

}  // namespace tilewise::cpu
