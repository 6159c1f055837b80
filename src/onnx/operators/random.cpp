// Random numbers. Each node has a SplitMix64 sequence, of which each run reserves a stretch with
// one atomic addition. So runs on several threads need no lock, and never share a number.
#include <algorithm>
#include <atomic>
#include <bit>
#include <cmath>
#include <limits>
#include <numbers>
#include <random>

#include "core/fail.h"
#include "onnx/operators/host.h"
#include "onnx/operators/operators.h"

namespace tilewise::onnx {
namespace {

constexpr uint64_t golden_gamma = 0x9E3779B97F4A7C15;

uint64_t mixed_bits(uint64_t z) {
  z = (z ^ (z >> 30U)) * 0xBF58476D1CE4E5B9;
  z = (z ^ (z >> 27U)) * 0x94D049BB133111EB;
  return z ^ (z >> 31U);
}

class RandomStream {
 public:
  explicit RandomStream(uint64_t state) : state_(state) {}

  /// A multiple of 2^-bits in [0, 1).
  double uniform(int bits = 53) {
    state_ += golden_gamma;
    const auto steps = static_cast<int64_t>(mixed_bits(state_) >> (64 - bits) << (53 - bits));
    return static_cast<double>(steps) * 0x1p-53;
  }

  /// Box and Muller's transform, which makes two at a time of two uniform numbers.
  template <typename T>
  double normal() {
    if (std::exchange(has_spare_, !has_spare_)) return spare_;
    const T radius = std::sqrt(-2 * std::log(static_cast<T>(1 - uniform())));
    const auto angle = static_cast<T>(2 * std::numbers::pi * uniform());
    spare_ = radius * std::sin(angle);
    return radius * std::cos(angle);
  }

 private:
  uint64_t state_;
  bool has_spare_ = false;
  double spare_ = 0;
};

/// Copies share the state.
class RandomSource {
 public:
  explicit RandomSource(NodeReader& node)
      : state_(std::make_shared<std::atomic<uint64_t>>(mixed_bits(seed_of(node)))) {}

  /// Enough for a number at each element of that shape.
  RandomStream reserve(const Dims& shape) const {
    const auto count = static_cast<uint64_t>(with_strides({.shape = shape}).elements());
    return RandomStream(state_->fetch_add((count + 1) * golden_gamma));
  }

 private:
  static uint64_t seed_of(NodeReader& node) {
    if (const std::optional<float> seed = node.find<float>("seed"))
      return std::bit_cast<uint32_t>(*seed);
    std::random_device entropy;
    const uint64_t high = entropy();
    return high << 32U | entropy();
  }

