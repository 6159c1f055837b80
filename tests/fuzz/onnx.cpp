// Any bytes may be loaded, planned and run. The only failure that is allowed is an Error.
#include <tilewise/model.h>

#include <cstring>
#include <string_view>

namespace tilewise::fuzz {
namespace {

constexpr int64_t most_elements = 1 << 16;
constexpr double most_flops = 1e7;
constexpr int most_looped_steps = 1000;

/// What the model leaves open.
struct Feed {
  int64_t dynamic_size;
  uint8_t lowest_byte;  ///< of each element. The others are 0
};

/// Nothing, if they would be large.
std::optional<Inputs> inputs_for(const Model& model, Feed feed) {
  Inputs inputs;
  for (const Port& port : model.inputs()) {
    TensorInfo info{.type = port.type.value()};
    for (const Extent& extent : port.shape.value_or(std::vector<Extent>(2)))
      info.shape.push_back(extent.size.value_or(feed.dynamic_size));
    if (info.elements() > most_elements) return std::nullopt;
    auto* bytes = static_cast<uint8_t*>((inputs[port.name] = Tensor(info)).raw_data());
    const int64_t size = size_of(info.type);
    std::memset(bytes, 0, info.elements() * size);
    for (int64_t i = 0; i < info.elements(); ++i) bytes[i * size] = feed.lowest_byte;
  }
  return inputs;
}

bool is_quick(const PlanReport& plan) {
  double elements = 0;
  double flops = 0;
  for (const StepReport& step : plan.steps) {
    for (const TensorInfo& input : step.inputs) elements += static_cast<double>(input.elements());
    elements += static_cast<double>(step.outputs[0].elements());
    flops += step.flops;
  }
  return elements <= most_elements && flops <= most_flops;
}

/// A loop may rightly go on for ever, and planning runs it too. So a model with one is only run,
/// and is cancelled after some steps.
void plan_and_run(const Model& model, bool may_loop, Feed feed) {
  try {
    const std::optional<Inputs> inputs = inputs_for(model, feed);
    if (!inputs || (!may_loop && !is_quick(model.plan(*inputs)))) return;
    int steps = 0;
    model.run(*inputs, {.is_cancelled = [&] { return may_loop && ++steps > most_looped_steps; }});
  } catch (const Error&) {
    return;
  }
}

void load(std::span<const std::byte> bytes) {
  try {
    const Model model = Model::from_bytes(bytes, {.threads = 1, .memory_limit = 8 << 20});
    const std::string_view text(reinterpret_cast<const char*>(bytes.data()), bytes.size());
    const bool may_loop =
        text.find("Loop") != std::string_view::npos || text.find("Scan") != std::string_view::npos;
    plan_and_run(model, may_loop, {.dynamic_size = 1, .lowest_byte = 0});
    plan_and_run(model, may_loop, {.dynamic_size = 4, .lowest_byte = 1});
  } catch (const Error&) {
    return;
  }
}

}  // namespace
}  // namespace tilewise::fuzz

extern "C" int LLVMFuzzerTestOneInput(const std::byte* data, size_t size) {
  tilewise::fuzz::load({data, size});
  return 0;
}
