// NonMaxSuppression sorts the scores, and then a work-group goes through each class of each image.
// Where many boxes may be kept, it does so in rounds, between which the whole device screens the
// next candidates.
#include "core/arithmetic.h"
#include "opencl/ranking/ranking_parameters.h"
#include "opencl/ranking/sort.h"

namespace tilewise::opencl {
namespace {

/// The candidates of one round.
int64_t round_length_on(const Gpu& gpu) {
  return 2 * std::min<int64_t>(gpu.limits.work_group, abi::max_group_size);
}

/// With a lowest score, NaN goes last, so that the candidates are a prefix.
Sort sort_by_score(const Request& request) {
  const TensorInfo& scores = request.input(1);
  const bool takes_nan = !std::get<NonMaxSuppression>(request.op).score;
  return {scores, rows_of_indices(scores.shape, 2), 2, {.largest = true, .nan_first = takes_nan}};
}

abi::SuppressionParameters suppression_parameters(const Request& request, const TensorInfo& order,
                                                  int64_t round_length) {
  const auto& op = std::get<NonMaxSuppression>(request.op);
  const TensorInfo& boxes = request.input(0);
  const TensorInfo& scores = request.input(1);
  const TensorInfo& output = request.output();
  const StrideList strides{output.strides, {boxes.strides[0], 0, 0}, scores.strides, order.strides};
  return {.rows = argument(loops_over({output.shape[0], output.shape[1], 1}, strides)),
          .box = argument(boxes.type),
          .score = argument(scores.type),
          .box_stride = narrow(boxes.strides[1]),
          .corner_stride = narrow(boxes.strides[2]),
          .score_stride = narrow(scores.strides[2]),
          .output_stride = narrow(output.strides[2]),
          .candidates = narrow(scores.shape[2]),
          .most = narrow(output.shape[2]),
          .begin = 0,
          .end = 0,
          .round_length = divisor(round_length),
          .overlap = op.overlap,
          .has_lowest_score = op.score.has_value(),
          .lowest_score = op.score.value_or(0)};
}

void add_suppression(Launches& launches, const Request& request, bool in_rounds) {
  const Sort sort = sort_by_score(request);
  const Slot order = launches.scratch(sort.output.elements(), DType::i64);
  add_sort(launches, sort, Slot::input(1), order);

  const int64_t round_length = round_length_on(launches.gpu());
  abi::SuppressionParameters p = suppression_parameters(request, sort.output, round_length);
  const int64_t rows = p.rows.count;
  const int64_t screeners = in_rounds ? rows * abi::screening_shares * round_length : 0;
  std::vector<Slot> tensors{Slot::input(0),
                            Slot::input(1),
                            order,
                            launches.scratch(rows, DType::i32),
                            launches.scratch(rows * p.most * 4),
                            launches.scratch(screeners, DType::u8)};
  const std::vector<Slot> for_screening = tensors;
  tensors.push_back(Slot::output());

  constexpr int64_t bytes_held = 5 * sizeof(float);
  const bool has_room = launches.gpu().limits.local_memory >= abi::max_group_size * bytes_held;
  const int64_t most_held = has_room ? abi::max_group_size : 32;
  const KernelSpec spec{"suppress_boxes", {{"MOST_HELD", std::to_string(most_held)}}};
  const int64_t group_size =
      std::min({launches.group_size(spec), most_held, power_of_2_from(p.candidates)});
  for (; p.begin < p.candidates; p.begin = p.end) {
    p.end = in_rounds ? std::min(p.begin + narrow(round_length), p.candidates) : p.candidates;
    if (p.begin > 0) launches.add({"screen_boxes"}, p, for_screening, screeners);
    launches.add_groups(spec, p, tensors, rows, group_size);
  }
}

}  // namespace

Offers typed_offers(const Gpu& gpu, const NonMaxSuppression& /*op*/, const Request& request) {
  const Dims& shape = request.output().shape;
  const int64_t rows = shape[0] * shape[1];
  const int64_t candidates = request.input(1).shape[2];
  const int64_t round_length = round_length_on(gpu);
  const int64_t scratch_floats =
      4 * request.output().elements() + rows * abi::screening_shares * round_length / 4;
  if (!has_arithmetic(request.input(0).type) || !has_arithmetic(request.input(1).type) ||
      scratch_floats > gpu.scratch_floats() || !has_room_for(gpu, sort_by_score(request))) {
    return {};
  }

  // The worst case, in which each candidate meets half of as many boxes as may be kept.
  const auto cycles = [&](int64_t most_met, int64_t units) {
    constexpr double for_each_pair = 0.25;
    const double for_each_row = for_each_pair * static_cast<double>(candidates * most_met) / 2;
    return for_each_row * static_cast<double>(rows) / static_cast<double>(units);
  };
  const int64_t busy_units = std::min(rows, gpu.units.count);
  const auto offer = [&](const char* name, double cost, bool in_rounds) {
    const auto build = [in_rounds](Launches& launches, const Request& placed, WeightCache&) {
      add_suppression(launches, placed, in_rounds);
    };
    return make_offer(gpu, {name}, "", cost, build);
  };
  Offers offers{offer("suppress", cycles(shape[2], busy_units), false)};
  if (candidates > round_length) {
    const double cost =
        cycles(std::min(shape[2], round_length), busy_units) + cycles(shape[2], gpu.units.count) +
        2 * Gpu::launch_cycles * static_cast<double>(ceil_div(candidates, round_length));
    offers.push_back(offer("suppress_in_rounds", cost, true));
  }
  return offers;
}

}  // namespace tilewise::opencl
