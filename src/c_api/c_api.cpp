#include <tilewise/c_api.h>
#include <tilewise/version.h>

#include <cstdlib>
#include <cstring>
#include <exception>
#include <tuple>

#include "c_api/metadata_list.h"
#include "c_api/options.h"
#include "c_api/tensor_list.h"
#include "core/fail.h"
#include "os/system.h"

using tilewise::Device;
using tilewise::ErrorKind;
using tilewise::Model;
using tilewise::require;
using tilewise::c_api::MetadataList;
using tilewise::c_api::parse_options;
using tilewise::c_api::TensorList;

static_assert(TILEWISE_CANCELLED == static_cast<int>(ErrorKind::cancelled));

struct TilewiseDevice {
  Device device;
};

struct TilewiseModel {
  Model model;
  TensorList inputs{model.inputs()};
  TensorList outputs{model.outputs()};
  MetadataList metadata{model.metadata()};
};

namespace {

TilewiseError out_of_memory{"out of memory", TILEWISE_OUT_OF_MEMORY};

/// One block, in which the text follows the struct.
TilewiseError* new_error(const char* message, ErrorKind kind = ErrorKind::bad_input) noexcept {
  const size_t size = std::strlen(message) + 1;
  auto* error = static_cast<TilewiseError*>(std::malloc(sizeof(TilewiseError) + size));
  if (error == nullptr) return &out_of_memory;
  *error = {static_cast<const char*>(std::memcpy(error + 1, message, size)),
            static_cast<int32_t>(kind)};
  return error;
}

TilewiseModel* load_file(const char* path, const Device& device) {
  require(path != nullptr, "the path is null");
  const std::optional<std::filesystem::path> file = tilewise::os::path_from(path);
  require(file.has_value(), "the path is not UTF-8");
  return new TilewiseModel{Model::load(*file, device)};
}

TilewiseModel* load_bytes(const void* bytes, size_t size, const Device& device) {
  require(bytes != nullptr || size == 0, "the bytes are null");
  return new TilewiseModel{Model::from_bytes({static_cast<const std::byte*>(bytes), size}, device)};
}

const Device& device_of(const TilewiseDevice* handle) {
  require(handle != nullptr, "the device is null");
  return handle->device;
}

/// Stores what `make` returns, and lets no exception into the caller's language.
template <typename Result, typename Make>
TilewiseError* deliver(Result** result, const Make& make) noexcept {
  if (result == nullptr) return new_error("the pointer for the result is null");
  *result = nullptr;
  // In a library that was opened at run time, a thread's record of exceptions is allocated on first
  // use, and glibc aborts if that fails. So the first use must not be to throw bad_alloc.
  std::ignore = std::current_exception();
  try {
    *result = make();
    return nullptr;
  } catch (const std::bad_alloc&) {
    return &out_of_memory;
  } catch (const tilewise::Error& error) {
    return new_error(error.what(), error.kind());
  } catch (const std::exception& error) {
    return new_error(error.what());
  }
}

}  // namespace

const char* tilewise_version() { return tilewise::version(); }

TilewiseError* tilewise_load(const char* path, const char* const* options, TilewiseModel** model) {
  return deliver(model, [&] { return load_file(path, Device::open(parse_options(options))); });
}

TilewiseError* tilewise_load_bytes(const void* bytes, size_t size, const char* const* options,
                                   TilewiseModel** model) {
  return deliver(model,
                 [&] { return load_bytes(bytes, size, Device::open(parse_options(options))); });
}

TilewiseError* tilewise_open_device(const char* const* options, TilewiseDevice** device) {
  return deliver(device, [&] { return new TilewiseDevice{Device::open(parse_options(options))}; });
}

TilewiseError* tilewise_load_on(const TilewiseDevice* device, const char* path,
                                TilewiseModel** model) {
  return deliver(model, [&] { return load_file(path, device_of(device)); });
}

TilewiseError* tilewise_load_bytes_on(const TilewiseDevice* device, const void* bytes, size_t size,
                                      TilewiseModel** model) {
  return deliver(model, [&] { return load_bytes(bytes, size, device_of(device)); });
}

const TilewiseTensors* tilewise_inputs(const TilewiseModel* model) {
  return model != nullptr ? &model->inputs : nullptr;
}

const TilewiseTensors* tilewise_outputs(const TilewiseModel* model) {
  return model != nullptr ? &model->outputs : nullptr;
}

const TilewiseMetadata* tilewise_metadata(const TilewiseModel* model) {
  return model != nullptr ? &model->metadata : nullptr;
}

TilewiseError* tilewise_run(const TilewiseModel* model, const TilewiseTensor* inputs, size_t count,
                            TilewiseTensors** outputs) {
  return tilewise_run_with(model, inputs, count, nullptr, 0, nullptr, nullptr, outputs);
}

TilewiseError* tilewise_run_with(const TilewiseModel* model, const TilewiseTensor* inputs,
                                 size_t input_count, const TilewiseOutput* wanted,
                                 size_t wanted_count, int (*is_cancelled)(void* context),
                                 void* context, TilewiseTensors** outputs) {
  return deliver(outputs, [&] {
    require(model != nullptr, "the model is null");
    tilewise::RunOptions options = tilewise::c_api::options_for(wanted, wanted_count);
    if (is_cancelled != nullptr) options.is_cancelled = [=] { return is_cancelled(context) != 0; };
    std::vector<tilewise::Port> ports;
    for (const std::string& name : options.outputs) ports.push_back({name});
    return new TensorList(
        ports.empty() ? model->model.outputs() : ports,
        model->model.run(tilewise::c_api::borrow_inputs(inputs, input_count), options));
  });
}

TilewiseError* tilewise_with_state(const TilewiseModel* model, const char* const* outputs,
                                   const char* const* inputs, size_t count,
                                   TilewiseModel** stateful) {
  return deliver(stateful, [&] {
    require(model != nullptr, "the model is null");
    require(count == 0 || (outputs != nullptr && inputs != nullptr), "a list of names is null");
    std::map<std::string, std::string> carried;
    for (size_t i = 0; i < count; ++i) {
      require(outputs[i] != nullptr && inputs[i] != nullptr, "a name at index {} is null", i);
      require(carried.emplace(outputs[i], inputs[i]).second, "the output \"{}\" is listed twice",
              outputs[i]);
    }
    return new TilewiseModel{model->model.with_state(carried)};
  });
}

void tilewise_free_device(TilewiseDevice* device) { delete device; }

void tilewise_free_model(TilewiseModel* model) { delete model; }

void tilewise_free_outputs(TilewiseTensors* outputs) { delete static_cast<TensorList*>(outputs); }

void tilewise_free_error(TilewiseError* error) {
  if (error != &out_of_memory) std::free(error);
}
