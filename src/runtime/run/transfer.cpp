#include "runtime/run/transfer.h"

#include <algorithm>

#include "core/arithmetic.h"
#include "core/loop_nest.h"
#include "core/memory.h"
#include "core/strides.h"
#include "runtime/plan/choose.h"
#include "runtime/run/fault_buffer.h"

namespace tilewise {
namespace {

/// The bytes that a tensor spans, in the memory that a handle names. The host's has none.
struct Region {
  explicit Region(const Tensor& tensor) {
    const Bytes bytes = bytes_spanned(tensor.info());
    const OpenclMemory origin =
        tensor.is_on_host() ? OpenclMemory{nullptr, reinterpret_cast<intptr_t>(tensor.raw_data())}
                            : tensor.opencl_memory();
    memory = origin.buffer;
    begin = origin.offset + bytes.begin;
    end = begin + static_cast<int64_t>(bytes.size);
  }

  void* memory;
  int64_t begin;
  int64_t end;
};

/// The first byte and the end of each contiguous run of its elements, in rising order.
std::vector<std::pair<int64_t, int64_t>> runs_of(const Tensor& tensor) {
  const TensorInfo& info = tensor.info();
  const int64_t origin = Region(tensor).begin - bytes_spanned(info).begin;
  LoopNest loops(info.shape, {info.strides});
  const int64_t run_bytes = loops.take_contiguous(0).value_or(Loop{}).size * size_of(info.type);
  std::vector<std::pair<int64_t, int64_t>> runs;
  for (int64_t index = 0; index < loops.count(); ++index) {
    const int64_t begin = origin + loops.offsets(index)[0] * size_of(info.type);
    runs.emplace_back(begin, begin + run_bytes);
  }
  std::ranges::sort(runs);
  return runs;
}

}  // namespace

bool share_memory(const Tensor& a, const Tensor& b) {
  if (!may_overlap(a, b)) return false;
  const auto others = runs_of(b);
  auto other = others.begin();
  for (const auto& [begin, end] : runs_of(a)) {
    while (other != others.end() && other->second <= begin) ++other;
    if (other != others.end() && other->first < end) return true;
  }
  return false;
}

bool may_overlap(const Tensor& a, const Tensor& b) {
  const Region first(a);
  const Region second(b);
  return first.memory == second.memory && first.begin < second.end && second.begin < first.end;
}

bool is_on(const Tensor& tensor, const Accelerator* where) {
  if (where == nullptr) return tensor.is_on_host();
  return !tensor.is_on_host() && where->can_use(*Buffer::place_of(tensor).buffer);
}

Tensor allocate_on(const TensorInfo& info, const Accelerator* where) {
  if (where == nullptr) return Tensor(info);
  const TensorInfo strided = with_strides(info);
  const auto bytes = static_cast<int64_t>(bytes_spanned(strided).size);
  return Buffer::tensor(where->allocate(bytes), strided);
}

Tensor moved_to(const Tensor& tensor, const Accelerator* where) {
  if (is_on(tensor, where)) return tensor;
  if (where == nullptr) return tensor.to_host();
  return Buffer::tensor(where->upload(tensor.to_host()), tensor.info());
}

Tensor compacted_for(const Tensor& tensor, const Accelerator* where) {
  const bool is_sent = where != nullptr && !is_on(tensor, where);
  const bool has_gaps = is_sent && footprint_of(tensor.info()).size() > tensor.info().elements();
  return has_gaps ? tensor.clone() : tensor;
}

void copy_tensor(const Backend& backend, const Tensor& from, const Tensor& to) {
  if (to.info().elements() == 0) return;
  const Accelerator* where = to.is_on_host() ? nullptr : backend.accelerator();
  const Tensor source = moved_to(compacted_for(from, where), where);
  const Request request{Copy{}, {source.info()}, {to.info()}};
  WeightCache unused;
  const Routine routine = copy_offer(backend, request, where != nullptr).configure(request, unused);
  run_and_wait(routine, where, {&source, 1}, to, {});
}

void run_and_wait(const Routine& routine, const Accelerator* where, std::span<const Tensor> inputs,
                  const Tensor& output, const Tensor& workspace) {
  if (where != nullptr) {
    std::vector<Place> places;
    for (const Tensor& input : inputs) places.push_back(Buffer::place_of(input));
    Place scratch = Buffer::place_of(workspace);
    scratch.offset = round_up(scratch.offset, cache_line);
    const FaultBuffer faults = routine.explain_fault ? FaultBuffer(*where, 1) : FaultBuffer();
    const std::shared_ptr<Stream> stream = where->stream();
    routine.enqueue({stream.get(), places, Buffer::place_of(output), scratch, {}, faults.place(0)});
    stream->finish();
    for (const DeviceFault& fault : faults.read()) {
      if (fault.is_raised != 0) routine.explain_fault(fault.value);
    }
    return;
  }
  const auto address_of = [](const Tensor& t) { return static_cast<std::byte*>(t.raw_data()); };
  std::vector<const std::byte*> addresses;
  for (const Tensor& input : inputs) addresses.push_back(address_of(input));
  std::byte* target = address_of(output);
  std::byte* scratch =
      routine.workspace_bytes > 0 ? align_up(workspace.raw_data(), cache_line) : nullptr;
  routine.run({addresses, {&target, 1}, scratch});
}

}  // namespace tilewise
