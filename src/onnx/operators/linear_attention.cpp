// LinearAttention: each head has a state matrix, which each token decays, updates and then reads.
#include <algorithm>
#include <cmath>

#include "core/arithmetic.h"
#include "core/fail.h"
#include "onnx/operators/host.h"
#include "onnx/operators/operators.h"

namespace tilewise::onnx {
namespace {

struct LinearAttentionOptions {
  int64_t query_heads;
  int64_t key_heads;
  int64_t state_heads;
  float scale;  ///< 0 stands for 1 / sqrt(key size)
  bool keeps_states;
};

/// An input [batch,tokens,heads * size] as float32.
class PackedHeads {
 public:
  PackedHeads(const Tensor& x, const char* name, const Tensor& query, int64_t heads)
      : heads_(heads) {
    const Dims& shape = x.shape();
    require(is_float(x.type()) && shape.size() == 3 && shape[2] > 0 && shape[2] % heads == 0,
            "\"{}\" must be floats [batch,tokens,{} * size], not {}", name, heads, x.info());
    require(shape[0] == query.shape()[0] && shape[1] == query.shape()[1],
            "\"{}\" is {}, but the query is {}", name, shape, query.shape());
    size_ = shape[2] / heads;
    values_ = elements_of<float>(x);
  }

  int64_t size() const { return size_; }
  /// What serves one of `readers` heads. Tokens are counted through the whole batch.
  const float* at(int64_t token, int64_t reader, int64_t readers) const {
    return &values_[(token * heads_ + reader / (readers / heads_)) * size_];
  }

 private:
  int64_t heads_;
  int64_t size_ = 0;
  std::vector<float> values_;
};

/// y += factor * x
void add_scaled(std::span<float> y, float factor, const float* x) {
  for (size_t i = 0; i < y.size(); ++i) y[i] += factor * x[i];
}

class LinearAttentionRun {
 public:
  LinearAttentionRun(const LinearAttentionOptions& options, const Data& inputs)
      : options_(options),
        like_(tensor_at(inputs, 0)),
        past_(optional_tensor(inputs, 3)),
        query_(like_, "query", like_, options.query_heads),
        key_(tensor_at(inputs, 1), "key", like_, options.key_heads),
        value_(tensor_at(inputs, 2), "value", like_, options.state_heads) {
    const int64_t heads = options.state_heads;
    require(key_.size() == query_.size(), "a query head has {} elements, but a key head has {}",
            query_.size(), key_.size());
    if (const std::optional<Tensor> decay = optional_tensor(inputs, 4)) {
      const int64_t size = decay_.emplace(*decay, "decay", like_, heads).size();
      require(size == 1 || size == key_.size(),
              "\"decay\" must have 1 or {} values for each head, not {}", key_.size(), size);
    }
    if (const std::optional<Tensor> beta = optional_tensor(inputs, 5)) {
      const bool is_shared = beta->info().rank() == 3 && beta->shape()[2] == 1;
      const int64_t size = beta_.emplace(*beta, "beta", like_, is_shared ? 1 : heads).size();
      require(size == 1, "\"beta\" must have one value for each head, not {}", size);
    }
  }

