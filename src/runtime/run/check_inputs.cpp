#include "runtime/run/check_inputs.h"

#include <algorithm>

#include "core/fail.h"

namespace tilewise {
namespace {

std::string listed(const std::vector<Port>& ports) {
  std::vector<std::string> items;
  items.reserve(ports.size());
  for (const Port& port : ports)
    items.push_back(formatted("\"{}\" {}", port.name, to_string(port)));
  return ports.empty() ? "no inputs" : comma_separated(items);
}

bool fits(const Dims& shape, const std::vector<Extent>& declared) {
  const auto agree = [](int64_t size, const Extent& extent) {
    return extent.size.value_or(size) == size;
  };
  return std::equal(shape.begin(), shape.end(), declared.begin(), declared.end(), agree);
}

}  // namespace

void check_inputs(const Network& network, const Inputs& inputs) {
  const std::vector<Port>& ports = network.input_ports;
  const auto is_given = [&](const Port& port) { return inputs.contains(port.name); };
  if (std::count_if(ports.begin(), ports.end(), is_given) != std::ssize(inputs)) {
    Inputs unknown = inputs;
    for (const Port& port : ports) unknown.erase(port.name);
    if (!unknown.empty())
      fail("the model has no input \"{}\": it takes {}", unknown.begin()->first, listed(ports));
  }
  for (size_t i = 0; i < ports.size(); ++i) {
    const Port& port = ports[i];
    const auto found = inputs.find(port.name);
    if (found == inputs.end())
      fail("the input \"{}\" is missing: the model takes {}", port.name, listed(ports));
    const TensorInfo& info = found->second.info();
    if (info.type != port.type) {
      fail("the input \"{}\" has the type {}, but the model takes {}", port.name, info.type,
           to_string(port));
    }
    if (port.shape && !fits(info.shape, *port.shape)) {
      fail("the input \"{}\" has the shape {}, but the model takes {}", port.name, info.shape,
           to_string(port));
    }
    require(info.quantization == network.input_quantizations[i],
            "the input \"{}\" is not quantised as the model declares", port.name);
  }
}

}  // namespace tilewise
