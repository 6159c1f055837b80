#include "opencl/backend.h"

#include <algorithm>

#include "core/fail.h"
#include "opencl/conv/convolution.h"
#include "opencl/conv/normalized_product.h"
#include "opencl/conv/pointwise_depthwise.h"
#include "opencl/conv/pooled_convolution.h"
#include "opencl/conv/squeeze_excite.h"
#include "opencl/conv/warpgroup_probe.h"
#include "opencl/mapping.h"
#include "opencl/narrow/narrow_products.h"
#include "opencl/offers.h"
#include "opencl/pieces.h"
#include "opencl/quantized/quantized.h"
#include "opencl/tuning.h"
#include "ops/movement.h"
#include "ops/quantized.h"

namespace tilewise::opencl {
namespace {

template <typename Predicate>
bool all_tensors(const Request& request, const Predicate& holds) {
  const auto of_operand = [&](const Operand& input) { return holds(input.info); };
  return holds(request.output()) &&
         std::all_of(request.inputs.begin(), request.inputs.end(), of_operand);
}

bool suits_float_kernels(const Request& request) {
  const auto suits = [](const Operand& input) {
    return is_kernel_float(input.info.type) && input.info.elements() > 0;
  };
  // Attention reads its mask and its key counts by their own types.
  const auto end =
      is_any<Attention>(request.op) ? request.inputs.begin() + 3 : request.inputs.end();
  return std::all_of(request.inputs.begin(), end, suits) && is_kernel_float(request.output().type);
}

/// Those that take any mixture of float16 and float32.
bool has_float_kernels(const Operator& op) {
  const auto has_offers = [](const auto& each) {
    return requires(const Gpu& gpu, const Request& request) { offers(gpu, each, request); };
  };
  return std::visit(has_offers, op);
}

bool suits_typed_kernels(const Request& request) {
  if (is_any<ScatterElements>(request.op)) return request.output().elements() > 0;
  return all_tensors(request, [](const TensorInfo& info) { return info.elements() > 0; });
}

/// add_copy() takes tensors of any size.
bool is_made_of_copies(const Operator& op) { return is_view(op) || is_any<Copy, Fill, Concat>(op); }

DeviceInfo describe(const Hardware& hardware, std::string name) {
  return {.name = std::move(name),
          .description = hardware.name,
          .variant = "opencl",
          .variants = {"opencl"},
          .has_own_memory = true,
          .is_gpu = hardware.is_gpu,
          .driver = hardware.identity};
}

struct ChargedBuffer {
  MemoryCharge charge;
  std::shared_ptr<const Buffer> buffer{};
};

class OpenclBackend final : public Backend, public Accelerator, public Mapping {
 public:
  OpenclBackend(const std::shared_ptr<Context>& context, std::string name, const Options& options)
      : Mapping(gpu_),
        info_(describe(context->hardware(), std::move(name))),
        precision_(options.precision),
        gpu_{context,
             context->hardware().limits.capped(),
             options.winograd && options.precision != Precision::strict,
             options.precision != Precision::strict,
             this,
             options.on_compile,
             context->hardware().compute_units,
             options.precision == Precision::f16},
        tuning_(context->hardware().identity) {
    const Hardware& hardware = context->hardware();
    if (!hardware.obstacle.empty())
      fail(ErrorKind::device, "{} cannot be used: {}", hardware.name, hardware.obstacle);
    if (gpu_.limits.warpgroups != 0 && !warpgroups_work(gpu_)) gpu_.limits.warpgroups = 0;
    if (gpu_.limits.command_buffers != 0) command_buffers_ = CommandBufferApi::of(hardware.device);
  }

  OpenclBackend(const OpenclBackend&) = delete;
  OpenclBackend& operator=(const OpenclBackend&) = delete;
  ~OpenclBackend() override { gpu_.context->release_spares(); }

  DeviceInfo info() const override { return info_; }

  Offers offers(const Request& request) const override {
    if (!has_room_for(request)) return {};
    const auto for_operator = [&](const auto& op) {
      if constexpr (requires { opencl::offers(gpu_, op, request); }) {
        if (suits_float_kernels(request)) return opencl::offers(gpu_, op, request);
      }
      if constexpr (requires { typed_offers(gpu_, op, request); }) {
        return suits_typed_kernels(request) ? typed_offers(gpu_, op, request) : Offers{};
      } else {
        return movement_offers(gpu_, request);
      }
    };
    const std::optional<NarrowWeights> weights = narrow_weights_for(gpu_, request);
    Offers offers =
        weights ? narrow_offers(gpu_, request, *weights) : std::visit(for_operator, request.op);
    if (!gpu_.can_index(request) && !is_made_of_copies(request.op)) {
      offers = in_pieces(gpu_, request, std::move(offers));
    }
    tuning_.mark_winner(request, offers);
    return offers;
  }

  bool fuses(const Request& request) const override {
    if (!has_room_for(request) || !gpu_.can_index(request)) return false;
    if (narrow_weights_for(gpu_, request)) return true;
    if (!has_float_kernels(request.op) || !suits_float_kernels(request)) return false;
    // A product has many offers, and this is asked often.
    return convolution_of(gpu_, request).has_value() || !offers(request).empty();
  }

