// The contract between the runtime and a back end. Single operators and graphs both go through it:
//
//   1. The back end makes offers for a Request. Strides may sway a cost, but are not yet final.
//   2. The runtime takes one, and gives the tensors strides that its layouts accept.
//   3. The offer configures a Routine for those exact strides, which runs on bare addresses
//      or, on an accelerator, goes onto a stream.
#pragma once

#include <tilewise/device.h>

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "backend/accelerator.h"
#include "backend/weight_cache.h"
#include "core/small_vector.h"

namespace tilewise {

using detail::Backend;

/// One more elementwise step after a Unary or a Binary.
struct Link {
  /// Combines the result so far with the next input that is not yet used. Nothing, for a Unary.
  std::optional<Binary::Function> function{};
  bool input_comes_first = false;
  Unary activation{};

  bool operator==(const Link& other) const;
};

/// What a graph adds to an operator, beyond the public struct.
struct Fusion {
  // For a convolution, deconvolution or MatMul:

  /// A factor for each output channel, which goes into the weights as they are packed.
  std::vector<float> channel_scale{};
  /// The last input has the output's shape, and is added before the activation.
  bool residual = false;
  /// The factors have the range of float16, and the precision lets a CPU round them to it.
  bool factors_fit_f16 = false;

  /// For a Unary or a Binary. All inputs broadcast to the output.
  std::vector<Link> chain{};

  bool empty() const { return channel_scale.empty() && !residual && chain.empty(); }
  bool operator==(const Fusion&) const = default;
};

/// A validated operator. Some output has elements: the runtime skips it otherwise.
struct Request {
  Operator op;
  std::vector<Operand> inputs{};
  std::vector<TensorInfo> outputs{};
  Fusion fusion{};
  /// For Concat and Pad: the inputs that already lie where they belong in the output.
  std::vector<bool> in_place{};
  /// On an accelerator: whether to set DeviceCall::overflow_flag if a finite number is stored as an
  /// infinite float16.
  bool reports_overflow = false;
  /// For a product of floats or a recurrent layer: its weights are a constant that
  /// has_long_fractions(), so that nobody expects an exact result.
  bool has_trained_weights = false;
  /// In a chain for Backend::joint_offer(): the inputs that are the output of the request before.
  std::vector<bool> handed_on{};

  const TensorInfo& input(size_t index) const { return inputs[index].info; }
  const TensorInfo& output() const { return outputs[0]; }
  std::vector<TensorInfo> input_infos() const;
  /// The inputs of the operator itself: all but a residual.
  size_t operand_count() const { return inputs.size() - (fusion.residual ? 1 : 0); }
  /// Whether each input has elements, and one of those types.
  bool has_inputs_of(std::initializer_list<DType> types) const;
  bool is_in_place(size_t index) const { return index < in_place.size() && in_place[index]; }
  bool is_handed_on(size_t index) const { return index < handed_on.size() && handed_on[index]; }
};

/// The strides that an implementation accepts for a tensor.
struct Layout {
  enum class Kind : uint8_t {
    any,
    innermost,  ///< stride 1 along `axis`
    dense,      ///< row-major with no gaps, from `axis` on
    packed,     ///< a constant that is read while configuring, with any strides and any alignment
  };
  Kind kind = Kind::any;
  int axis = 0;

  static Layout innermost(int axis) { return {Kind::innermost, axis}; }
  static Layout channels_last() { return innermost(1); }
  static Layout dense(int from_axis = 0) { return {Kind::dense, from_axis}; }
  static Layout packed() { return {Kind::packed}; }

  bool accepts(const TensorInfo& info) const;
  /// `info` with no gaps, and strides that this layout accepts.
  TensorInfo arrange(const TensorInfo& info) const;

  friend bool operator==(const Layout&, const Layout&) = default;
};

using Layouts = SmallVector<Layout, 6>;

/// The memory of one run. Each address is that of the element whose indices are all 0, and is a
/// multiple of the element size. Constants are among the inputs.
struct Call {
  std::span<const std::byte* const> inputs;
  std::span<std::byte* const> outputs;
  std::byte* workspace = nullptr;  ///< aligned to a cache line, and holding anything

