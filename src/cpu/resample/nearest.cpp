// A Resize whose outputs are copies, for elements of any type.
#include <algorithm>
#include <cstring>

#include "cpu/offers.h"
#include "cpu/resample/resize_roles.h"

namespace tilewise::cpu {
namespace {

class NearestResize : ResizeRoles {
 public:
  NearestResize(const Machine& machine, const Request& request, WorkspaceLayout& workspace)
      : ResizeRoles(request),
        machine_(&machine),
        gather_(machine.typed_kernels.gather(element_size)),
        run_(depth.input_stride == 1 ? depth.size : 1),
        line_bytes_(columns.size * depth.size * element_size),
        band_(even_part(rows.size, ceil_div(64 << 10, line_bytes_))),
        lines_(workspace.add<std::byte>(has_dense_rows() ? 0 : line_bytes_, machine.threads())) {
    for (int64_t x = 0; x < columns.size; ++x) {
      for (int64_t c = 0; c < depth.size; c += run_)
        offsets_.push_back(columns.first(x) * columns.input_stride + c * depth.input_stride);
    }
    find_shuffles();
  }

  int64_t tasks() const { return plane_count() * ceil_div(rows.size, band_); }

  void run(const Call& call, int64_t task, int worker) const {
    const int64_t bands = ceil_div(rows.size, band_);
    const Plane plane = plane_at(task / bands);
    int64_t start = 0;
    for (int level = 0; level < plane.index.size(); ++level)
      start += planes[level].first(plane.index[level]) * planes[level].input_stride;
    const int64_t top = task % bands * band_;
    const bool is_dense = has_dense_rows();
    for (int64_t y = top; y < std::min(top + band_, rows.size); ++y) {
      const std::byte* source =
          call.inputs[0] + (start + rows.first(y) * rows.input_stride) * element_size;
      std::byte* row =
          call.outputs[0] + (plane.output_offset + y * rows.output_stride) * element_size;
      std::byte* line = is_dense ? row : lines_.in(call.workspace, worker);
      if (is_dense && y > top && rows.first(y) == rows.first(y - 1) && !rows.is_outside(y - 1)) {
        std::memcpy(row, row - rows.output_stride * element_size, line_bytes_);
      } else if (!shuffles_.empty()) {
        machine_->typed_kernels.shuffle_bytes(shuffles_.data(), source, line, line_bytes_);
      } else {
        gather_({offsets_.data(), std::ssize(offsets_), run_, run_, source, line});
      }
      if (!is_dense) store_pixels(machine_->kernels, line, columns.size, row);
      fill_outside(machine_->kernels, {0, columns.size}, plane.is_outside || rows.is_outside(y),
                   row);
    }
  }

 private:
  /// Where small pixels are repeated, each 16 bytes of a line come from 16 bytes of the input.
  void find_shuffles() {
    const int64_t run_bytes = run_ * element_size;
    const auto [least, most] = std::ranges::minmax(offsets_);
    const int64_t last_start = most * element_size + run_bytes - 16;
    if (run_bytes >= 16 || line_bytes_ < 16 || last_start < least * element_size) return;
    for (int64_t place = 0; place < line_bytes_; place += 16) {
      std::array<int64_t, 16> sources;
      int64_t byte = std::min(place, line_bytes_ - 16);
      int64_t run = byte / run_bytes;
      byte %= run_bytes;
      for (int64_t& source : sources) {
        source = offsets_[run] * element_size + byte;
        if (++byte < run_bytes) continue;
        byte = 0;
        ++run;
      }
      ByteShuffle& shuffle = shuffles_.emplace_back();
      shuffle.start = std::min(std::ranges::min(sources), last_start);
      if (std::ranges::max(sources) >= shuffle.start + 16) return shuffles_.clear();
      for (int i = 0; i < 16; ++i)
        shuffle.picks[i] = static_cast<uint8_t>(sources[i] - shuffle.start);
    }
  }

  const Machine* machine_;
  Microkernel<IndexedRuns> gather_;
  int64_t run_;  // the elements that go together
  int64_t line_bytes_;
  int64_t band_;  // the rows of a task
  Scratch<std::byte> lines_;
  std::vector<int64_t> offsets_;  // of each run of a line, in an input row
  std::vector<ByteShuffle> shuffles_;
};

}  // namespace

Routine configure_nearest(const Machine& machine, const Request& request) {
  return routine_of_tasks<NearestResize>(machine, request);
}

}  // namespace tilewise::cpu
