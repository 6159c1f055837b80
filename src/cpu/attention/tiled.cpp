// Attention for many queries. A task takes a few panels of the queries of one head, and gives each
// block of keys to all of them. Blocks begin at multiples of their size, so a query's bits do not
// depend on how the panels are shared out.
#include <algorithm>
#include <cfloat>
#include <cmath>

#include "cpu/attention/heads.h"
#include "cpu/attention/staged_products.h"
#include "cpu/gemm/gemm_shape.h"
#include "cpu/gemm/packed_matrices.h"

namespace tilewise::cpu {
namespace {

constexpr int64_t most_task_queries = 768;

/// The scores of a block and a panel stay in the nearest cache.
int64_t block_keys_of(const GemmKernel& kernel) {
  return is_staged(kernel) ? StagedAttentionProducts::block_keys : 60;
}

/// In the time that a query takes in a full vector of floats.
double cost_of(const Machine& machine, const GemmKernel& kernel, const TensorInfo& q) {
  const int64_t queries = q.shape[q.rank() - 2];
  if (!is_staged(kernel)) return static_cast<double>(round_up(queries, kernel.lanes) + 2);
  const auto scores_cost = [&](const GemmKernel& each) {
    return cached_gemm_cost(machine, {.rows = block_keys_of(kernel),
                                      .columns = kernel.panel_width,
                                      .depth = q.shape.back(),
                                      .kernel = &each});
  };
  // The softmax is no faster, and the keys and values must be staged.
  const double share = 0.2 + scores_cost(kernel) / scores_cost(machine.float_gemm);
  return share * static_cast<double>(round_up(queries, kernel.panel_width)) + 16;
}

class TiledAttention {
 public:
  TiledAttention(const Machine& machine, const GemmKernel& kernel, const Request& request)
      : machine_(&machine),
        heads_(machine, request),
        width_(kernel.panel_width),
        block_keys_(block_keys_of(kernel)),
        query_floats_(packed_column_floats(kernel, 1, heads_.shape.depth) * width_) {
    const AttentionShape& shape = heads_.shape;
    const int64_t panels = ceil_div(shape.queries, width_);
    const int64_t wanted_tasks = machine.threads() > 1 ? 6 * machine.threads() : 1;
    const int64_t tasks = std::max(ceil_div(shape.queries, most_task_queries),
                                   ceil_div(wanted_tasks, heads_.groups * heads_.members));
    task_panels_ = ceil_div(panels, std::min(tasks, panels));
    head_tasks_ = ceil_div(panels, task_panels_);
    panel_floats_ = checked_add(query_floats_, checked_multiply(shape.width + 2, width_));
    panels_ = workspace_.add<float>(panel_floats_ * task_panels_, machine.threads());
    scores_ = workspace_.add<float>(std::max(block_keys_, shape.depth) * width_, machine.threads());
    masks_ = workspace_.add<float>(shape.mask ? block_keys_ * width_ : 0, machine.threads());
    copies_ = workspace_.add<float>(block_keys_ * (shape.depth + shape.width), machine.threads());
    if (is_staged(kernel)) staged_.emplace(machine, kernel, shape, workspace_);
  }

  int64_t workspace_bytes() const { return workspace_.bytes(); }

  void operator()(const Call& call) const {
    const int64_t tasks = heads_.groups * heads_.members * head_tasks_;
    machine_->pool.parallel_for(tasks, [&](int64_t task, int worker) {
      const int64_t head = task / head_tasks_;
      const int64_t first = task % head_tasks_ * task_panels_ * width_;
      attend({heads_.head(call, head / heads_.members, head % heads_.members), first,
              std::min(first + task_panels_ * width_, heads_.shape.queries), call.workspace,
              worker});
    });
  }

 private:
  struct Task {
    Head head;
    int64_t first_query;
    int64_t end_query;
    std::byte* workspace;
    int worker;
  };

  struct Panel {
    int64_t first_query;
    int64_t count;
    float* queries;
    SoftmaxState state;
  };

