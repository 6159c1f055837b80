// The operators that join, cut, pad, repeat or rearrange tensors.
#include <algorithm>
#include <array>

#include "core/arithmetic.h"
#include "core/strides.h"
#include "onnx/operators/formulas.h"
#include "onnx/operators/operators.h"

namespace tilewise::onnx {
namespace {

/// Whether a part adds nothing along the axis, and has other sizes than `whole` has. PyTorch lets
/// such a part begin a concatenation that grows.
bool is_placeholder(Term part, Term whole, int axis) {
  if (part.type() != whole.type()) return false;
  if (part.rank() != whole.rank()) return part.shape() == Dims{0};
  Dims fitting = whole.shape();
  fitting[whole.axis(axis)] = 0;
  return part.size(axis) == 0 && part.shape() != fitting;
}

Lowering join(NodeReader& node) {
  if (node.opset() >= 4) node.required_integer("axis");
  return [axis = node.axis(1)](Tracer& t) {
    const Terms given = t.inputs();
    const auto whole = std::ranges::find_if(given, [](Term part) { return part.elements() > 0; });
    Terms parts;
    for (const Term part : given) {
      if (whole == given.end() || !is_placeholder(part, *whole, axis)) parts.push_back(part);
    }
    return t.emit(Concat{axis}, parts);
  };
}

Integers equal_parts(int64_t size, int64_t count) {
  Integers sizes(count, ceil_div(size, count));
  sizes.back() = size - (count - 1) * sizes.back();
  return sizes;
}

Lowering split(NodeReader& node) {
  const int axis = node.axis(0);
  const bool takes_either_form = node.opset() < 2;
  const IntegersParameter split_sizes =
      node.parameter("split", 1, takes_either_form && node.has_input(1) ? 0 : 13);
  const auto count = static_cast<int64_t>(node.output_count());
  require(node.integer("num_outputs", count) == count, "num_outputs is not its {} outputs", count);
  return [=](Tracer& t) {
    const int64_t total = t.input(0).size(axis);
    Lowered parts;
    int64_t start = 0;
    for (const int64_t size : split_sizes.find(t).value_or(equal_parts(total, count))) {
      require(size >= 0 && size <= total - start, "a part of {} does not fit in an axis of {}",
              size, total);
      parts.push_back(t.input(0).slice(axis, start, start + size));
      start += size;
    }
    require(start == total && std::ssize(parts) == count,
            "the sizes do not cut an axis of {} into {} parts", total, count);
    return parts;
  };
}

Lowering slice(NodeReader& node) {
  const IntegersParameter starts = node.parameter("starts", 1, 10);
  const IntegersParameter ends = node.parameter("ends", 2, 10);
  const IntegersParameter axes = node.parameter("axes", 3, 10);
  const IntegersParameter steps = node.parameter("steps", 4, 10);
  return [=](Tracer& t) {
    const Integers start = starts.get(t);
    const Integers end = ends.get(t);
    const Integers step = steps.find(t).value_or(Integers(start.size(), 1));
    const std::vector<int> along = listed_axes(t, axes, start.size());
    require(
        end.size() == start.size() && step.size() == start.size() && along.size() == start.size(),
        "starts, ends, axes and steps must be equally long");
    Term x = t.input(0);
    for (size_t i = 0; i < start.size(); ++i) {
      // Unlike Python, ONNX moves a start that lies before the axis to its first element.
      x = x.slice(along[i], std::max(start[i], -x.size(along[i])), end[i], step[i]);
    }
    return x;
  };
}

Lowering pad(NodeReader& node) {
  using enum Pad::Mode;
  constexpr Pad::Mode modes[] = {constant, reflect, edge, wrap};
  Pad given{.mode = modes[node.choice("mode", {"constant", "reflect", "edge", "wrap"})]};
  const IntegersParameter pads = node.parameter(node.opset() < 2 ? "paddings" : "pads", 1, 11);
  const IntegersParameter axes = node.parameter("axes", 3);
  if (node.opset() < 11) given.value = node.real("value", 0);
  node.needs_elements(2);
  return [=](Tracer& t) {
    Pad op = given;
    op.amounts.resize(t.input(0).rank());
    const Integers amounts = pads.get(t);
    const std::vector<int> along = listed_axes(t, axes, op.amounts.size());
    require(amounts.size() == 2 * along.size(), "{} axes need {} pads, not {}", along.size(),
            2 * along.size(), amounts.size());
    for (size_t i = 0; i < along.size(); ++i)
      op.amounts[along[i]] = {amounts[i], amounts[i + along.size()]};
    if (t.has_input(2) && t.input(2).elements() > 0)
      op.value = only_value(t.input(2), "constant_value");
    if (op.mode != constant) op.value.reset();
    return t.input(0).then(op);
  };
}

Lowering center_crop_pad(NodeReader& node) {
  const IntegersParameter shape = node.parameter("shape", 1);
  const IntegersParameter axes{.attribute = node.find<Integers>("axes")};
  return [=](Tracer& t) {
    const Term x = t.input(0);
    const Integers sizes = shape.get(t);
    const std::vector<int> along = listed_axes(t, axes, x.rank());
    require(sizes.size() == along.size(), "\"shape\" must have {} values, not {}", along.size(),
            sizes.size());
    Pad op;
    op.amounts.resize(x.rank());
    for (size_t i = 0; i < along.size(); ++i) {
      require(sizes[i] >= 0, "\"shape\" cannot have the size {}", sizes[i]);
      const int64_t growth = sizes[i] - x.size(along[i]);
      op.amounts[along[i]] = {growth / 2, growth - growth / 2};
    }
    return x.then(op);
  };
}

Lowering reverse_sequence(NodeReader& node) {
  const int64_t time_axis = node.integer("time_axis", 0);
  const int64_t batch_axis = node.integer("batch_axis", 1);
  require((time_axis == 0 || time_axis == 1) && batch_axis == 1 - time_axis,
          "one of time_axis and batch_axis must be 0, and the other 1");
  return [=](Tracer& t) {
    const Term x = t.input(0);
    const int64_t steps = x.size(time_axis);
    const int64_t batch = x.size(batch_axis);
    require(is_integer(t.input(1).type()) && t.input(1).shape() == Dims{batch},
            "sequence_lens must be {} integers, not {}", batch, t.input(1).info());
    const Term lengths = t.input(1).cast(DType::i64).unsqueeze(time_axis);
    const Term times = counted(t, steps).unsqueeze(batch_axis);
    const Term sources = where(is_less(times, lengths), lengths - 1 - times, times);
    const Term sequences = counted(t, batch).unsqueeze(time_axis);
    const Term rows = time_axis == 0 ? sources * static_cast<double>(batch) + sequences
                                     : sequences * static_cast<double>(steps) + sources;
    // An impossible length gives an index that the Gather refuses.
    const Term is_possible = is_equal(lengths, lengths.then(Clip(0, static_cast<double>(steps))));
    const Term checked = where(is_possible, rows, rows.number(static_cast<double>(steps * batch)));
    const Term flat = x.reshape({steps * batch, product(x.shape(), 2, x.rank())});
    return t.emit(Gather{0}, {flat, checked}).reshape(x.shape());
  };
}

/// An axis at a time, so that three axes do for a tensor of any rank.
Lowering tile(NodeReader& node) {
  return [parameter = node.parameter("repeats", 1)](Tracer& t) {
    Term x = t.input(0);
    const Dims repeats(parameter.get(t));
    require(repeats.size() == x.rank(), "the repeats {} do not suit {}", repeats, x.shape());
    for (const int64_t count : repeats)
      require(count >= 0, "the repeats {} must not be negative", repeats);
    // Each axis that is repeated gets one of copies in front of it: all at once, if they fit.
    if (2 * x.rank() - std::ranges::count(repeats, 1) <= max_rank) {
      Dims spread;
      Dims copies;
      Dims shape;
      for (int axis = 0; axis < x.rank(); ++axis) {
        if (repeats[axis] != 1 && x.size(axis) != 1) {
          spread.push_back(1);
          copies.push_back(repeats[axis]);
        }
        spread.push_back(x.size(axis));
        copies.push_back(x.size(axis) == 1 ? repeats[axis] : x.size(axis));
        shape.push_back(checked_multiply(x.size(axis), repeats[axis]));
      }
      return x.reshape(spread).expand(copies).reshape(shape);
    }
    for (int axis = x.rank() - 1; axis >= 0; --axis) {
      Dims shape = x.shape();
      const int64_t outer = product(shape, 0, axis);
      const int64_t inner = product(shape, axis, x.rank());
      shape[axis] = checked_multiply(shape[axis], repeats[axis]);
      x = x.reshape({outer, 1, inner}).expand({outer, repeats[axis], inner}).reshape(shape);
    }
    return x;
  };
}

/// The squares of pixels that DepthToSpace and SpaceToDepth trade for channels.
struct Blocks {
  explicit Blocks(NodeReader& node)
      : side(node.required_integer("blocksize")),
        channel_is_outermost(node.choice("mode", {"DCR", "CRD"}) == 1) {
    require(side >= 1, "the block size must be at least 1, not {}", side);
  }

