#include "opencl/bad_index.h"

#include <algorithm>
#include <array>

#include "opencl/movement/strided_copy.h"
#include "ops/indexing.h"

namespace tilewise::opencl {
namespace {

bool is_known_to_be_in_range(const Operand& indices, int64_t size) {
  if (!indices.constant) return false;
  const auto are_in_range = [size](const auto& values) {
    return std::all_of(values.begin(), values.end(),
                       [size](int64_t index) { return is_in_range(index, size); });
  };
  const Tensor known = indices.constant->to_host();
  return known.type() == DType::i32 ? are_in_range(known.to_vector<int32_t>())
                                    : are_in_range(known.to_vector<int64_t>());
}

}  // namespace

Slot add_index_report(Launches& launches, const Operand& indices, int64_t size) {
  if (is_known_to_be_in_range(indices, size)) return {};
  using Report = std::array<int64_t, 2>;
  const View whole{dense({DType::u8, {sizeof(Report)}})};
  Slot slot = launches.scratch(sizeof(Report), DType::u8);
  add_copy(launches, {launches.table(Report{}), whole}, {slot, whole});
  launches.inspect_afterwards(slot, [size](const Place& place) {
    Report report{};
    place.buffer->read(place.offset, std::as_writable_bytes(std::span(report)));
    if (report[0] != 0) checked_index(report[1], size);
  });
  return slot;
}

Offers untuned_offer(const Gpu& gpu, const Algorithm& algorithm, SimpleBuild build) {
  Offers offers = sole_offer(gpu, algorithm, build);
  offers.resize(1);
  return offers;
}

}  // namespace tilewise::opencl
