#pragma once

#include <tilewise/tensor.h>

#include <memory>
#include <optional>
#include <string_view>

#include "os/input_file.h"

namespace tilewise {

/// Bytes that stay valid while `owner`, or a copy of it, lives.
struct SharedBytes {
  std::string_view view;
  std::shared_ptr<const void> owner;
};

/// The first `size` bytes of a file, which follow later writes to it. Nothing, with the cause in
/// os::last_error(), if the system refuses.
std::optional<SharedBytes> try_to_map(const os::File& file, int64_t size);
/// The same for a whole file, but it throws.
SharedBytes map_file(const InputFile& file);

/// Whether it lies in a file that one of those two has mapped.
bool is_mapped(const Tensor& tensor);

/// If a tensor lies in a mapped file, takes its pages and those around it out of the process, until
/// they are read again.
void release_mapped_pages(const Tensor& tensor);

}  // namespace tilewise
