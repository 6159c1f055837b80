#include "runtime/open_backend.h"

#include "core/fail.h"
#include "cpu/backend.h"
#include "opencl/backend.h"
#include "os/host_limits.h"

namespace tilewise {
namespace {

/// An accelerator, with the CPU for whatever it makes no offer for.
class WithFallback final : public Backend {
 public:
  WithFallback(std::shared_ptr<const Backend> device, std::shared_ptr<const Backend> host)
      : device_(std::move(device)), host_(std::move(host)) {}

  DeviceInfo info() const override {
    DeviceInfo info = device_->info();
    info.threads = host_->info().threads;
    return info;
  }

  Offers offers(const Request& request) const override {
    Offers offers = device_->offers(request);
    // What was fused for the device, the host may not understand.
    return offers.empty() && request.fusion.empty() ? host_->offers(request) : offers;
  }

  bool fuses(const Request& request) const override { return device_->fuses(request); }
  std::optional<Offer> joint_offer(std::span<const Request> requests) const override {
    return device_->joint_offer(requests);
  }
  size_t longest_chain() const override { return device_->longest_chain(); }
  int64_t largest_ordinary_tensor() const override { return device_->largest_ordinary_tensor(); }
  const Accelerator* accelerator() const override { return device_->accelerator(); }
  const Backend& host() const override { return *host_; }

 private:
  std::shared_ptr<const Backend> device_;
  std::shared_ptr<const Backend> host_;
};

}  // namespace

std::shared_ptr<const Backend> open_backend(const Options& options) {
  constexpr int most_threads = 1024;
  require(options.threads >= 0 && options.threads <= most_threads,
          "threads must be from 1 to {}, or 0 for as many as the process may use, not {}",
          most_threads, options.threads);
  require(options.opencl_queue == nullptr || options.device == "opencl",
          "an OpenCL queue needs the device \"opencl\", not \"{}\"", options.device);
  const std::string_view name = options.device;
  if (name == "cpu") return cpu::open("", options);
  if (name.starts_with("cpu:") && name.size() > 4) return cpu::open(name.substr(4), options);
  if (name == "opencl" || name.starts_with("opencl:")) {
    return std::make_shared<WithFallback>(opencl::open(options), cpu::open("", options));
  }
  std::vector<std::string> names;
  for (const DeviceInfo& device : devices()) names.push_back(formatted("\"{}\"", device.name));
  fail(ErrorKind::device, "there is no device \"{}\": this machine has {}", name,
       comma_separated(names));
}

Precision precision_named(std::string_view name) {
  if (name == "f32") return Precision::f32;
  if (name == "f16") return Precision::f16;
  if (name == "bf16") return Precision::bf16;
  require(name == "strict", R"(the precision must be "f32", "bf16", "f16" or "strict", not "{}")",
          name);
  return Precision::strict;
}

int64_t memory_limit_of(const Options& options) {
  require(options.memory_limit >= 0,
          "the memory limit must be a number of bytes, or 0 for the machine's memory, not {}",
          options.memory_limit);
  return options.memory_limit > 0 ? options.memory_limit : usable_memory(cgroup_limits());
}

std::vector<DeviceInfo> devices() {
  std::vector<DeviceInfo> all{open_backend({})->info()};
  for (DeviceInfo& device : opencl::devices()) {
    device.threads = all[0].threads;
    all.push_back(std::move(device));
  }
  return all;
}

}  // namespace tilewise
