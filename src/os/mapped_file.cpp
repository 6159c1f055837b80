#include "os/mapped_file.h"

#include <sys/mman.h>

#include <map>
#include <mutex>

#include "core/arithmetic.h"
#include "core/fork.h"
#include "core/memory.h"
#include "core/strides.h"

namespace tilewise {
namespace {

/// The files that are mapped now. Releasing any other memory would lose what it holds.
struct Mappings {
  ForkSafeMutex mutex;
  std::map<intptr_t, intptr_t> starts_by_end;
};

Mappings no_mappings() { return {}; }

Mappings& mappings() { return made_once<no_mappings>(); }

std::shared_ptr<void> own_mapping(void* address, size_t size) {
  const auto start = reinterpret_cast<intptr_t>(address);
  const intptr_t end = start + static_cast<intptr_t>(size);
  std::shared_ptr<void> owner(address, [size, end](void* mapped) {
    const std::lock_guard lock(mappings().mutex);
    mappings().starts_by_end.erase(end);
    munmap(mapped, size);
  });
  const std::lock_guard lock(mappings().mutex);
  mappings().starts_by_end[end] = start;
  return owner;
}

struct Addresses {
  intptr_t begin;
  intptr_t end;
};

Addresses addresses_of(const Tensor& tensor) {
  const Bytes bytes = bytes_spanned(tensor.info());
  const intptr_t begin = reinterpret_cast<intptr_t>(tensor.raw_data()) + bytes.begin;
  return {begin, begin + static_cast<intptr_t>(bytes.size)};
}

/// The caller holds the lock.
std::optional<Addresses> mapping_that_holds(Addresses part) {
  const auto file = mappings().starts_by_end.lower_bound(part.end);
  if (file == mappings().starts_by_end.end() || file->second > part.begin) return std::nullopt;
  return Addresses{file->second, file->first};
}

}  // namespace

std::optional<SharedBytes> try_to_map(const Descriptor& file, int64_t size) {
  if (size == 0) return SharedBytes{};
  const auto length = static_cast<size_t>(size);
  void* address = mmap(nullptr, length, PROT_READ, MAP_PRIVATE, file.get(), 0);
  if (address == MAP_FAILED) return std::nullopt;
  return SharedBytes{{static_cast<const char*>(address), length}, own_mapping(address, length)};
}

SharedBytes map_file(const InputFile& file) {
  const std::optional<SharedBytes> bytes = try_to_map(file.descriptor(), file.version().size);
  file.check(bytes.has_value());
  return *bytes;
}

bool is_mapped(const Tensor& tensor) {
  const std::lock_guard lock(mappings().mutex);
  return mapping_that_holds(addresses_of(tensor)).has_value();
}

void release_mapped_pages(const Tensor& tensor) {
  const Addresses held = addresses_of(tensor);
  const std::lock_guard lock(mappings().mutex);
  const std::optional<Addresses> file = mapping_that_holds(held);
  if (!file) return;
  // Reading one byte maps its neighbours too, as far as a huge page reaches.
  const intptr_t begin = std::max(floor_div(held.begin, huge_page) * huge_page, file->begin);
  const intptr_t end = std::min(round_up(held.end, huge_page), file->end);
  madvise(reinterpret_cast<void*>(begin), end - begin, MADV_DONTNEED);
}

}  // namespace tilewise
