// MatMulNBits and GatherBlockQuantized. Nodes of their own, which are folded while loading, make
// views of the weights. So every plan sees the same tensors, and they stay as narrow as in the
// file.
#include "core/arithmetic.h"
#include "core/element.h"
#include "onnx/operators/formulas.h"
#include "onnx/operators/matrices.h"
#include "onnx/operators/operators.h"
#include "onnx/operators/packed_codes.h"
#include "onnx/operators/quantized_blocks.h"
#include "onnx/reader/scope.h"
#include "ops/infer.h"

namespace tilewise::onnx {
namespace {

int read_bits(NodeReader& node) {
  const int64_t bits = node.integer("bits", 4);
  require_supported(bits == 2 || bits == 4 || bits == 8, "it takes 2, 4 or 8 bits, not {}", bits);
  return static_cast<int>(bits);
}

/// DequantizeBlocks has no codes of 2 bits, so those get a byte each.
int held_bits(int bits) { return bits == 4 ? 4 : 8; }

/// The weights [N,K] of a MatMulNBits.
class BlockMatrix {
 public:
  explicit BlockMatrix(NodeReader& node)
      : depth_(node.required_integer("K")),
        columns_(node.required_integer("N")),
        block_size_(node.required_integer("block_size")),
        bits_(read_bits(node)) {
    require(depth_ > 0 && columns_ > 0, "K and N must be positive, not {} and {}", depth_,
            columns_);
    require(block_size_ > 0 && block_size_ % 8 == 0,
            "the block size must be a positive multiple of 8, not {}", block_size_);
    require_supported(node.integer("weight_prepacked", 0) == 0,
                      "weights that are prepacked for CUDA are not supported");
  }

  int64_t depth() const { return depth_; }
  int64_t columns() const { return columns_; }
  DequantizeBlocks format() const { return {1, block_size_, held_bits(bits_)}; }

  /// From B, scales and zero_points, the inputs of that DequantizeBlocks.
  Terms prepared(Tracer& t) const { return read(t, bits_ == 2); }

  /// From the same three and g_idx, which gives each row of the depth a block: float32 [N,K].
  Term reordered(Tracer& t) const {
    const Term blocks = t.input(3);
    require(blocks.rank() == 1 && blocks.size(0) >= depth_, "g_idx must be [{}], not {}", depth_,
            blocks.shape());
    const Terms parts = read(t, bits_ < 8);
    const auto per_weight = [&](Term parameter) {
      const Term floats = parameter.cast(DType::f32);
      return floats.rank() == 0 ? floats : t.emit(Gather{1}, {floats, blocks.slice(0, 0, depth_)});
    };
    const Term codes = parts[0].slice(1, 0, depth_).cast(DType::f32);
    return (codes - per_weight(parts[2])) * per_weight(parts[1]);
  }

 private:
  /// Older files have the parameters as vectors.
  Term rows_of(Term x, const char* name, int64_t length) const {
    require(x.elements() == checked_multiply(columns_, length),
            "{} must have {} rows of {} elements, but is {}", name, columns_, length, x.info());
    return x.reshape({columns_, length});
  }

  Term codes_of(Term x, const char* name, int64_t count, bool unpacks) const {
    require(x.type() == DType::u8, "{} must be uint8, not {}", name, x.type());
    const Term rows = rows_of(x, name, ceil_div(count, 8 / bits_));
    return unpacks ? unpacked(rows, bits_, count) : rows;
  }

  Terms read(Tracer& t, bool unpacks) const {
    const int64_t blocks = ceil_div(depth_, block_size_);
    const Term codes = codes_of(t.input(0), "B", checked_multiply(blocks, block_size_), unpacks);
    const Term scales = rows_of(t.input(1), "scales", blocks);
    if (!t.has_input(2)) return {codes, scales, codes.number(1 << (bits_ - 1))};
    const Term given = t.input(2);
    return {codes, scales,
            is_float(given.type()) ? rows_of(given, "zero_points", blocks)
                                   : codes_of(given, "zero_points", blocks, unpacks)};
  }

