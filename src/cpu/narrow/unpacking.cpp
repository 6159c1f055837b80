// Products of floats with narrow weights, which are unpacked anew in every run.
#include <algorithm>

#include "cpu/narrow/packed.h"

namespace tilewise::cpu {

Routine configure_unpacking_rows(const Machine& machine, const Request& request,
                                 WeightCache& cache) {
  const PackedProduct product(machine, request, cache, most_unpacking_rows, 1);
  const int64_t depth = product.depth();
  const int64_t stride = product.padded_depth();
  WorkspaceLayout workspace;
  const Scratch<float> padded =
      workspace.add<float>(stride > depth ? most_unpacking_rows * stride : 0, machine.threads());
  const auto run = [=, &machine](const Call& call) {
    product.run(call, [&](const NarrowProduct& block, int64_t first_row, int worker) {
      const float* a = call.input(0) + first_row * depth;
      if (stride > depth) {
        float* copy = padded.in(call.workspace, worker);
        std::fill_n(copy, block.rows * stride, 0.0F);
        for (int64_t row = 0; row < block.rows; ++row)
          std::copy_n(a + row * depth, depth, copy + row * stride);
        a = copy;
      }
      machine.narrow_kernels.multiply_floats(block, a, stride);
    });
  };
  return {run, workspace.bytes()};
}

namespace {

class UnpackingGemm {
 public:
  UnpackingGemm(const Machine& machine, const Request& request, WeightCache& cache)
      : product_(machine, request, cache, machine.kernels.tile_rows, most_tiles),
        pass_groups_(even_part(product_.layout().groups, longest_pass / group_rows)) {
    const int64_t width = machine.narrow_kernels.panel_width;
    panel_ = workspace_.add<float>(pass_groups_ * group_rows * width, machine.threads());
    inputs_ = workspace_.add<const float*>(2 * product_.block_rows(), machine.threads());
    outputs_ = workspace_.add<float*>(product_.block_rows(), machine.threads());
  }

  int64_t workspace_bytes() const { return workspace_.bytes(); }

  void operator()(const Call& call) const {
    product_.run(call, [&](const NarrowProduct& block, int64_t first_row, int worker) {
      multiply(call, block, first_row, worker);
    });
  }

 private:
  static constexpr int64_t most_tiles = 48;
  static constexpr int64_t longest_pass = 768;

  void multiply(const Call& call, const NarrowProduct& block, int64_t first_row, int worker) const {
    const Kernels& kernels = product_.machine().kernels;
    const NarrowKernels& narrow = product_.machine().narrow_kernels;
    const NarrowLayout& layout = *block.layout;
    const float** a = inputs_.in(call.workspace, worker);
    const float** residual = block.residual != nullptr ? a + block.rows : nullptr;
    float** c = outputs_.in(call.workspace, worker);
    for (int64_t row = 0; row < block.rows; ++row) {
      a[row] = call.input(0) + (first_row + row) * product_.depth();
      c[row] = block.c + row * block.c_stride;
      if (residual != nullptr) residual[row] = block.residual + row * block.c_stride;
    }

    float* floats = panel_.in(call.workspace, worker);
    for (int64_t group = 0; group < layout.groups; group += pass_groups_) {
      const int64_t groups = std::min(pass_groups_, layout.groups - group);
      const int64_t first = group * group_rows;
      const int64_t pass_start = group * layout.panel_bytes / layout.groups / 4;
      const std::byte* panel = block.b;
      for (int64_t column = 0; column < block.columns; column += narrow.panel_width) {
        const int64_t columns = std::min(narrow.panel_width, block.columns - column);
        narrow.unpack({&layout, panel, columns, group, groups, kernels.panel_width, floats});
        panel += layout.panel_bytes;
        const bool is_last = column + columns == block.columns;
        product_.machine().float_gemm.floats.multiply(
            {.rows = block.rows,
             .columns = columns,
             .depth = std::min(groups * group_rows, product_.depth() - first),
             .a = a,
             .a_offset = first,
             .b = floats,
             .b_rows = groups * group_rows,
             .ahead = is_last ? nullptr : reinterpret_cast<const float*>(panel) + pass_start,
             .ahead_count = groups * layout.panel_bytes / layout.groups / 4,
             .c = c,
             .c_offset = column,
             .addend = group > 0 ? c : residual,
             .bias = group == 0 && block.bias != nullptr ? block.bias + column : nullptr});
      }
    }
  }

  PackedProduct product_;
  int64_t pass_groups_;
  WorkspaceLayout workspace_;
  Scratch<float> panel_;
  Scratch<const float*> inputs_;
  Scratch<float*> outputs_;
};

}  // namespace

Routine configure_unpacking_gemm(const Machine& machine, const Request& request,
                                 WeightCache& cache) {
  UnpackingGemm gemm(machine, request, cache);
  const int64_t bytes = gemm.workspace_bytes();
  return {std::move(gemm), bytes};
}

}  // namespace tilewise::cpu
