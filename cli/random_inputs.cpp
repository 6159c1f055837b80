#include "random_inputs.h"

#include <fmt/format.h>

#include <map>
#include <random>

#include "cast.h"

namespace tilewise::cli {
namespace {

const Port& port_for_shape(const std::vector<Port>& ports, const std::string& name) {
  if (name.empty() && ports.size() == 1) return ports.front();
  std::string names;
  for (const Port& port : ports) {
    if (port.name == name) return port;
    names += fmt::format(" \"{}\"", port.name);
  }
  throw Error(
      fmt::format("--shape names input \"{}\", but the model's inputs are:{}", name, names));
}

/// The sizes that the command line gives, by the name of the input and by the name of the axis.
struct GivenSizes {
  std::map<std::string, Dims> inputs;
  std::map<std::string, int64_t> axes;
};

GivenSizes given_sizes(const std::vector<Port>& ports, const std::vector<NamedShape>& shapes) {
  GivenSizes given;
  for (const NamedShape& each : shapes) {
    const Dims& shape = each.shape;
    const Port& port = port_for_shape(ports, each.name);
    given.inputs[port.name] = shape;
    if (!port.shape || std::ssize(*port.shape) != shape.size()) continue;
    for (int axis = 0; axis < shape.size(); ++axis) {
      const std::string& axis_name = (*port.shape)[axis].name;
      if (!axis_name.empty()) given.axes[axis_name] = shape[axis];
    }
  }
  return given;
}

[[noreturn]] void ask_for_shape(const Port& port) {
  throw MissingShape(fmt::format("input \"{0}\" is {1}: give its sizes with --shape {0}=AxBx...",
                                 port.name, to_string(port)));
}

Dims resolve_shape(const Port& port, const GivenSizes& given) {
  if (given.inputs.contains(port.name)) return given.inputs.at(port.name);
  if (!port.shape) ask_for_shape(port);
  Dims shape;
  for (const Extent& extent : *port.shape) {
    if (extent.size) {
      shape.push_back(*extent.size);
    } else if (given.axes.contains(extent.name)) {
      shape.push_back(given.axes.at(extent.name));
    } else if (shape.empty()) {
      shape.push_back(1);
    } else {
      ask_for_shape(port);
    }
  }
  return shape;
}

Tensor random_tensor(DType type, const Dims& shape, std::mt19937& generator) {
  const Tensor tensor({.type = DType::f32, .shape = shape});
  std::normal_distribution<float> normal;
  for (float& element : std::span(tensor.data<float>(), tensor.info().elements())) {
    element = is_float(type) ? normal(generator) : static_cast<float>(generator() % 2);
  }
  return cast(tensor, type);
}

}  // namespace

Inputs random_inputs(const std::vector<Port>& ports, const std::vector<NamedShape>& shapes,
                     const Inputs& given) {
  std::vector<NamedShape> known;
  for (const Port& port : ports) {
    if (given.contains(port.name)) known.push_back({port.name, given.at(port.name).shape()});
  }
  for (const NamedShape& shape : shapes) {
    const std::string& name = port_for_shape(ports, shape.name).name;
    if (given.contains(name))
      throw Error(fmt::format("input \"{}\" has both a file and a --shape", name));
    known.push_back(shape);
  }
  const GivenSizes sizes = given_sizes(ports, known);
  std::mt19937 generator;
  Inputs inputs = given;
  for (const Port& port : ports) {
    if (given.contains(port.name)) continue;
    inputs[port.name] = random_tensor(*port.type, resolve_shape(port, sizes), generator);
  }
  return inputs;
}

}  // namespace tilewise::cli
