#pragma once

#include <tilewise/model.h>

#include "graph/network.h"

namespace tilewise {

/// Throws unless `inputs` are the network's inputs, with the types and shapes that it declares.
void check_inputs(const Network& network, const Inputs& inputs);

}  // namespace tilewise
