// What a model with state holds from one call to the next.
#pragma once

#include <tilewise/model.h>

#include <atomic>

#include "backend/backend.h"
#include "core/memory.h"
#include "graph/network.h"
#include "runtime/plan/carry.h"

namespace tilewise {

using detail::KeptState;

/// One carried input in the course of a call.
struct KeptValue {
  std::string input;
  size_t output;  ///< among the model's
  /// The last call's output. Nothing before the first call, or if the caller feeds the input.
  std::optional<Tensor> tensor{};
  Room room{};
  // What the run finds.
  std::optional<Tensor> next{};
  Carried outcome{};
};

class detail::KeptState {
 public:
  /// Throws if a name is not the network's, or an input is named twice.
  KeptState(const Network& network, const std::map<std::string, std::string>& carried);

  /// One call, which changes nothing unless it is committed. Throws if another is under way.
  class Transaction {
   public:
    Transaction(KeptState& state, Inputs fed);
    ~Transaction() { state_->is_in_use_ = false; }
    Transaction(const Transaction&) = delete;
    Transaction& operator=(const Transaction&) = delete;

    /// Those that were fed, and those that are kept.
    const Inputs& inputs() const { return inputs_; }
    std::span<KeptValue> values() { return values_; }
    /// Keeps the next values. One that has been appended to is first given room to grow.
    void commit(const Backend& backend);

   private:
    KeptState* state_;
    Inputs inputs_;
    std::vector<KeptValue> values_;
  };

 private:
  std::vector<KeptValue> values_;
  ResidentPool pool_;
  std::atomic<bool> is_in_use_ = false;
};

}  // namespace tilewise