  int64_t side;
  bool channel_is_outermost;
};

std::array<int64_t, 4> image_sizes(Term x) {
  require(x.rank() == 4, "the input must be [N,C,H,W], not {}", x.shape());
  return {x.size(0), x.size(1), x.size(2), x.size(3)};
}

Lowering depth_to_space(NodeReader& node) {
  return [blocks = Blocks(node)](Tracer& t) {
    const Term x = t.input(0);
    const auto [images, depth, height, width] = image_sizes(x);
    const int64_t side = blocks.side;
    const int64_t area = checked_multiply(side, side);
    require(depth % area == 0, "{} channels do not fill blocks of {}x{}", depth, side, side);
    const int64_t channels = depth / area;
    const Term spread =
        blocks.channel_is_outermost
            ? x.reshape({images, channels, side, side, height, width}).transpose({0, 1, 4, 2, 5, 3})
            : x.reshape({images, side, side, channels, height, width})
                  .transpose({0, 3, 4, 1, 5, 2});
    return spread.reshape(
        {images, channels, checked_multiply(height, side), checked_multiply(width, side)});
  };
}

Lowering space_to_depth(NodeReader& node) {
  return [blocks = Blocks(node)](Tracer& t) {
    const Term x = t.input(0);
    const auto [images, channels, height, width] = image_sizes(x);
    const int64_t side = blocks.side;
    require(height % side == 0 && width % side == 0, "{}x{} pixels do not fill blocks of {}x{}",
            height, width, side, side);
    const int64_t depth = checked_multiply(channels, checked_multiply(side, side));
    const Dims order =
        blocks.channel_is_outermost ? Dims{0, 1, 3, 5, 2, 4} : Dims{0, 3, 5, 1, 2, 4};
    return x.reshape({images, channels, height / side, side, width / side, side})
        .transpose(order)
        .reshape({images, depth, height / side, width / side});
  };
}

}  // namespace

OperatorTable movement_operators() {
  static constexpr OperatorRow rows[] = {
      {"CenterCropPad", 2, 2, center_crop_pad},
      {"Concat", 1, any_number, join},
      {"DepthToSpace", 1, 1, depth_to_space},
      {"Pad", 1, 4, pad},
      {"ReverseSequence", 2, 2, reverse_sequence},
      {"Slice", 1, 5, slice},
      {"SpaceToDepth", 1, 1, space_to_depth},
      {"Split", 1, 2, split, any_number},
      {"Tile", 2, 2, tile},
  };
  return rows;
}

}  // namespace tilewise::onnx
