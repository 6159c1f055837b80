// The command line: its options, and its exit statuses.
#include <fmt/format.h>
#include <tilewise/version.h>

#include <CLI/CLI.hpp>
#include <charconv>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <new>

#include "os/console.h"
#include "print.h"
#include "progress_bar.h"
#include "table.h"

namespace tilewise::cli {
namespace {

enum ExitStatus : uint8_t { done = 0, bad_input = 1, bad_command_line = 2 };

CLI::Validator at_least(int lowest) {
  return CLI::Range(lowest, std::numeric_limits<int>::max()).description("");
}

NamedShape parse_shape(const std::string& text, bool takes_ranges) {
  const size_t equals = text.rfind('=');
  const bool has_name = equals != std::string::npos;
  NamedShape result{has_name ? text.substr(0, equals) : "", {}};
  const char* next = text.c_str() + (has_name ? equals + 1 : 0);
  const auto read_size = [&]() -> std::optional<int64_t> {
    int64_t size = 0;
    const auto [end, error] = std::from_chars(next, text.c_str() + text.size(), size);
    next = end;
    return error == std::errc{} && size >= 0 ? std::optional(size) : std::nullopt;
  };
  while (result.shape.size() < max_rank) {
    const std::optional<int64_t> smallest = read_size();
    const bool is_range = std::string_view(next).starts_with("..");
    if (is_range && !takes_ranges)
      throw CLI::ValidationError("--shape", "only bench takes a range of sizes");
    next += is_range ? 2 : 0;
    const std::optional<int64_t> largest = is_range ? read_size() : smallest;
    if (!smallest || !largest || *largest < *smallest) break;
    result.smallest.push_back(*smallest);
    result.shape.push_back(*largest);
    if (*next == '\0') return result;
    if (*next++ != 'x') break;
  }
  throw CLI::ValidationError("--shape", text + " is not like input=1x3x224x224" +
                                            (takes_ranges ? " or input=1x100..400x80" : ""));
}

void add_shape_option(CLI::App& command, std::vector<NamedShape>& shapes,
                      bool takes_ranges = false) {
  const auto store = [&shapes, takes_ranges](const std::vector<std::string>& texts) {
    for (const std::string& text : texts) shapes.push_back(parse_shape(text, takes_ranges));
  };
  const std::string description =
      "The shape of an input that is dynamic; a batch axis defaults to 1";
  command
      .add_option_function<std::vector<std::string>>(
          "--shape", store, description + (takes_ranges ? ". A size may be a range: 100..400" : ""))
      ->type_name("[NAME=]1x3x224x224")
      ->allow_extra_args(false);
}

void add_input_option(CLI::App& command, std::vector<std::string>& inputs,
                      const std::string& description) {
  command.add_option("-i,--input", inputs, description)->type_name("[NAME=]FILE");
}

void add_runs_option(CLI::App& command, std::optional<int>& runs) {
  command.add_option("--runs", runs, "How many runs to time; by default, two seconds' worth")
      ->check(at_least(1));
}

void add_trace_option(CLI::App& command, std::optional<std::string>& file) {
  command.add_option("--trace", file, "Write a Chrome trace of one run")->type_name("FILE");
}

void add_model_options(CLI::App& command, std::string& model, Options& options) {
  const auto store_precision = [&options](const std::string& name) {
    options.precision = precision_named(name);
  };
  options.on_compile = show_compile;
  command.add_option("model", model, "An ONNX file")->required()->type_name("FILE");
  command.add_option("--device", options.device, "A name from `tilewise devices`")
      ->capture_default_str();
  command.add_option("--threads", options.threads, "0 is one for each usable fast core")
      ->check(at_least(0))
      ->capture_default_str();
  command
      .add_option_function<std::string>(
          "--precision", store_precision,
          "bf16 is for CPUs, f16 for GPUs; strict is plain multiply-adds alone")
      ->check(CLI::IsMember({"f32", "bf16", "f16", "strict"}))
      ->default_str("f32");
  command.add_flag_callback(
      "--no-winograd", [&options] { options.winograd = false; }, "Convolve directly throughout");
  command
      .add_option("--memory-limit", options.memory_limit,
                  "As 512M or 2G; 0 is the machine's memory")
      ->transform(CLI::AsSizeValue(/*kb_is_1000=*/false).description(""))
      ->check(CLI::Range(int64_t{0}, std::numeric_limits<int64_t>::max()).description(""))
      ->type_name("SIZE")
      ->capture_default_str();
  command.add_flag("--map-files", options.map_files,
                   "Do not copy the model's files, which must then not change");
}

/// An option with a number above `bound` for each of red, green and blue, or one for all three.
void add_channel_option(CLI::App& command, const std::string& name, std::array<float, 3>& channels,
                        float bound, const std::string& description) {
  const auto store = [&channels, name, bound](const std::vector<float>& values) {
    if (values.size() != 1 && values.size() != 3) {
      throw CLI::ValidationError(name, "give one number, or three with commas between");
    }
    for (size_t i = 0; i < channels.size(); ++i) {
      channels[i] = values[i % values.size()];
      if (!std::isfinite(channels[i]) || channels[i] <= bound) {
        throw CLI::ValidationError(name, fmt::format("{} is out of range", channels[i]));
      }
    }
  };
  command.add_option_function<std::vector<float>>(name, store, description)
      ->delimiter(',')
      ->allow_extra_args(false)
      ->type_name("R,G,B")
      ->default_str(fmt::format("{},{},{}", channels[0], channels[1], channels[2]));
}

void add_image_options(CLI::App& command, Preprocessing& options) {
  const auto store_crop = [&options](double fraction) {
    if (std::isnan(fraction) || fraction < 0.01 || fraction > 1) {
      throw CLI::ValidationError("--crop", "give a fraction from 0.01 to 1");
    }
    options.crop = fraction;
  };
  command.add_option("--size", options.size, "Image height and width, where the model has none")
      ->check(at_least(1))
      ->default_str(options.size ? std::to_string(*options.size) : "");
  command.add_option_function<double>("--crop", store_crop, "How much of the shorter side to keep")
      ->default_str(fmt::format("{}", options.crop));
  add_channel_option(command, "--mean", options.mean, -INFINITY, "Taken from pixels of 0 to 1");
  add_channel_option(command, "--std", options.deviation, 0, "What they are then divided by");
}

/// Adds a command that prints what `execute` returns.
template <typename Execute>
CLI::App& add_command(CLI::App& app, const std::string& name, const std::string& description,
                      Execute execute) {
  CLI::App* command = app.add_subcommand(name, description);
  const CLI::Option* json = command->add_flag("--json")->description("Print JSON in place of text");
  command->callback([json, execute] {
    const auto report = execute();
    if (json->count() > 0) {
      print_json(report);
    } else {
      print_text(report);
    }
    if constexpr (requires { report.expect_success(); }) report.expect_success();
  });
  return *command;
}

void add_run(CLI::App& app, RunRequest& request) {
  CLI::App& command = add_command(app, "run", "Run a model on files, and write its outputs",
                                  [&request] { return run(request); });
  add_input_option(command, request.inputs, "A .npy, JPEG or PNG file for each input");
  command.add_option("-o,--output", request.output_folder, "Where to write each output's NAME.npy")
      ->required()
      ->type_name("DIR");
  add_trace_option(command, request.trace);
  add_model_options(command, request.model, request.options);
  add_image_options(command, request.preprocessing);
}

void add_bench(CLI::App& app, BenchRequest& request) {
  CLI::App& command = add_command(app, "bench", "Time a model on files or on random inputs",
                                  [&request] { return bench(request); });
  command.add_flag("--profile", request.profile, "Give time, algorithm and GFLOP/s for each layer");
  add_trace_option(command, request.trace);
  add_runs_option(command, request.runs);
  add_input_option(command, request.inputs, "A .npy, JPEG or PNG file; other inputs are random");
  add_shape_option(command, request.shapes, /*takes_ranges=*/true);
  add_model_options(command, request.model, request.options);
  add_image_options(command, request.preprocessing);
}

void add_tune(CLI::App& app, TuneRequest& request) {
  CLI::App& command = add_command(app, "tune", "Find and keep a model's fastest OpenCL kernels",
                                  [&request] { return tune(request); });
  add_runs_option(command, request.runs);
  add_shape_option(command, request.shapes);
  add_model_options(command, request.model, request.options);
}

void add_inspect(CLI::App& app, InspectRequest& request) {
  CLI::App& command = add_command(app, "inspect", "Show a model's inputs, outputs, plan and memory",
                                  [&request] { return inspect(request); });
  add_shape_option(command, request.shapes);
  add_model_options(command, request.model, request.options);
}

void add_classify(CLI::App& app, ClassifyRequest& request) {
  CLI::App& command = add_command(app, "classify", "Name what is in photos",
                                  [&request] { return classify(request); });
  command.add_option("--labels", request.labels, "The name of each class, one a line")
      ->type_name("FILE");
  command.add_option("--top", request.top, "How many classes to show")
      ->check(at_least(1))
      ->capture_default_str();
  add_model_options(command, request.model, request.options);
  command.add_option("images", request.images, "JPEG or PNG files")->required()->type_name("FILE");
  add_image_options(command, request.preprocessing);
}

void add_devices(CLI::App& app, DevicesRequest& request) {
  CLI::App& command = add_command(app, "devices", "List the devices of this machine",
                                  [&request] { return list_devices(request); });
  command.add_flag("--check", request.check, "Test each OpenCL device against the reference");
}

ExitStatus parse_and_execute(const std::vector<std::string>& arguments) {
  RunRequest run_request;
  BenchRequest bench_request;
  TuneRequest tune_request;
  InspectRequest inspect_request;
  ClassifyRequest classify_request;
  DevicesRequest devices_request;

  CLI::App app("Runs neural networks from ONNX files.", "tilewise");
  app.set_version_flag("--version", fmt::format("tilewise {}", version()));
  app.require_subcommand(0, 1);
  add_run(app, run_request);
  add_bench(app, bench_request);
  add_tune(app, tune_request);
  add_inspect(app, inspect_request);
  add_classify(app, classify_request);
  add_devices(app, devices_request);
  try {
    // CLI11 takes them from the last to the first, without the name of the program.
    app.parse(std::vector(arguments.rbegin(), arguments.rend() - (arguments.empty() ? 0 : 1)));
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? done : bad_command_line;
  }
  // Were a command required of CLI11, it would report a misspelt one as missing, and not name it.
  if (app.get_subcommands().empty()) {
    fmt::print(stderr, "{}", app.help());
    return bad_command_line;
  }
  if (std::fflush(stdout) != 0) throw Error("cannot write to standard output");
  return done;
}

ExitStatus fail(const char* reason) {
  std::fprintf(stderr, "tilewise: %s\n", printable(reason).c_str());
  return bad_input;
}

/// CLI11 allocates before main() starts. With no room for any heap, that would abort.
[[gnu::constructor(101)]] void expect_heap() {
  void* volatile block = std::malloc(1);
  if (block == nullptr) std::_Exit(fail("out of memory"));
  std::free(block);
}

}  // namespace
}  // namespace tilewise::cli

int main(int argc, char** argv) {
  tilewise::os::prepare_console();
  try {
    return tilewise::cli::parse_and_execute(tilewise::os::utf8_arguments(argc, argv));
  } catch (const std::bad_alloc&) {
    return tilewise::cli::fail("out of memory");
  } catch (const std::exception& error) {
    return tilewise::cli::fail(error.what());
  }
}
