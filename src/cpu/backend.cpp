#include "cpu/backend.h"

#include "backend/narrow_weights.h"
#include "cpu/conv/prologue.h"
#include "cpu/conv/strips.h"
#include "cpu/elementwise/chain.h"
#include "cpu/half_storage.h"
#include "cpu/offers.h"
#include "os/host_limits.h"

namespace tilewise::cpu {
namespace {

bool takes_activation(const Operator& op) {
  return std::visit(
      [](const auto& each) {
        return requires { each.activation; };
      },
      op);
}

class CpuBackend final : public Backend {
 public:
  CpuBackend(DeviceInfo info, const Kernels* kernels, const Options& options,
             const GemmKernel* stand_in)
      : info_(std::move(info)) {
    if (kernels == nullptr) return;
    machine_.emplace(*kernels, info_.threads, options, stand_in);
    if (info_.threads == 1) return;
    DeviceInfo alone = info_;
    alone.threads = 1;
    serial_ = std::make_unique<CpuBackend>(std::move(alone), kernels, options, stand_in);
  }

  DeviceInfo info() const override { return info_; }

  Offers offers(const Request& request) const override {
    if (!machine_) return {};
    if (Offers found = f16_map_offers(*machine_, request); !found.empty()) return found;
    if (Offers found = float_offers(request); !found.empty()) return found;
    if (Offers found = narrow_offers(*machine_, request); !found.empty()) return found;
    const auto for_operator = [&](const auto& op) {
      if constexpr (requires { typed_offers(*machine_, op, request); }) {
        return typed_offers(*machine_, op, request);
      } else {
        return movement_offers(*machine_, request);
      }
    };
    return std::visit(for_operator, request.op);
  }

  std::optional<Offer> joint_offer(std::span<const Request> requests) const override {
    if (!machine_) return std::nullopt;
    if (std::holds_alternative<Conv2d>(requests[0].op)) return strips_offer(*machine_, requests);
    if (std::holds_alternative<Conv2d>(requests[1].op)) return prologue_offer(*machine_, requests);
    return chain_offer(*machine_, serial_ ? *serial_ : *this, requests);
  }

  bool fuses(const Request& request) const override {
    if (!machine_) return false;
    if (needs_half_kernel(*machine_, request)) return !float_offers(request).empty();
    if (!request.has_inputs_of({DType::f32})) return NarrowWeights::of(request).has_value();
    // A convolution always has offers, and they are slow to make.
    if (std::holds_alternative<Conv2d>(request.op)) return true;
    return takes_activation(request.op) && !float_offers(request).empty();
  }

  std::optional<DType> half_storage() const override {
    return machine_ ? half_storage_of(*machine_) : std::nullopt;
  }

  bool takes_halves(const Request& request) const override {
    if (!half_storage()) return false;
    return has_f16_form(*machine_, request) ||
           (fuses(request) && gains_by_halves(*machine_, request));
  }

 private:
  Offers float_offers(const Request& request) const {
    const bool has_kernels = needs_half_kernel(*machine_, request)
                                 ? half_storage().has_value()
                                 : request.has_inputs_of({DType::f32});
    if (!has_kernels) return {};
    const auto for_operator = [&](const auto& op) {
      if constexpr (requires { cpu::offers(*machine_, op, request); }) {
        return cpu::offers(*machine_, op, request);
      } else {
        return Offers{};
      }
    };
    return std::visit(for_operator, request.op);
  }

  DeviceInfo info_;
  std::optional<Machine> machine_;  // nothing where everything is left to the reference
  /// For routines that run within a task. Null, if this back end has one thread itself.
  std::unique_ptr<const CpuBackend> serial_;
};

}  // namespace

std::shared_ptr<const Backend> open(std::string_view variant, const Options& options,
                                    const GemmKernel* stand_in) {
  DeviceInfo info;
  info.name = variant.empty() ? "cpu" : formatted("cpu:{}", variant);
  info.description = this_processor().name;
  info.threads = options.threads > 0 ? options.threads : usable_threads(cgroup_limits());
  const Kernels* kernels = nullptr;
  for (const InstructionSet& usable : usable_instruction_sets()) {
    info.variants.push_back(usable.name);
    if (info.variant.empty() && (variant.empty() || variant == usable.name)) {
      info.variant = usable.name;
      kernels = usable.kernels;
    }
  }
  if (info.variant.empty())
    fail(ErrorKind::device, "there is no device \"{}\": the variants of this CPU are {}", info.name,
         comma_separated(info.variants));
  return std::make_shared<CpuBackend>(std::move(info), kernels, options, stand_in);
}

}  // namespace tilewise::cpu
