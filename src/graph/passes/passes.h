// The rewrites of a Program. None changes what it computes, beyond rounding, and those that move a
// rounding do so only where the sensitivities allow it.
#pragma once

#include "graph/passes/sensitivity.h"

namespace tilewise {

/// Whether an accelerator may keep computed tensors in float16.
enum class HalfStorage : uint8_t { narrow, wide };

/// Runs the passes below, in their order, as far as the back end takes their results.
void optimize(Program& program, const Backend& backend, WeightCache& cache,
              HalfStorage storage = HalfStorage::narrow);

/// Turns float operators between a Dequantize and a Quantize into quantised ones.
void fuse_quantization(Program& program, const Backend& backend);

/// Has a MatMul or a Gather read quantised or 16-bit weights as they are stored.
void keep_weights_narrow(Program& program, const Backend& backend);

/// Computes the float form of each narrow constant that is still needed, and the views of it.
void fold_widening(Program& program, WeightCache& cache);

/// Turns attention that is spelled out into one step.
void recognize_attention(Program& program, const Backend& backend);

/// Moves the elementwise steps after a 1-D convolution onto its 2-D output, so that it can fuse
/// them.
void lift_lines(Program& program, const Backend& backend);

/// Moves a Transpose of a MatMul's result to after the scale or the residual that follows it.
void sink_transposes(Program& program, const Backend& backend);

/// Moves arithmetic on 16-bit floats to float32, where the kernels are. What lies between two such
/// steps stays wide, unless a discontinuous step or a Cast observes it.
void widen_halves(Program& program, const Backend& backend, WeightCache& cache);

/// Turns a LayerNorm or an RMSNorm that is spelled out into one step.
void recognize_layer_norm(Program& program, const Backend& backend,
                          const Sensitivities& sensitivities);

/// Turns x * sigmoid(x), and Gelu spelled out with Erf, into one Unary each.
void recognize_activations(Program& program, const Backend& backend,
                           const Sensitivities& sensitivities);

/// Turns a rotary embedding that is spelled out into one step.
void recognize_rotary(Program& program, const Backend& backend, const Sensitivities& sensitivities);

/// Moves a Pad of zeros into the pads of the convolution that reads it.
void fold_pad(Program& program, const Backend& backend);

/// Moves a BatchNorm, or arithmetic with one constant for each channel, into the weights and bias
/// of the convolution or MatMul before it.
void fold_affine(Program& program, const Backend& backend, const Sensitivities& sensitivities);

/// Moves a residual Add, and then an activation, into the store of the operator before it.
void fuse_epilogue(Program& program, const Backend& backend, const Sensitivities& sensitivities);

/// Joins an activation that no product could take to the multiplication that it gates.
void fuse_gates(Program& program, const Backend& backend);

/// On an accelerator, stores float32 tensors as float16 wherever that is safe: those from
/// `first_widened` on, which the model has as float16, or all if that precision was asked for. On
/// a CPU, it stores them in the type of Backend::half_storage().
void store_halves(Program& program, const Backend& backend, WeightCache& cache,
                  TensorId first_widened);

/// Joins a Unary or a Binary to the one before it, so that the tensor between is never stored.
void fuse_chains(Program& program, const Backend& backend);

}  // namespace tilewise