  void for_each_panel(const Task& task, FunctionRef<void(const Panel&)> visit) const {
    float* memory = panels_.in(task.workspace, task.worker);
    for (int64_t first = task.first_query; first < task.end_query; first += width_) {
      float* state = memory + query_floats_;
      visit({first,
             std::min(width_, task.end_query - first),
             memory,
             {state, state + width_, state + 2 * width_}});
      memory += panel_floats_;
    }
  }

  /// Those that any of the queries [first, end) sees.
  KeyRange keys_of(const Head& head, int64_t first, int64_t end) const {
    return {heads_.keys_seen_by(head, first).begin, heads_.keys_seen_by(head, end - 1).end};
  }

  void attend(const Task& task) const {
    for_each_panel(task, [&](const Panel& panel) { start(task, panel); });
    const KeyRange all = keys_of(task.head, task.first_query, task.end_query);
    for (int64_t first = all.begin / block_keys_ * block_keys_; first < all.end;
         first += block_keys_) {
      // A staged product pairs up the keys, so its block must be the same for any task.
      const KeyRange range = intersection(staged_ ? KeyRange{0, task.head.key_count} : all,
                                          {first, first + block_keys_});
      if (range.begin == range.end) continue;
      // Rows that lie among those of the other heads would share a few sets of the cache.
      const bool closes_gaps = !staged_ && task.end_query - task.first_query > width_;
      const KeyBlock block =
          heads_.key_block(task.head, range, copies_.in(task.workspace, task.worker), closes_gaps);
      if (staged_) staged_->stage(block, task.workspace, task.worker);
      for_each_panel(task, [&](const Panel& panel) { add_keys(task, panel, range, block); });
    }
    for_each_panel(task, [&](const Panel& panel) { finish(task, panel); });
  }

  void start(const Task& task, const Panel& panel) const {
    const int64_t depth = heads_.shape.depth;
    float* queries = staged_ ? scores_.in(task.workspace, task.worker) : panel.queries;
    std::fill_n(queries, depth * width_, 0.0F);
    std::fill_n(panel.state.largest, panel_floats_ - query_floats_, 0.0F);
    std::fill_n(panel.state.largest, width_, -FLT_MAX);
    transpose(task.head.q + panel.first_query * heads_.q_stride, heads_.q_stride, panel.count,
              depth, queries, width_);
    heads_.kernels().map({.function = MapFunction::multiply,
                          .rows = 1,
                          .columns = depth * width_,
                          .operands = {{queries}, {.data = &heads_.scale, .broadcast = true}},
                          .output = queries});
    if (staged_) staged_->pack_queries(queries, panel.queries);
  }

  void transpose(const float* source, int64_t source_stride, int64_t rows, int64_t columns,
                 float* target, int64_t target_stride) const {
    heads_.kernels().copy_matrix({.rows = columns,
                                  .columns = rows,
                                  .source = source,
                                  .source_row_stride = 1,
                                  .source_column_stride = source_stride,
                                  .target = target,
                                  .target_row_stride = target_stride});
  }

  void add_keys(const Task& task, const Panel& panel, KeyRange range, const KeyBlock& block) const {
    const int64_t end_query = panel.first_query + panel.count;
    KeyRange keys = intersection(range, keys_of(task.head, panel.first_query, end_query));
    if (keys.begin == keys.end) return;
    if (staged_) keys.begin = range.begin;
    AttentionPanel job{.panel_width = width_,
                       .query_count = panel.count,
                       .queries = panel.queries,
                       .keys = part_of(block, range, keys),
                       .mask_is_shared = heads_.mask_stride == 0,
                       .scores = scores_.in(task.workspace, task.worker),
                       .state = panel.state};
    set_window(task.head, panel, keys, job);
    if (task.head.mask != nullptr && !stage_mask(task, panel, keys, job)) return;
    staged_ ? staged_->attend(job, task.workspace, task.worker)
            : heads_.kernels().attend_panel(job);
  }

  void set_window(const Head& head, const Panel& panel, KeyRange keys, AttentionPanel& job) const {
    const Attention& op = heads_.op;
    const int64_t position = op.first_position.value_or(head.key_count - heads_.shape.queries) +
                             panel.first_query - keys.begin;
    const auto lead = [&](std::optional<int64_t> reach, int sign) {
      constexpr int64_t far = 1 << 20;
      if (!reach) return static_cast<int32_t>(sign * far);
      return static_cast<int32_t>(
          std::clamp(position + sign * std::min(*reach, int64_t{1} << 61), -far, far));
    };
    job.least_lead = lead(op.keys_before, -1);
    job.greatest_lead = lead(op.keys_after, 1);
    job.has_window = job.least_lead > 1 - panel.count || job.greatest_lead < job.keys.count - 1;
  }