  int64_t depth_;
  int64_t columns_;
  int64_t block_size_;
  int bits_;
};

Lowering matmul_n_bits(NodeReader& node) {
  const BlockMatrix matrix(node);
  constexpr int64_t allows_int8 = 4;
  const BlockMatMul op{matrix.format(), node.integer("accuracy_level", 0) == allows_int8
                                            ? BlockMatMul::Input::blocks
                                            : BlockMatMul::Input::exact};
  std::vector<Value>& inputs = node.node().inputs;
  inputs.resize(6);
  const std::vector<Value> stored(inputs.begin() + 1, inputs.begin() + 5);
  // From here the inputs are A, the bias, and the three quantised tensors or one of floats.
  const std::vector<Value> weights =
      inputs[4] == Value{}
          ? node.add_node_before([=](Tracer& t) { return matrix.prepared(t); }, stored, 3)
          : node.add_node_before([=](Tracer& t) { return matrix.reordered(t); }, stored, 1);
  Value bias = inputs[5];
  if (bias != Value{})
    bias = node.add_node_before([](Tracer& t) { return without_half(t.input(0)); }, {bias}, 1)[0];
  inputs = {inputs[0], bias};
  inputs.insert(inputs.end(), weights.begin(), weights.end());

  return [=](Tracer& t) {
    const Term a = without_half(t.input(0));
    const DType type = t.input(0).type();
    require(a.type() == DType::f32 && a.rank() > 0 && a.size(-1) == matrix.depth(),
            "A must be floats [...,{}], not {}", matrix.depth(), t.input(0).info());
    const std::optional<Term> addend = t.optional_input(1);
    require(!addend || addend->shape() == Dims{matrix.columns()}, "the bias must be [{}]",
            matrix.columns());
    Term floats = t.input(2);
    if (t.has_input(3)) {
      Terms operands{a, t.input(2), t.input(3), t.input(4)};
      if (operands[1].is_constant() && operands[2].is_constant() && operands[3].is_constant()) {
        if (addend) operands.push_back(*addend);
        return narrowed_to(type, t.emit(op, operands));
      }
      floats = t.emit(op.weights, {operands[1], operands[2], operands[3]});
    }
    const Term y = numpy_matmul(a, floats.slice(1, 0, matrix.depth()).transpose({1, 0}));
    return narrowed_to(type, addend ? y + *addend : y);
  };
}

/// Makes the inputs those of a DequantizeBlocks, followed by the indices. Gives its bits.
int prepare_table(NodeReader& node) {
  const int bits = read_bits(node);
  std::vector<Value>& inputs = node.node().inputs;
  inputs.resize(4);
  const FourBitValues& four_bit = node.scope().four_bit_values();
  const bool has_four_bit_type = four_bit.contains(inputs[0]);
  require(inputs[3] == Value{} || four_bit.contains(inputs[3]) == has_four_bit_type,
          "the zero points must have the type of the data");
  const std::optional<FourBitValues::Packed> packed = four_bit.packed_rows_of(inputs[0]);

  const auto from_four_bit_type = [packed](Tracer& t) -> Lowered {
    return {packed ? packed_rows(t.input(0), packed->shape) : t.input(0), t.input(1),
            as_stored(zero_point_of(t.input(0), 2), packed ? 4 : 8)};
  };
  const auto from_bytes = [bits](Tracer& t) -> Lowered {
    const Term data = t.input(0);
    const Term scales = t.input(1);
    require(data.type() == DType::u8, "the data must be uint8, int4 or uint4, not {}", data.type());
    const Term zero_points = t.has_input(2) ? t.input(2) : data.number(1 << (bits - 1));
    if (bits != 2) return {data, scales, zero_points};
    const Term codes = unpacked(data, bits, checked_multiply(data.size(-1), 4));
    if (!t.has_input(2)) return {codes, scales, zero_points};
    require(zero_points.type() == DType::u8 && zero_points.size(-1) == ceil_div(scales.size(-1), 4),
            "the zero points {} do not suit the scales {}", zero_points.info(), scales.shape());
    return {codes, scales, unpacked(zero_points, bits, scales.size(-1))};
  };
  const Value indices = inputs[1];
  inputs = node.add_node_before(has_four_bit_type ? Lowering(from_four_bit_type) : from_bytes,
                                {packed ? packed->bytes : inputs[0], inputs[2], inputs[3]}, 3);
  inputs.push_back(indices);
  if (has_four_bit_type) return packed ? 4 : 8;
  return held_bits(bits);
}

Lowering gather_block_quantized(NodeReader& node) {
  const int64_t gather_axis = node.integer("gather_axis", 0);
  const int64_t quantize_axis = node.integer("quantize_axis", 1);
  const int64_t block_size = node.integer("block_size", 128);
  const int bits = prepare_table(node);
  return [=](Tracer& t) {
    Terms table{t.input(0), t.input(1), t.input(2)};
    const Term indices = t.input(3);
    const DType type = table[1].type();
    const Gather gather{table[0].axis(gather_axis)};
    DequantizeBlocks op{table[0].axis(quantize_axis), block_size, bits};
    const bool splits_bytes = bits == 4 && gather.axis == table[0].rank() - 1;
    if (gather.axis == op.axis || splits_bytes)
      return narrowed_to(type, t.emit(gather, {t.emit(op, table), indices}));

    const TensorInfo infos[] = {table[0].info(), table[1].info(), table[2].info()};
    output_of(op, infos);  // The whole table must be valid, and not just the rows that are taken.
    for (Term& part : table) {
      if (part.rank() > 0) part = t.emit(gather, {part, indices});
    }
    if (op.axis > gather.axis) op.axis += indices.rank() - 1;
    return narrowed_to(type, t.emit(op, table));
  };
}

}  // namespace

OperatorTable block_quantized_operators() {
  static constexpr OperatorRow rows[] = {
      {"GatherBlockQuantized", 3, 4, gather_block_quantized},
      {"MatMulNBits", 3, 6, matmul_n_bits},
  };
  return rows;
}

}  // namespace tilewise::onnx
