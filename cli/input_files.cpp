#include "input_files.h"

#include <fmt/format.h>

#include <algorithm>

#include "formats/file.h"
#include "formats/image.h"
#include "formats/npy.h"

namespace tilewise::cli {
namespace {

namespace fs = std::filesystem;

const Port* find_port(const std::vector<Port>& ports, const std::string& name) {
  const auto found =
      std::find_if(ports.begin(), ports.end(), [&](const Port& port) { return port.name == name; });
  return found == ports.end() ? nullptr : &*found;
}

/// The file for each input's name.
std::map<std::string, std::string> assign_files(const std::vector<Port>& ports,
                                                const std::vector<std::string>& arguments) {
  std::map<std::string, std::string> files;
  std::vector<std::string> unnamed;
  for (const std::string& argument : arguments) {
    const size_t equals = argument.find('=');
    const std::string name = argument.substr(0, equals);
    // A path may have an equals sign of its own.
    if (equals == std::string::npos || (!find_port(ports, name) && fs::exists(path_of(argument)))) {
      unnamed.push_back(argument);
    } else if (!files.emplace(name, argument.substr(equals + 1)).second) {
      throw Error(fmt::format("input \"{}\" is given twice", name));
    }
  }
  auto port = ports.begin();
  for (const std::string& file : unnamed) {
    while (port != ports.end() && files.contains(port->name)) ++port;
    if (port == ports.end()) throw Error(fmt::format("the model has no input left for {}", file));
    files.emplace(port->name, file);
  }
  return files;
}

Tensor read_input(const fs::path& file, const Port* port, const Preprocessing& preprocessing) {
  return parse_file(file, [&](std::string_view contents) {
    if (is_npy(contents)) return decode_npy(contents);
    if (!is_image(contents)) throw Error("not a .npy, JPEG or PNG file");
    const Tensor image = decode_image(contents);
    return port ? preprocess(image, *port, preprocessing) : image;
  });
}

}  // namespace

Inputs read_inputs(const std::vector<Port>& ports, const std::vector<std::string>& arguments,
                   const Preprocessing& preprocessing) {
  Inputs inputs;
  for (const auto& [name, file] : assign_files(ports, arguments)) {
    inputs[name] = read_input(path_of(file), find_port(ports, name), preprocessing);
  }
  return inputs;
}

}  // namespace tilewise::cli
