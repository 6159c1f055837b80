#include "opencl/tuning.h"

#include <cmath>
#include <sstream>

#include "core/fail.h"
#include "opencl/driver/api.h"
#include "ops/describe.h"

namespace tilewise::opencl {

Tuning::Tuning(const std::string& device_identity) : file_("tuning", device_identity) { read(); }

std::string Tuning::key(const Request& request) {
  std::string key(name_of(request.op));
  for (const Operand& input : request.inputs) {
    key += formatted(" {}{}", input.constant ? "=" : "", input.info);
  }
  key += formatted(" -> {}", request.output());
  const auto add_window = [&](const auto& op) {
    if constexpr (requires { op.stride; }) {
      key += formatted(" stride {}x{} dilation {}x{}", op.stride.height, op.stride.width,
                       op.dilation.height, op.dilation.width);
    }
  };
  const auto add_own_or_inner_window = [&](const auto& op) {
    if constexpr (requires { op.op; }) add_window(op.op);
    add_window(op);
  };
  std::visit(add_own_or_inner_window, request.op);
  return key;
}

void Tuning::mark_winner(const Request& request, Offers& offers) const {
  const auto lock = lock_unless_forked(mutex_);
  const auto found = winners_.empty() ? winners_.end() : winners_.find(key(request));
  if (found == winners_.end()) return;
  for (Offer& offer : offers) {
    offer.is_tuned = offer.full_name() == found->second && std::isfinite(offer.cost);
  }
}

bool Tuning::has_winner(const Request& request) const {
  const auto lock = lock_unless_forked(mutex_);
  return !winners_.empty() && winners_.contains(key(request));
}

void Tuning::remember(const std::string& key, const std::string& offer) {
  const auto lock = lock_unless_forked(mutex_);
  read();
  winners_[key] = offer;
  std::string lines;
  for (const auto& [each, winner] : winners_) lines += formatted("{}\t{}\n", each, winner);
  file_.write(lines);
}

void Tuning::read() {
  std::istringstream lines(file_.read().value_or(""));
  for (std::string key; std::getline(lines, key, '\t');) std::getline(lines, winners_[key]);
}

}  // namespace tilewise::opencl
