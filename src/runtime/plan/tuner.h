// Finds the fastest of an accelerator's offers for each step, by timing them.
#pragma once

#include <map>

#include "runtime/run/observer.h"

namespace tilewise {

class Tuner final : public RunObserver {
 public:
  /// Throws if the back end has no accelerator.
  explicit Tuner(const Backend& backend);

  /// Adds the steps that have a choice, unless there is one like them already.
  void scheduled(const PlanRequest& request, const Schedule& schedule) override;

  /// Has the accelerator remember each winner as it is found.
  void run(const std::function<void(int64_t done, int64_t total)>& progress) const;

 private:
  Offers candidates(const Request& request) const;
  std::string fastest(const Request& request) const;

  const Backend* backend_;
  const Accelerator* accelerator_;
  std::map<std::string, Request> requests_;
};

}  // namespace tilewise
