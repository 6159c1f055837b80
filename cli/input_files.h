// The inputs that the command line gives as files.
#pragma once

#include <tilewise/model.h>

#include <string>
#include <vector>

#include "preprocess.h"

namespace tilewise::cli {

/// Each argument is NAME=FILE, or a FILE for the next input that has none. A file is a .npy, a JPEG
/// or a PNG. A name that the model lacks is left for it to refuse.
Inputs read_inputs(const std::vector<Port>& ports, const std::vector<std::string>& arguments,
                   const Preprocessing& preprocessing);

}  // namespace tilewise::cli
