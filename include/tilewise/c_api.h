// Loading and running ONNX models from C, and from any language that can call it.
//
// A function that can fail returns null on success. Otherwise it returns an error for the caller to
// free, and has set its result to null. Any number of threads may run one model at once.
#pragma once

#include <stddef.h>
#include <stdint.h>

#ifdef __GNUC__
#pragma GCC visibility push(default)
#endif
#ifdef __cplusplus
extern "C" {
#endif
// NOLINTBEGIN(modernize-use-using)

typedef struct TilewiseModel TilewiseModel;
typedef struct TilewiseDevice TilewiseDevice;

/// The kinds of error. Later releases may add more.
enum {
  TILEWISE_BAD_INPUT = 0,      ///< an argument, an option, or inputs that the model cannot take
  TILEWISE_BAD_MODEL = 1,      ///< the model cannot be read, or breaks the rules of its format
  TILEWISE_UNSUPPORTED = 2,    ///< the model needs something that the library lacks
  TILEWISE_OUT_OF_MEMORY = 3,  ///< of the host or the device, or past the memory limit
  TILEWISE_DEVICE = 4,         ///< the device is missing, or its driver has failed
  TILEWISE_CANCELLED = 5,
};

/// Only the library makes these, so a later release may add fields at the end.
typedef struct {
  const char* message;  ///< names the cause, and is fit to show to a user
  int32_t kind;
} TilewiseError;

/// The element types. They have the numbers that ONNX gives them.
enum {
  TILEWISE_UNDECLARED = 0,
  TILEWISE_F32 = 1,
  TILEWISE_U8 = 2,
  TILEWISE_I8 = 3,
  TILEWISE_U16 = 4,
  TILEWISE_I16 = 5,
  TILEWISE_I32 = 6,
  TILEWISE_I64 = 7,
  TILEWISE_BOOL = 9,
  TILEWISE_F16 = 10,
  TILEWISE_F64 = 11,
  TILEWISE_U32 = 12,
  TILEWISE_U64 = 13,
  TILEWISE_BF16 = 16,
};

typedef struct {
  const char* name;
  int32_t type;
  int32_t rank;
  const int64_t* shape;
  const void* data;  ///< dense, in row-major order, and at any alignment
} TilewiseTensor;

typedef struct {
  size_t count;
  const TilewiseTensor* items;
} TilewiseTensors;

/// An output that a run is to give. With no `data`, only the name counts, and the library
/// allocates. Otherwise the output must have that type and shape, and is written there in row-major
/// order.
typedef struct {
  const char* name;
  int32_t type;
  int32_t rank;
  const int64_t* shape;
  void* data;
} TilewiseOutput;

typedef struct {
  size_t count;
  const char* const* keys;
  const char* const* values;
} TilewiseMetadata;

/// As "major.minor.patch".
const char* tilewise_version(void);

/// Takes a private copy of an ONNX file and its external data, which may then change or go.
/// `options` is null, or a list that ends with null. These are the defaults:
/// "device=cpu", "threads=0", "precision=f32", "winograd=1", "memory_limit=0" and "map_files=0".
TilewiseError* tilewise_load(const char* path, const char* const* options, TilewiseModel** model);
/// The same for a model in memory, which it copies.
TilewiseError* tilewise_load_bytes(const void* bytes, size_t size, const char* const* options,
                                   TilewiseModel** model);

/// All the models that are loaded on a device share its threads and have its options, which are
/// those of tilewise_load(). It may be freed before them.
TilewiseError* tilewise_open_device(const char* const* options, TilewiseDevice** device);
TilewiseError* tilewise_load_on(const TilewiseDevice* device, const char* path,
                                TilewiseModel** model);
TilewiseError* tilewise_load_bytes_on(const TilewiseDevice* device, const void* bytes, size_t size,
                                      TilewiseModel** model);

/// What the model declares, valid while it lives. There is no data, and a size or a rank that is
/// dynamic or undeclared is -1.
const TilewiseTensors* tilewise_inputs(const TilewiseModel* model);
const TilewiseTensors* tilewise_outputs(const TilewiseModel* model);
/// The file's metadata_props, in the order of their keys, and valid while the model lives.
const TilewiseMetadata* tilewise_metadata(const TilewiseModel* model);

/// Takes the inputs by their names. The outputs are in the order of tilewise_outputs(), and are the
/// caller's to free. They may outlive the model.
TilewiseError* tilewise_run(const TilewiseModel* model, const TilewiseTensor* inputs, size_t count,
                            TilewiseTensors** outputs);
/// The same, but it computes only the `wanted` outputs, in their order, or all if there are none.
/// `is_cancelled` may be null. The calling thread asks it between steps, and once it gives anything
/// but 0, the run fails with TILEWISE_CANCELLED.
TilewiseError* tilewise_run_with(const TilewiseModel* model, const TilewiseTensor* inputs,
                                 size_t input_count, const TilewiseOutput* wanted,
                                 size_t wanted_count, int (*is_cancelled)(void* context),
                                 void* context, TilewiseTensors** outputs);

/// Another handle to the model, with a state of its own. Each of the `count` outputs is kept, and
/// is the next run's input of the name at the same index. A run may feed such an input, to start or
/// restart, and the first must. A run that fails leaves the state as it was. The new handle takes
/// one run at a time, and may outlive `model`.
TilewiseError* tilewise_with_state(const TilewiseModel* model, const char* const* outputs,
                                   const char* const* inputs, size_t count,
                                   TilewiseModel** stateful);

/// These accept null.
void tilewise_free_device(TilewiseDevice* device);
void tilewise_free_model(TilewiseModel* model);
void tilewise_free_outputs(TilewiseTensors* outputs);
void tilewise_free_error(TilewiseError* error);

// NOLINTEND(modernize-use-using)
#ifdef __cplusplus
}
#endif
#ifdef __GNUC__
#pragma GCC visibility pop
#endif
