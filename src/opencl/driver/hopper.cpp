#include "opencl/driver/hopper.h"

#include <string_view>

#include "core/fail.h"

namespace tilewise::opencl {

std::optional<std::string> for_hopper(std::string binary) {
  constexpr std::string_view hidden = "// hopper: ";
  constexpr std::string_view target = "\n.target sm_90";
  constexpr std::string_view resident = "// resident: ";
  constexpr size_t nowhere = std::string::npos;
  if (!binary.starts_with("//") || binary.find(hidden) == nowhere) return std::nullopt;
  for (size_t at = binary.find(hidden); at != nowhere; at = binary.find(hidden, at)) {
    binary.replace(at, hidden.size(), hidden.size(), ' ');
  }
  const size_t target_at = binary.find(target);
  const size_t resident_at = binary.find(resident);
  const size_t group_size_at = binary.find(".reqntid");
  if (target_at == nowhere || resident_at == nowhere || group_size_at == nowhere) {
    fail(ErrorKind::device, "the OpenCL driver's binary cannot be made to suit Hopper");
  }
  binary.insert(group_size_at,
                formatted(".minnctapersm {}\n", binary[resident_at + resident.size()]));
  return binary.insert(target_at + target.size(), "a");
}

}  // namespace tilewise::opencl
