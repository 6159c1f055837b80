#include "opencl/conv/warpgroup_probe.h"

#include <array>

#include "opencl/launches.h"

namespace tilewise::opencl {

bool warpgroups_work(const Gpu& gpu) {
  std::array<uint8_t, 128> is_right{};
  try {
    const Slot verdicts = Slot::held(gpu.context->allocate(is_right.size()), DType::u8);
    verdicts.buffer->write(0, std::as_bytes(std::span(is_right)));
    Launches launches(gpu);
    constexpr int factor = 3;
    launches.add_groups({"warpgroup_probe"}, factor, {verdicts}, 1, is_right.size());
    std::move(launches).run_now();
    verdicts.buffer->read(0, std::as_writable_bytes(std::span(is_right)));
  } catch (const Error&) {
    return false;
  }
  return std::ranges::count(is_right, 1) == std::ssize(is_right);
}

}  // namespace tilewise::opencl
