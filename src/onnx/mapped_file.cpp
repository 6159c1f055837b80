#include "onnx/mapped_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <system_error>

#include "core/fail.h"

namespace tilewise::onnx {

SharedBytes map_file(const std::filesystem::path& path) {
  const auto check = [&](bool succeeded) {
    if (succeeded) return;
    const std::string reason = std::generic_category().message(errno);
    fail("cannot read \"{}\": {}", path.string(), reason);
  };
  // Without O_NONBLOCK, opening a named pipe would wait for a writer.
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  check(descriptor >= 0);
  const std::unique_ptr<const int, void (*)(const int*)> closer(&descriptor,
                                                                [](const int* d) { close(*d); });

  struct stat status {};
  check(fstat(descriptor, &status) == 0);
  require(S_ISREG(status.st_mode), "cannot read \"{}\": it is {}", path.string(),
          S_ISDIR(status.st_mode) ? "a folder" : "not a regular file");
  const auto size = static_cast<size_t>(status.st_size);
  if (size == 0) return {};
  void* address = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor, 0);
  check(address != MAP_FAILED);
  return {{static_cast<const char*>(address), size},
          std::shared_ptr<void>(address, [size](void* start) { munmap(start, size); })};
}

}  // namespace tilewise::onnx
