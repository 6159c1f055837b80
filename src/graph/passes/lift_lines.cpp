// A 1-D convolution is one of images of one row, and a Reshape then drops that axis. The
// elementwise steps after it move in front of the Reshape, where the other passes can fuse them.
#include "graph/passes/passes.h"
#include "graph/passes/rewriter.h"
#include "ops/infer.h"

namespace tilewise {
namespace {

/// Of an image, the line that it is reshaped to, and the output of the step that reads that.
bool keeps_the_line(Infos tensors) {
  const Dims& image = tensors[0].shape;
  return image.size() == 4 && image[2] == 1 &&
         tensors[1].shape == Dims{image[0], image[1], image[3]} &&
         tensors[2].shape == tensors[1].shape;
}

class LineLifter {
 public:
  LineLifter(Program& program, const Backend& backend)
      : program_(&program), steps_(program, backend) {}

  void run() {
    steps_.rebuild([&](const Step& step) {
      const size_t operands = is_any<Binary>(step.op)             ? 2
                              : is_any<Unary, BatchNorm>(step.op) ? 1
                                                                  : 0;
      for (size_t operand = 0; operand < operands; ++operand) {
        if (try_lifting(step, operand)) return;
      }
      steps_.append(step);
    });
  }

 private:
  bool try_lifting(Step step, size_t operand) {
    const TensorId line = step.inputs[operand];
    const Step* maker = steps_.producer<Reshape>(line);
    if (maker == nullptr || !steps_.has_one_reader(line)) return false;
    Step reshape = *maker;
    const TensorId image = reshape.inputs[0];
    const Step* source = steps_.producer(image);
    const bool is_fusable =
        source != nullptr && (is_any<Conv2d, Deconv2d>(source->op) || image >= first_lifted_);
    if (!is_fusable || !steps_.has_one_reader(image) ||
        steps_.info(step.output).type != steps_.info(line).type)
      return false;
    TensorId* other = is_any<Binary>(step.op) ? &step.inputs[1 - operand] : nullptr;
    if (other != nullptr && depends_on_length(*other)) return false;
    if (!steps_.rely_on(keeps_the_line, {image, line, step.output})) return false;

    if (other != nullptr) *other = as_image(step, *other);
    step.inputs[operand] = image;
    reshape.output = step.output;
    reshape.inputs[0] = step.output = steps_.add_like(image);
    steps_.append(step);
    steps_.append(reshape);
    return true;
  }

  /// A view of such a constant, as of a mask, would tie the program to one length.
  bool depends_on_length(TensorId id) const {
    const ProgramTensor& tensor = (*program_)[id];
    return tensor.constant && tensor.info.rank() > 1 && tensor.info.shape.back() > 1;
  }

  /// By views that name no size, and so hold for any.
  TensorId as_image(const Step& reader, TensorId id) {
    if (steps_.info(id).rank() <= 1) return id;
    const TensorId widened = steps_.try_emit(reader, Expand{{1, 1, 1, 1}}, {id});
    return steps_.try_emit(reader, Transpose{{1, 2, 0, 3}}, {widened});
  }

  Program* program_;
  Rewriter steps_;
  TensorId first_lifted_ = program_->tensor_count();
};

}  // namespace

void lift_lines(Program& program, const Backend& backend) {
  const auto convolves_lines = [&](const Step& step) {
    return is_any<Conv2d, Deconv2d>(step.op) && program[step.output].info.shape[2] == 1;
  };
  if (std::ranges::any_of(program.steps, convolves_lines)) LineLifter(program, backend).run();
}

}  // namespace tilewise