  /// False if the mask hides all the keys.
  bool stage_mask(const Task& task, const Panel& panel, KeyRange keys, AttentionPanel& job) const {
    float* mask = masks_.in(task.workspace, task.worker);
    job.keys.mask = mask;
    if (job.mask_is_shared) return heads_.read_mask(task.head, 0, 1, keys, mask, 0);
    if (!heads_.read_mask(task.head, panel.first_query, panel.count, keys, job.scores, block_keys_))
      return false;
    if (panel.count < width_) std::fill_n(mask, job.keys.count * width_, 0.0F);
    transpose(job.scores, block_keys_, panel.count, job.keys.count, mask, width_);
    return true;
  }

  void finish(const Task& task, const Panel& panel) const {
    const Kernels& kernels = heads_.kernels();
    const int64_t width = heads_.shape.width;
    const SoftmaxState& state = panel.state;
    kernels.map({.function = MapFunction::divide,
                 .rows = width,
                 .columns = panel.count,
                 .operands = {{state.sums, width_}, {state.total, 0}},
                 .output = state.sums,
                 .output_stride = width_});
    float* output = task.head.output + panel.first_query * heads_.output_stride;
    transpose(state.sums, width_, width, panel.count, output, heads_.output_stride);
    const bool has_window = heads_.op.keys_before || heads_.op.keys_after;
    for (int64_t i = 0; i < panel.count; ++i, output += heads_.output_stride) {
      if (!heads_.divisor(state.total[i])) {
        std::fill_n(output, width, 0.0F);
      } else if (has_window &&
                 std::isnan(kernels.reduce_run(ReduceFunction::sum, output, width, 0))) {
        attend_alone(task, panel.first_query + i, output);
      }
    }
  }

  /// A value outside a query's window gets a weight of 0, which is not enough if it is not finite.
  void attend_alone(const Task& task, int64_t query, float* output) const {
    const int64_t step = std::min(block_keys_, row_block_keys);
    const Head& head = task.head;
    float largest = -FLT_MAX;
    float total = 0;
    std::fill_n(output, heads_.shape.width, 0.0F);
    const KeyRange seen = heads_.keys_seen_by(head, query);
    for (int64_t first = seen.begin; first < seen.end; first += step) {
      const KeyRange keys = intersection(seen, {first, first + step});
      heads_.attend(head, query, keys,
                    {.keys = heads_.key_block(head, keys, copies_.in(task.workspace, task.worker)),
                     .state = {&largest, &total, output},
                     .v_ahead = output,
                     .k_ahead = output});
    }
    heads_.finish(head, query, output, total);
  }

  const Machine* machine_;
  Heads heads_;
  int64_t width_;  // of a panel
  int64_t block_keys_;
  int64_t query_floats_;  // of a panel
  int64_t task_panels_;
  int64_t head_tasks_;
  int64_t panel_floats_;
  WorkspaceLayout workspace_;
  Scratch<float> panels_;
  Scratch<float> scores_;
  Scratch<float> masks_;
  Scratch<float> copies_;
  std::optional<StagedAttentionProducts> staged_;
};

}  // namespace

Offer tiled_attention_offer(const Machine& machine, const GemmKernel& kernel,
                            const Request& request) {
  const auto configure = [&machine, &kernel](const Request& placed, WeightCache& /*cache*/) {
    TiledAttention attention(machine, kernel, placed);
    const int64_t bytes = attention.workspace_bytes();
    return Routine{std::move(attention), bytes};
  };
  const TensorInfo& q = request.input(0);
  const Layout rows = Layout::innermost(q.rank() - 1);
  return {algorithm_name(kernel, "tiled"),
          {rows, rows, rows},
          rows,
          configure,
          cost_of(machine, kernel, q)};
}

}  // namespace tilewise::cpu