  std::shared_ptr<std::atomic<uint64_t>> state_;
};

std::optional<DType> read_dtype(NodeReader& node) {
  const std::optional<int64_t> code = node.find<int64_t>("dtype");
  return code ? std::optional(dtype_from(*code)) : std::nullopt;
}

using Sampler = std::function<Tensor(RandomStream stream, DType type, const Dims& shape)>;

Sampler normal_sampler(NodeReader& node) {
  const double mean = node.real("mean", 0);
  const double scale = node.real("scale", 1);
  return [=](RandomStream stream, DType type, const Dims& shape) {
    return generated(type, shape, [&](int64_t /*i*/) {
      return mean + scale * (type == DType::f64 ? stream.normal<double>() : stream.normal<float>());
    });
  };
}

int significand_bits(DType type) {
  if (is_half(type)) return type == DType::f16 ? 11 : 8;
  return type == DType::f32 ? 24 : 53;
}

/// It draws no more bits than the type holds, so a number from [0, 1) never rounds up to 1.
Sampler uniform_sampler(NodeReader& node) {
  const double low = node.real("low", 0);
  const double width = node.real("high", 1) - low;
  return [=](RandomStream stream, DType type, const Dims& shape) {
    const int bits = significand_bits(type);
    return generated(type, shape,
                     [&](int64_t /*i*/) { return low + width * stream.uniform(bits); });
  };
}

/// The shape is the attribute's or, if the node has an input, that input's.
template <Sampler (*Read)(NodeReader&)>
Lowering random_tensor(NodeReader& node) {
  const std::optional<DType> given_type = read_dtype(node);
  std::optional<Dims> given_shape;
  if (node.node().inputs.empty()) {
    const std::optional<Integers> sizes = node.find<Integers>("shape");
    require(sizes.has_value(), "the attribute \"shape\" is missing");
    given_shape = Dims(sizes.value_or(Integers{}));
  }
  return on_host(node, [=, sample = Read(node), source = RandomSource(node)](const Data& inputs) {
    const TensorInfo like =
        given_shape ? TensorInfo{DType::f32, *given_shape} : tensor_at(inputs, 0).info();
    const DType type = given_type.value_or(like.type);
    require(is_float(type), "it gives floats, not {}", type);
    return Data{sample(source.reserve(like.shape), type, like.shape)};
  });
}

Lowering bernoulli(NodeReader& node) {
  return on_host(node, [type = read_dtype(node), source = RandomSource(node)](const Data& inputs) {
    const Tensor& x = tensor_at(inputs, 0);
    require(is_float(x.type()), "it takes floats, not {}", x.type());
    const std::vector<double> chances = elements_of<double>(x);
    RandomStream stream = source.reserve(x.shape());
    return Data{generated(type.value_or(x.type()), x.shape(), [&](int64_t i) {
      return static_cast<double>(stream.uniform() < chances[i]);
    })};
  });
}

/// Turns logits into the running sums of their exponentials. Those that are not finite add nothing.
void accumulate_weights(std::span<double> logits) {
  double largest = std::numeric_limits<double>::lowest();
  for (const double logit : logits) {
    if (std::isfinite(logit)) largest = std::max(largest, logit);
  }
  double total = 0;
  for (double& logit : logits) {
    if (std::isfinite(logit))
      total += std::exp(static_cast<float>(std::max(logit - largest, -200.0)));
    logit = total;
  }
  require(total > 0, "a row of its input has no finite logit");
}

Lowering multinomial(NodeReader& node) {
  const DType type = read_dtype(node).value_or(DType::i32);
  require(type == DType::i32 || type == DType::i64, "it gives int32 or int64, not {}", type);
  const int64_t samples = node.integer("sample_size", 1);
  require(samples >= 1, "sample_size must be at least 1, not {}", samples);
  return on_host(node, [=, source = RandomSource(node)](const Data& inputs) {
    const Tensor& x = tensor_at(inputs, 0);
    require(is_float(x.type()) && x.info().rank() == 2,
            "the input must be floats [batch,classes], not {}", x.info());
    const int64_t classes = x.shape()[1];
    const Dims shape{x.shape()[0], samples};
    std::vector<double> weights = elements_of<double>(x);
    RandomStream stream = source.reserve(shape);
    return Data{generated(type, shape, [&](int64_t i) -> int64_t {
      const std::span<double> row = std::span(weights).subspan(i / samples * classes, classes);
      if (i % samples == 0) accumulate_weights(row);
      return std::upper_bound(row.begin(), row.end() - 1, stream.uniform() * row.back()) -
             row.begin();
    })};
  });
}

}  // namespace

OperatorTable random_operators() {
  static constexpr OperatorRow rows[] = {
      {"Bernoulli", 1, 1, bernoulli},
      {"Multinomial", 1, 1, multinomial},
      {"RandomNormal", 0, 0, random_tensor<normal_sampler>},
      {"RandomNormalLike", 1, 1, random_tensor<normal_sampler>},
      {"RandomUniform", 0, 0, random_tensor<uniform_sampler>},
      {"RandomUniformLike", 1, 1, random_tensor<uniform_sampler>},
  };
  return rows;
}

}  // namespace tilewise::onnx