  std::optional<Offer> joint_offer(std::span<const Request> requests) const override {
    // A stored winner takes effect, which it can do only for a step on its own.
    const auto is_tuned = [&](const Request& each) {
      return (is_kind_of<Conv2d>(each.op) || is_any<MatMul>(each.op)) && tuning_.has_winner(each);
    };
    if (std::ranges::any_of(requests, is_tuned)) return std::nullopt;
    if (is_any<LayerNorm>(requests[0].op)) return normalized_product_offer(gpu_, requests);
    if (is_any<Pool2d>(requests[1].op)) return pooled_convolution_offer(gpu_, requests);
    if (is_any<Conv2d>(requests[0].op)) return pointwise_depthwise_offer(gpu_, requests);
    if (!is_any<Quantized<Conv2d>>(requests[0].op)) return squeeze_excite_offer(gpu_, requests);
    const Offers offers = residual_product_offers(gpu_, requests);
    if (offers.empty()) return std::nullopt;
    Offer best = std::ranges::min(offers, {}, &Offer::cost);
    best.cost = -Gpu::launch_cycles;
    return best;
  }

  size_t longest_chain() const override { return most_links; }
  int64_t largest_ordinary_tensor() const override {
    return std::min(gpu_.limits.elements, gpu_.scratch_floats()) / 2;
  }
  const Accelerator* accelerator() const override { return this; }

  Precision precision() const override { return precision_; }
  bool shares_host_memory() const override { return gpu_.context->hardware().shares_host_memory; }
  int64_t largest_allocation() const override { return gpu_.limits.allocation; }

  std::shared_ptr<const Buffer> allocate(int64_t bytes) const override {
    if (bytes > largest_allocation())
      fail(ErrorKind::out_of_memory, "{} cannot hold {} bytes in one buffer, but only {}",
           info_.name, bytes, largest_allocation());
    if (!shares_host_memory()) return gpu_.context->allocate(bytes);
    const auto charged = std::make_shared<ChargedBuffer>(ChargedBuffer{MemoryLimit::charge(bytes)});
    charged->buffer = gpu_.context->allocate(bytes);
    return {charged, charged->buffer.get()};
  }

  bool can_use(const Buffer& buffer) const override { return gpu_.context->can_use(buffer); }

  std::shared_ptr<const Buffer> borrow(void* handle, int64_t begin, int64_t end) const override {
    return gpu_.context->borrow(static_cast<cl_mem>(handle), begin, end);
  }

  void* handle() const override { return gpu_.context->handle(); }
  std::shared_ptr<Stream> stream(bool timed) const override {
    const std::shared_ptr<Queue> queue = gpu_.context->queue(timed);
    if (command_buffers_) queue->use_command_buffers(*command_buffers_);
    return queue;
  }

  std::string tuning_key(const Request& request) const override { return Tuning::key(request); }
  void remember(const std::string& key, const std::string& offer) const override {
    tuning_.remember(key, offer);
  }

 private:
  bool has_room_for(const Request& request) const {
    return all_tensors(request, [&](const TensorInfo& info) {
      return reach_of(info) * size_of(info.type) <= largest_allocation();
    });
  }

  DeviceInfo info_;
  Precision precision_;
  Gpu gpu_;
  mutable Tuning tuning_;
  std::optional<CommandBufferApi> command_buffers_;
};

std::string name_at(size_t index) { return formatted("opencl:{}", index); }

size_t index_of(const std::string& name, const std::vector<Hardware>& all) {
  if (all.empty())
    fail(ErrorKind::device,
         "OpenCL has no device here: install your GPU's driver, or else pocl-opencl-icd to run it "
         "on the CPU");
  std::vector<std::string> known;
  for (size_t index = 0; index < all.size(); ++index) {
    if (name == name_at(index)) return index;
    known.push_back(formatted("\"{}\" ({})", name_at(index), all[index].name));
  }
  if (name != "opencl")
    fail(ErrorKind::device, "there is no device \"{}\": OpenCL has {}", name,
         comma_separated(known));
  return default_index(all);
}

}  // namespace

std::vector<DeviceInfo> devices() {
  std::vector<DeviceInfo> infos;
  try {
    for (const Hardware& each : all_hardware())
      infos.push_back(describe(each, name_at(infos.size())));
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): opening the device gives the reason
  }
  return infos;
}

std::shared_ptr<const Backend> open(const Options& options) {
  if (options.opencl_queue != nullptr) {
    const auto queue = static_cast<cl_command_queue>(options.opencl_queue);
    return std::make_shared<OpenclBackend>(Context::of_queue(queue), "opencl", options);
  }
  const std::vector<Hardware> all = all_hardware();
  const size_t index = index_of(options.device, all);
  return std::make_shared<OpenclBackend>(Context::of_device(all[index].device), name_at(index),
                                         options);
}

}  // namespace tilewise::opencl
