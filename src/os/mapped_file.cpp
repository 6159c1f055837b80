#include "os/mapped_file.h"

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

std::shared_ptr<const void> registered(std::shared_ptr<const void> mapping, int64_t size) {
  const void* address = mapping.get();
  const auto start = reinterpret_cast<intptr_t>(address);
  const intptr_t end = start + size;
  std::shared_ptr<const void> owner(address,
                                    [mapping = std::move(mapping), end](const void*) mutable {
                                      const std::lock_guard lock(mappings().mutex);
                                      mappings().starts_by_end.erase(end);
                                      mapping.reset();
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

std::optional<SharedBytes> try_to_map(const os::File& file, int64_t size) {
  if (size == 0) return SharedBytes{};
  std::shared_ptr<const void> mapping = file.map(size);
  if (!mapping) return std::nullopt;
  const std::string_view bytes(static_cast<const char*>(mapping.get()), size);
  return SharedBytes{bytes, registered(std::move(mapping), size)};
}

SharedBytes map_file(const InputFile& file) {
  const std::optional<SharedBytes> bytes = try_to_map(file.file(), file.version().size);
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
  const intptr_t begin =
      std::max<intptr_t>(floor_div(held.begin, huge_page) * huge_page, file->begin);
  const intptr_t end = std::min<intptr_t>(round_up(held.end, huge_page), file->end);
  os::evict_file_pages(reinterpret_cast<void*>(begin), end - begin);
}

}  // namespace tilewise
