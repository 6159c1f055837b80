// CountNonZero and NonZeroIndices, on the bits of elements of any type.
#include <algorithm>

#include "core/element.h"
#include "cpu/offers.h"

namespace tilewise::cpu {
namespace {

/// A loop of this fixed length becomes vectors, and a run of zeros is then passed over at once.
constexpr int64_t run_length = 64;

template <typename Bits>
class Elements {
 public:
  Elements(const std::byte* data, const TensorInfo& info)
      : bits_(reinterpret_cast<const Bits*>(data)),
        size_(info.elements()),
        mask_(std::numeric_limits<Bits>::max() >> (is_float(info.type) ? 1 : 0)) {}

  int64_t count_non_zero() const {
    int64_t count = 0;
    for (int64_t start = 0; start < size_; start += run_length) count += count_in_run(start);
    return count;
  }

  /// Gives how many it has found, in row-major order.
  int64_t find_non_zero(std::span<int64_t> positions) const {
    size_t found = 0;
    for (int64_t start = 0; start < size_ && found < positions.size(); start += run_length) {
      const size_t end = std::min(found + count_in_run(start), positions.size());
      // With no branch on the data, which would often be mispredicted.
      for (int64_t i = start; found < end; ++i) {
        positions[found] = i;
        found += is_non_zero(i);
      }
    }
    return static_cast<int64_t>(found);
  }

 private:
  Bits is_non_zero(int64_t i) const { return (bits_[i] & mask_) != 0 ? 1 : 0; }

  int count_in_run(int64_t start) const {
    Bits count = 0;
    if (start + run_length <= size_) {
      for (int64_t i = 0; i < run_length; ++i) count += is_non_zero(start + i);
    } else {
      for (int64_t i = start; i < size_; ++i) count += is_non_zero(i);
    }
    return static_cast<int>(count);
  }

  const Bits* bits_;
  int64_t size_;
  Bits mask_;  // without a float's sign
};

template <typename Visit>
int64_t with_elements(const std::byte* data, const TensorInfo& info, const Visit& visit) {
  switch (size_of(info.type)) {
    case 1: return visit(Elements<uint8_t>(data, info));
    case 2: return visit(Elements<uint16_t>(data, info));
    case 4: return visit(Elements<uint32_t>(data, info));
    default: return visit(Elements<uint64_t>(data, info));
  }
}

/// Leaves the indices along an axis of that size in `inner`, where rising positions were, and the
/// positions among the outer axes in `outer`.
void split_positions(int64_t size, int64_t count, int64_t* inner, int64_t* outer) {
  int64_t row = 0;
  int64_t row_start = 0;
  for (int64_t i = 0; i < count; ++i) {
    if (inner[i] - row_start >= size) {
      row = inner[i] / size;
      row_start = row * size;
    }
    outer[i] = row;
    inner[i] -= row_start;
  }
}

Routine configure_count(const Machine& /*machine*/, const Request& request) {
  return {[input = request.input(0)](const Call& call) {
    *call.output<int64_t>() = with_elements(
        call.inputs[0], input, [](const auto& elements) { return elements.count_non_zero(); });
  }};
}

Routine configure_indices(const Machine& /*machine*/, const Request& request) {
  return {[input = request.input(0), count = request.output().shape[1]](const Call& call) {
    const auto along = [&](int axis) { return call.output<int64_t>() + axis * count; };
    const std::span positions(along(input.rank() - 1), count);
    const int64_t found = with_elements(call.inputs[0], input, [&](const auto& elements) {
      return elements.find_non_zero(positions);
    });
    for (int axis = input.rank() - 1; axis >= 0; --axis) {
      if (axis > 0) split_positions(input.shape[axis], found, along(axis), along(axis - 1));
      std::fill(along(axis) + found, along(axis) + count, -1);
    }
  }};
}

}  // namespace

Offers typed_offers(const Machine& machine, const CountNonZero& /*op*/,
                    const Request& /*request*/) {
  return sole_offer(machine, "non_zero", {Layout::dense()}, {}, configure_count);
}

Offers typed_offers(const Machine& machine, const NonZeroIndices& /*op*/,
                    const Request& /*request*/) {
  return sole_offer(machine, "non_zero", {Layout::dense()}, Layout::dense(), configure_indices);
}

}  // namespace tilewise::cpu
