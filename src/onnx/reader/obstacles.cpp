#include "onnx/reader/obstacles.h"

#include <algorithm>

#include "core/fail.h"
#include "ops/describe.h"

namespace tilewise::onnx {

void Obstacles::add_operator(const NodeProto& node) {
  const std::string_view domain = is_default_domain(node.domain) ? "" : node.domain;
  kind_ = ErrorKind::unsupported;
  has_machine_layout_ |= domain == "com.microsoft.nchwc";
  ++operators_[formatted("{}{}{}", domain, domain.empty() ? "" : ".", node.op_type)];
}

void Obstacles::add_fault(std::string_view kind, std::string_view name, std::string_view fault,
                          ErrorKind cause) {
  if (cause != ErrorKind::bad_input && kind_ != ErrorKind::unsupported) kind_ = cause;
  // Of the nodes of one kind that fail in one way, the first stands for all.
  if (!seen_.insert(formatted("{} {}", kind, fault)).second) return;
  faults_.push_back(formatted("{}: {}", label_of(kind, name), fault));
}

void Obstacles::throw_if_any() const {
  std::vector<std::string> names;
  for (const auto& [name, count] : operators_) {
    names.push_back(count == 1 ? name : formatted("{} ({} nodes)", name, count));
  }
  std::vector<std::string> lines = faults_;
  if (!names.empty())
    lines.insert(lines.begin(), "unsupported operators: " + comma_separated(names));
  if (has_machine_layout_) {
    lines.insert(lines.begin(),
                 "ONNX Runtime saved this file after optimising it for one machine, with its nchwc "
                 "operators: use the original file");
  }
  if (lines.empty()) return;
  constexpr size_t most_lines = 20;
  std::string text = lines[0];
  for (size_t i = 1; i < std::min(lines.size(), most_lines); ++i) text += "\n  " + lines[i];
  if (lines.size() > most_lines) text += formatted("\n  and {} more", lines.size() - most_lines);
  throw Error(text, kind_);
}

}  // namespace tilewise::onnx
