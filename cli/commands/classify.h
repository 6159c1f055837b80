#pragma once

#include <tilewise/model.h>

#include <optional>
#include <string>
#include <vector>

#include "preprocess.h"

namespace tilewise::cli {

struct ClassifyRequest {
  std::string model;
  Options options;
  std::vector<std::string> images;
  std::optional<std::string> labels;
  int top = 5;
  Preprocessing preprocessing = imagenet_preprocessing;
};

struct Prediction {
  size_t index = 0;
  std::string label;
  double probability = 0;
};

struct Classification {
  std::string image;
  std::vector<Prediction> predictions;  ///< the likeliest first
  double seconds = 0;                   ///< of a warm run of the model alone
};

/// Runs a model with one input, whose first output has a score for each class, on each image.
std::vector<Classification> classify(const ClassifyRequest& request);

}  // namespace tilewise::cli
