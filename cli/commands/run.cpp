#include "commands/run.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <list>
#include <map>
#include <set>

#include "cast.h"
#include "formats/file.h"
#include "formats/npy.h"
#include "formats/trace.h"
#include "input_files.h"
#include "os/console.h"

namespace tilewise::cli {
namespace {

namespace fs = std::filesystem;

/// An output's name comes from the model, so it must not be able to name a path or a hidden file.
std::string safe_stem(const std::string& name) {
  constexpr size_t longest = 200;
  std::string stem = name.empty() ? "_" : name.substr(0, longest);
  for (char& c : stem) {
    if (std::isalnum(static_cast<unsigned char>(c)) == 0 && c != '.' && c != '-') c = '_';
  }
  if (stem.front() == '.' || stem.front() == '-') stem.front() = '_';
  return os::is_device_name(stem + ".npy") ? "_" + stem : stem;
}

/// It is the same for names that are one file.
std::string identity_of(std::string name) {
  if (!os::file_names_ignore_case()) return name;
  for (char& c : name) c = static_cast<char>(std::tolower(c));
  return name;
}

/// A different file name for each output. Names that are safe as they are have first choice.
std::vector<std::string> file_names(const std::vector<Port>& outputs) {
  std::set<std::string> taken;
  std::map<std::string, int> clashes;
  std::vector<std::string> names(outputs.size());
  for (const bool safe_already : {true, false}) {
    for (size_t i = 0; i < outputs.size(); ++i) {
      const std::string stem = safe_stem(outputs[i].name);
      if ((stem == outputs[i].name) != safe_already) continue;
      names[i] = stem + ".npy";
      while (!taken.insert(identity_of(names[i])).second) {
        names[i] = fmt::format("{}-{}.npy", stem, ++clashes[stem] + 1);
      }
    }
  }
  return names;
}

std::string_view bytes_of(const Tensor& dense) {
  const int64_t size = dense.info().elements() * size_of(dense.type());
  return {static_cast<const char*>(dense.raw_data()), static_cast<size_t>(size)};
}

std::vector<WrittenOutput> write_outputs(const std::vector<Port>& ports,
                                         const std::vector<Tensor>& outputs,
                                         const fs::path& folder) {
  std::error_code error;
  fs::create_directories(folder, error);
  if (error) {
    throw Error(fmt::format("cannot create the folder {}: {}", folder.string(), error.message()));
  }

  // All are staged before any is committed, so that a full disk does not leave the outputs of two
  // runs mixed.
  const std::vector<std::string> names = file_names(ports);
  std::list<StagedFile> staged;
  std::vector<WrittenOutput> written;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const fs::path file = folder / names[i];
    // The format has no bfloat16, and float32 holds those numbers exactly.
    const Tensor output =
        outputs[i].type() == DType::bf16 ? cast(outputs[i], DType::f32) : outputs[i];
    const std::string header = npy_header(output.info());
    staged.emplace_back(file, std::initializer_list<std::string_view>{header, bytes_of(output)});
    written.push_back({ports[i].name, output.info(), file.string()});
  }
  for (StagedFile& file : staged) file.commit();
  return written;
}

}  // namespace

std::vector<WrittenOutput> run(const RunRequest& request) {
  const Model model = Model::load(path_of(request.model), request.options);
  const Inputs inputs = read_inputs(model.inputs(), request.inputs, request.preprocessing);
  std::vector<WrittenOutput> written =
      write_outputs(model.outputs(), model.run(inputs), path_of(request.output_folder));
  if (request.trace) write_trace(path_of(*request.trace), model, inputs);
  return written;
}

}  // namespace tilewise::cli
