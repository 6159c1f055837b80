#include "cpu/movement/streamed_rows.h"

#include "ops/movement.h"
#include "ops/window.h"

namespace tilewise::cpu {
namespace {

/// In bytes. Below it, the work for each row outweighs what streaming saves.
constexpr int64_t shortest_row = 64;

/// What one task writes, or a little less if that makes it whole rows.
constexpr int64_t part_bytes = 256 << 10;

using Pieces = std::vector<StreamPiece>;

/// Is given the output from the start of some row on, and writes what lies in its own part.
class Writer {
 public:
  Writer(const Kernels& kernels, std::byte* output, int64_t row_bytes, Range part)
      : kernels_(&kernels),
        row_bytes_(row_bytes),
        part_(part),
        position_(part.begin / row_bytes * row_bytes),
        stream_(output + part.begin) {}
  Writer(const Writer&) = delete;
  Writer& operator=(const Writer&) = delete;
  ~Writer() { kernels_->finish_stream(stream_); }

  bool is_done() const { return position_ >= part_.end; }

  void write(const std::byte* const* sources, const Pieces& pieces, Range rows) {
    if (row_bytes_ <= part_bytes) {
      const int64_t count = std::min(rows.size(), (part_.end - position_) / row_bytes_);
      kernels_->stream(stream_, {sources, pieces.data(), pieces.size(), rows.begin, count});
      position_ += count * row_bytes_;
      return;
    }
    for (int64_t row = rows.begin; row < rows.end && !is_done(); ++row) {
      for (const StreamPiece& piece : pieces) {
        StreamPiece mine = piece;
        const int64_t skipped = std::max<int64_t>(part_.begin - position_, 0);
        mine.offset += skipped;
        mine.bytes = std::min(piece.bytes, part_.end - position_) - skipped;
        if (mine.bytes > 0) kernels_->stream(stream_, {sources, &mine, 1, row, 1});
        position_ += piece.bytes;
      }
    }
  }

 private:
  const Kernels* kernels_;
  int64_t row_bytes_;
  Range part_;
  int64_t position_;
  LineWriter stream_;
};

/// `write_rows(call, first_row, writer)` gives rows to the writer until that is done.
template <typename WriteRows>
Routine in_parts(const Machine& machine, int64_t bytes, int64_t row_bytes, WriteRows write_rows) {
  const int64_t size = row_bytes <= part_bytes ? part_bytes / row_bytes * row_bytes : part_bytes;
  return {[=, &machine](const Call& call) {
    machine.pool.parallel_for(ceil_div(bytes, size), [&](int64_t task, int /*worker*/) {
      const Range part{task * size, std::min((task + 1) * size, bytes)};
      Writer writer(machine.kernels, call.outputs[0], row_bytes, part);
      write_rows(call, part.begin / row_bytes, writer);
    });
  }};
}

bool lies_as(const TensorInfo& info, const Dims& order) {
  return transposed(info, order).is_dense();
}

int place_of(const Dims& order, int axis) {
  return static_cast<int>(std::find(order.begin(), order.end(), axis) - order.begin());
}

/// A Pad with its axes in the order of memory. A row runs over the innermost axis that is padded,
/// and over all that lies inside that one. There is always an axis outside the rows.
class PaddedRows {
 public:
  PaddedRows(const Pad& op, const Padding& padding, const TensorInfo& output, const Dims& order)
      : mode_(op.mode), size_(size_of(output.type)), offset_(padding.kept.offset) {
    axes_.push_back({1, 1, 0, 0});
    for (const int64_t index : order) {
      const int axis = static_cast<int>(index);
      const TensorInfo& kept = padding.kept.info;
      if (kept.shape[axis] != output.shape[axis] || axes_.size() == 1) row_axis_ = axes_.size();
      axes_.push_back(
          {kept.shape[axis], output.shape[axis], padding.before[axis], kept.strides[axis] * size_});
    }
    const ElementBytes value = fill_value(op.value, output);
    while (pattern_.size() < 16384)
      pattern_.insert(pattern_.end(), value.begin(), value.begin() + size_);
  }

  int64_t row_bytes() const { return size_ * indices(row_axis_, axes_.size()); }

