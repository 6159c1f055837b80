#include "commands/classify.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "cast.h"
#include "formats/file.h"
#include "formats/image.h"
#include "formats/labels.h"
#include "stopwatch.h"

namespace tilewise::cli {
namespace {

std::vector<double> class_scores(const Tensor& output) {
  const int64_t classes = output.info().elements();
  const Dims& shape = output.shape();
  if (classes < 2 || std::find(shape.begin(), shape.end(), classes) == shape.end()) {
    throw Error(fmt::format("the model gives {}, which is not one score for each class",
                            to_string(output.info())));
  }
  std::vector<double> scores = cast(output, DType::f64).to_vector<double>();
  const auto is_valid = [](double score) { return score < INFINITY; };
  if (!std::all_of(scores.begin(), scores.end(), is_valid)) {
    throw Error("the model gives scores that are NaN or infinite");
  }
  return scores;
}

/// The softmax of the scores, unless the model has ended with one of its own.
std::vector<double> to_probabilities(std::vector<double> scores) {
  const auto sum = [&] { return std::accumulate(scores.begin(), scores.end(), 0.0); };
  const double lowest = *std::min_element(scores.begin(), scores.end());
  const double highest = *std::max_element(scores.begin(), scores.end());
  if (lowest >= 0 && std::abs(sum() - 1) < 1e-3) return scores;

  for (double& score : scores) score = std::exp(score - highest);
  const double total = sum();
  for (double& score : scores) score /= total;
  return scores;
}

std::vector<Prediction> likeliest(const std::vector<double>& probabilities,
                                  const std::vector<std::string>& labels, size_t count) {
  std::vector<size_t> order(probabilities.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(),
                   [&](size_t a, size_t b) { return probabilities[a] > probabilities[b]; });
  order.resize(std::min(count, order.size()));

  std::vector<Prediction> predictions;
  predictions.reserve(order.size());
  for (const size_t index : order) {
    const std::string label = labels.empty() ? fmt::format("class {}", index) : labels[index];
    predictions.push_back({index, label, probabilities[index]});
  }
  return predictions;
}

}  // namespace

std::vector<Classification> classify(const ClassifyRequest& request) {
  std::vector<std::string> labels;
  if (request.labels) labels = parse_file(path_of(*request.labels), parse_labels);
  const Model model = Model::load(path_of(request.model), request.options);
  if (model.inputs().size() != 1 || model.outputs().empty()) {
    throw Error(fmt::format("classify needs one input and an output, but the model has {} and {}",
                            model.inputs().size(), model.outputs().size()));
  }
  const Port& port = model.inputs().front();

  std::vector<Classification> results;
  for (const std::string& file : request.images) {
    const Tensor image = parse_file(path_of(file), decode_image);
    const Inputs inputs{{port.name, preprocess(image, port, request.preprocessing)}};
    // The first run plans and touches fresh memory, which is no part of the latency.
    if (results.empty()) model.run(inputs);
    const Stopwatch stopwatch;
    const Tensor output = model.run(inputs).front();
    const double seconds = stopwatch.seconds();

    const std::vector<double> probabilities = to_probabilities(class_scores(output));
    if (request.labels && labels.size() != probabilities.size()) {
      throw Error(fmt::format("{} has {} labels, but the model has {} classes: give one a line",
                              *request.labels, labels.size(), probabilities.size()));
    }
    results.push_back({file, likeliest(probabilities, labels, request.top), seconds});
  }
  return results;
}

}  // namespace tilewise::cli