  Data outputs() const {
    const int64_t batch = like_.shape()[0];
    const int64_t tokens = like_.shape()[1];
    const int64_t heads = options_.state_heads;
    const int64_t readers = std::max(heads, options_.query_heads);
    const Dims state_shape{batch, heads, key_.size(), value_.size()};
    const Dims history_shape{batch, options_.keeps_states ? tokens : 0, heads, key_.size(),
                             value_.size()};
    const Dims output_shape{batch, tokens, checked_multiply(readers, value_.size())};
    if (past_) {
      require(is_float(past_->type()) && past_->shape() == state_shape,
              "\"past_state\" must be floats {}, not {}", state_shape, past_->info());
    }
    std::vector<float> states = past_ ? elements_of<float>(*past_) : zeros_for<float>(state_shape);
    std::vector<float> history = zeros_for<float>(history_shape);
    std::vector<float> output = zeros_for<float>(output_shape);
    std::vector<float> scratch = zeros_for<float>({value_.size()});
    const int64_t area = checked_multiply(key_.size(), value_.size());
    const int64_t group = readers / heads;
    for (int64_t index = 0; index < batch * heads; ++index) {
      const std::span<float> state = std::span(states).subspan(index * area, area);
      const int64_t head = index % heads;
      const int64_t first = index / heads * tokens;
      for (int64_t token = first; token < first + tokens; ++token) {
        update(state, token, head, scratch);
        if (options_.keeps_states)
          std::ranges::copy(state, &history[(token * heads + head) * area]);
        for (int64_t reader = head * group; reader < (head + 1) * group; ++reader) {
          read(
              state, query_.at(token, reader, readers),
              std::span(output).subspan((token * readers + reader) * value_.size(), value_.size()));
        }
      }
    }
    const DType state_type = past_.value_or(like_).type();
    return {tensor_with(like_.type(), output_shape, output),
            tensor_with(state_type, state_shape, states),
            tensor_with(state_type, history_shape, history)};
  }

 private:
  std::span<float> row_of(std::span<float> state, int64_t row) const {
    return state.subspan(row * value_.size(), value_.size());
  }

  void update(std::span<float> state, int64_t token, int64_t head, std::span<float> change) const {
    const int64_t heads = options_.state_heads;
    const float* key = key_.at(token, head, heads);
    std::copy_n(value_.at(token, head, heads), change.size(), change.begin());
    for (int64_t row = 0; row < key_.size(); ++row) {
      if (decay_) {
        const float factor = std::exp(decay_->at(token, head, heads)[row % decay_->size()]);
        for (float& element : row_of(state, row)) element *= factor;
      }
      if (beta_) add_scaled(change, -key[row], row_of(state, row).data());
    }
    const float rate = beta_ ? *beta_->at(token, head, heads) : 1;
    for (int64_t row = 0; row < key_.size(); ++row)
      add_scaled(row_of(state, row), rate * key[row], change.data());
  }

  void read(std::span<float> state, const float* query, std::span<float> output) const {
    const float scale =
        options_.scale != 0 ? options_.scale : 1 / std::sqrt(static_cast<float>(key_.size()));
    for (int64_t row = 0; row < key_.size(); ++row)
      add_scaled(output, scale * query[row], row_of(state, row).data());
  }

  LinearAttentionOptions options_;
  Tensor like_;  // the query, as it was given
  std::optional<Tensor> past_;
  PackedHeads query_;
  PackedHeads key_;
  PackedHeads value_;
  std::optional<PackedHeads> decay_;
  std::optional<PackedHeads> beta_;
};

Lowering linear_attention(NodeReader& node) {
  node.ignore("chunk_size");
  const int64_t queries = node.required_integer("q_num_heads");
  const int64_t keys = node.required_integer("kv_num_heads");
  const int64_t values = node.integer("v_num_heads", 0);
  require(keys >= 1 && queries >= 1 && queries % keys == 0,
          "q_num_heads must be a positive multiple of kv_num_heads, but they are {} and {}",
          queries, keys);
  require(values == 0 || (values > 0 && queries == keys && values % keys == 0),
          "v_num_heads must be 0, or a multiple of equal q_num_heads and kv_num_heads");
  const size_t rule = node.choice("update_rule", {"gated_delta", "gated", "delta", "linear"});
  require(node.has_input(4) == (rule < 2), "it takes \"decay\" just if its update_rule is gated");
  require(node.has_input(5) == (rule % 2 == 0),
          "it takes \"beta\" just if its update_rule is delta or gated_delta");
  const LinearAttentionOptions options{queries, keys, std::max(values, keys), node.real("scale", 0),
                                       node.has_output(2)};
  return on_host(node,
                 [=](const Data& inputs) { return LinearAttentionRun(options, inputs).outputs(); });
}

}  // namespace

OperatorTable linear_attention_operators() {
  static constexpr OperatorRow rows[] = {
      {"LinearAttention", 3, 6, linear_attention, 3},
  };
  return rows;
}

}  // namespace tilewise::onnx