  /// False if a row of the input is not contiguous, or a row of the output has too many pieces.
  bool try_cutting_rows() {
    int64_t contiguous = size_;
    for (size_t i = axes_.size(); i-- > row_axis_; contiguous *= axes_[i].kept) {
      if (axes_[i].kept > 1 && axes_[i].stride != contiguous) return false;
    }
    const Axis& axis = axes_[row_axis_];
    const int64_t unit = row_bytes() / axis.padded;
    const int64_t pieces =
        mode_ == Pad::Mode::constant ? row_bytes() / std::ssize(pattern_) : axis.padded - axis.kept;
    if (pieces > 1 << 14) return false;

    const int64_t stride = axes_[row_axis_ - 1].stride;
    const auto add_border = [&](int64_t first, int64_t last) {
      if (mode_ == Pad::Mode::constant) return add_constant(row_, (last - first) * unit);
      for (int64_t i = first; i < last; ++i) row_.push_back({0, source(axis, i), stride, unit});
    };
    add_border(0, axis.before);
    row_.push_back({0, 0, stride, axis.kept * unit});
    add_border(axis.before + axis.kept, axis.padded);
    if (mode_ == Pad::Mode::constant) add_constant(constant_row_, row_bytes());
    return true;
  }

  void write(const std::byte* input, int64_t first_row, Writer& writer) const {
    write_under(input + offset_ * size_, 0, first_row, writer);
  }

 private:
  struct Axis {
    int64_t kept;
    int64_t padded;
    int64_t before;
    int64_t stride;  ///< of the input, in bytes
  };

  int64_t indices(size_t first_axis, size_t last_axis) const {
    int64_t count = 1;
    for (size_t i = first_axis; i < last_axis; ++i) count *= axes_[i].padded;
    return count;
  }

  /// Where an index of the output comes from, in bytes.
  int64_t source(const Axis& axis, int64_t index) const {
    return pad_source(mode_, index - axis.before, axis.kept) * axis.stride;
  }

  void add_constant(Pieces& pieces, int64_t bytes) const {
    for (const int64_t size = std::ssize(pattern_); bytes > 0; bytes -= size) {
      pieces.push_back({1, 0, 0, std::min(bytes, size)});
    }
  }

  /// Writes the rows under one index of each axis before `along`, but for the first `skip`.
  void write_under(const std::byte* input, size_t along, int64_t skip, Writer& writer) const {
    const std::byte* const sources[] = {input, pattern_.data()};
    if (along == row_axis_) return writer.write(sources, row_, {0, 1});
    const Axis& axis = axes_[along];
    const int64_t rows = indices(along + 1, row_axis_);
    int64_t index = skip / rows;
    for (skip %= rows; index < axis.padded && !writer.is_done(); ++index, skip = 0) {
      const bool inside = index >= axis.before && index < axis.before + axis.kept;
      if (!inside && mode_ == Pad::Mode::constant) {
        writer.write(sources, constant_row_, {skip, rows});
      } else if (inside && along + 1 == row_axis_) {
        writer.write(sources, row_, {index - axis.before, axis.kept});
        index = axis.before + axis.kept - 1;
      } else {
        write_under(input + source(axis, index), along + 1, skip, writer);
      }
    }
  }

  Pad::Mode mode_;
  int64_t size_;  // of an element
  int64_t offset_;
  std::vector<Axis> axes_;
  size_t row_axis_ = 0;
  std::vector<std::byte> pattern_;  // the constant, repeated
  Pieces row_;                      // from the input, which is source 0, and the pattern
  Pieces constant_row_;
};

}  // namespace

std::optional<Routine> stream_concat(const Machine& machine, const Request& request) {
  const TensorInfo& output = request.output();
  const Dims order = memory_order(output);
  const int axis = normalize_axis(std::get<Concat>(request.op).axis, output.rank());
  const int64_t rows = product(transposed(output, order).shape, 0, place_of(order, axis));
  const int64_t row_bytes = bytes_of(output) / rows;
  if (!lies_as(output, order) || row_bytes < shortest_row) return std::nullopt;
  Pieces pieces;
  for (const Operand& input : request.inputs) {
    if (!lies_as(input.info, order) || requantization(input.info, output)) return std::nullopt;
    const int64_t bytes = bytes_of(input.info) / rows;
    pieces.push_back({pieces.size(), 0, bytes, bytes});
  }
  return in_parts(machine, bytes_of(output), row_bytes,
                  [=](const Call& call, int64_t row, Writer& writer) {
                    writer.write(call.inputs.data(), pieces, {row, rows});
                  });
}

std::optional<Routine> stream_pad(const Machine& machine, const Request& request) {
  const auto& op = std::get<Pad>(request.op);
  const TensorInfo& output = request.output();
  const Dims order = memory_order(output);
  const Padding padding = padding_of(op, request.input(0));
  if (order.empty() || !lies_as(output, order) || padding.kept.info.elements() == 0)
    return std::nullopt;
  PaddedRows rows(op, padding, output, order);
  if (rows.row_bytes() < shortest_row || !rows.try_cutting_rows()) return std::nullopt;
  return in_parts(machine, bytes_of(output), rows.row_bytes(),
                  [=](const Call& call, int64_t row, Writer& writer) {
                    rows.write(call.inputs[0], row, writer);
                  });
}

}  // namespace tilewise::cpu
