#pragma once

#include <tilewise/error.h>

#include <map>
#include <set>
#include <string>

#include "onnx/format/proto.h"

namespace tilewise::onnx {

/// All that stands in a model's way, so that one attempt tells its user everything.
class Obstacles {
 public:
  void add_operator(const NodeProto& node);
  void add_fault(std::string_view kind, std::string_view name, std::string_view fault,
                 ErrorKind cause);

  /// Runs `body`, and records its failure, if any, under that label.
  template <typename Body>
  void attempt(std::string_view kind, std::string_view name, const Body& body) {
    try {
      body();
    } catch (const Error& error) {
      add_fault(kind, name, error.what(), error.kind());
    }
  }

  /// The error is of the kind `unsupported` if any obstacle is.
  void throw_if_any() const;

 private:
  std::map<std::string, int> operators_;
  std::set<std::string> seen_;
  std::vector<std::string> faults_;
  bool has_machine_layout_ = false;
  ErrorKind kind_ = ErrorKind::bad_model;
};

}  // namespace tilewise::onnx