  template <typename T = float>
  const T* input(size_t index) const {
    return reinterpret_cast<const T*>(inputs[index]);
  }
  template <typename T = float>
  T* output() const {
    return reinterpret_cast<T*>(outputs[0]);
  }
};

/// How a kernel tells the host of bad data, such as an index out of range, without a wait.
struct DeviceFault {
  int64_t is_raised = 0;
  int64_t value = 0;
};

/// The same on an accelerator, where a constant of Layout::packed() has no place.
struct DeviceCall {
  Stream* stream = nullptr;
  std::span<const Place> inputs;
  Place output;
  Place workspace;
  Place overflow_flag{};  ///< an int32 at the start of its buffer, if there is one
  Place fault{};          ///< a DeviceFault of zeros, for a routine that has explain_fault
};

/// A configured operator. Any number of threads may run it at once.
struct Routine {
  std::function<void(const Call&)> run{};
  int64_t workspace_bytes = 0;
  /// On an accelerator, in place of `run`. It launches those kernels, and does not wait for them.
  std::function<void(const DeviceCall&)> enqueue{};
  std::vector<std::string_view> kernels{};
  /// For a routine that may raise DeviceCall::fault: throws the Error for the fault's value.
  std::function<void(int64_t)> explain_fault{};
};

struct Offer {
  std::string algorithm;
  Layouts inputs{};  ///< those that it does not reach may have any strides
  Layout output{};
  std::function<Routine(const Request&, WeightCache&)> configure{};
  /// In cycles, and only to be compared with other offers for the same request. If it is infinite,
  /// the offer is taken only when it is forced.
  double cost = 0;
  /// Tells apart the offers of one algorithm, which differ in tile or work-group sizes alone.
  std::string variant{};
  bool on_accelerator = false;
  bool is_tuned = false;  ///< it was timed as the fastest, whatever the costs say

  /// As "gemm/128x64", or the algorithm alone if it has no variants.
  std::string full_name() const { return variant.empty() ? algorithm : algorithm + "/" + variant; }
  Layout input(size_t index) const { return index < inputs.size() ? inputs[index] : Layout{}; }
};

using Offers = std::vector<Offer>;

/// Other offers follow from the descriptions of the inputs, and from which are constant. Their
/// routines also know the elements of constants, but only of packed ones and of integers.
inline bool offers_depend_on_weights(const Operator& op) {
  return std::holds_alternative<Conv2d>(op) || std::holds_alternative<Deconv2d>(op) ||
         std::holds_alternative<Quantized<Conv2d>>(op) ||
         std::holds_alternative<Quantized<Deconv2d>>(op);
}

/// Offers and routines refer to their back end, which must outlive them.
class detail::Backend {
 public:
  virtual ~Backend() = default;

  virtual DeviceInfo info() const = 0;
  /// The implementations that apply, best first where costs are equal. With none, the runtime
  /// falls back on the reference.
  virtual Offers offers(const Request& request) const = 0;
  /// Whether to fuse into this operator. If so, it has an offer for any Fusion that is added.
  virtual bool fuses(const Request& request) const = 0;
  /// On a CPU: the 16-bit float that the precision lets tensors be stored as, if some operators
  /// gain by that.
  virtual std::optional<DType> half_storage() const { return std::nullopt; }
  /// Whether this is such an operator. If so, it has an offer when its first input (or both of a
  /// Binary), its residual and its output have that type or float32, in any mixture. The answer
  /// does not depend on the sizes of those.
  virtual bool takes_halves(const Request& /*request*/) const { return false; }
  /// One routine for several requests, of which each is the first input of the next (that of a
  /// MatMul may be a reshaped or transposed view of it), or as its `handed_on` says, and is needed
  /// by nothing else. Their strides are final. Its inputs are theirs in order, less those that it
  /// hands on itself. Its cost is negative if it is faster than they are one by one.
  virtual std::optional<Offer> joint_offer(std::span<const Request> /*requests*/) const {
    return std::nullopt;
  }
  /// The most links that a Fusion may have.
  virtual size_t longest_chain() const { return 0; }
  /// Up to this many elements in each tensor, its size has no bearing on fuses(), or on whether
  /// there are offers.
  virtual int64_t largest_ordinary_tensor() const { return INT64_MAX; }
  /// Null for a back end that works in the host's memory.
  virtual const Accelerator* accelerator() const { return nullptr; }
  /// The back end that runs the offers that are not on the accelerator.
  virtual const Backend& host() const { return *this; }
};

}  // namespace tilewise
