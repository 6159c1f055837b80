#include "runtime/plan/tuner.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "core/fail.h"
#include "runtime/plan/choose.h"
#include "runtime/run/transfer.h"

namespace tilewise {
namespace {

/// An offer whose estimate is this many times the best one's has no chance.
constexpr double hopeless = 3;
/// A rival must be faster than this share of the favourite's time, or it may be noise.
constexpr double margin = 0.98;

bool accepts(const Offer& offer, const Request& request) {
  for (size_t i = 0; i < request.inputs.size(); ++i) {
    if (!offer.input(i).accepts(request.input(i))) return false;
  }
  return offer.output.accepts(request.output());
}

Tensor zeros_on(const TensorInfo& info, const Accelerator& accelerator) {
  const Tensor zeros(info);
  const Bytes bytes = bytes_spanned(zeros.info());
  std::memset(static_cast<std::byte*>(zeros.raw_data()) + bytes.begin, 0, bytes.size);
  return moved_to(zeros, &accelerator);
}

/// Tensors to time a request on. The inputs are zeros, since Winograd's algorithms would take
/// leftover bytes for outliers, and convolve directly.
class Stage {
 public:
  Stage(const Backend& backend, const Request& request) : accelerator_(backend.accelerator()) {
    for (const Operand& input : request.inputs) {
      tensors_.push_back(input.constant ? *input.constant : zeros_on(input.info, *accelerator_));
      places_.push_back(Buffer::place_of(tensors_.back()));
    }
    tensors_.push_back(allocate_on(request.output(), accelerator_));
  }

  /// The seconds of one run among others, so that the gaps between launches count.
  double time(const Routine& routine) const {
    const std::shared_ptr<const Buffer> scratch = accelerator_->allocate(routine.workspace_bytes);
    const std::shared_ptr<Stream> stream = accelerator_->stream();
    const DeviceCall call{
        stream.get(), places_, Buffer::place_of(tensors_.back()), {scratch.get()}};
    const auto time_burst = [&](int runs) {
      const auto start = std::chrono::steady_clock::now();
      for (int i = 0; i < runs; ++i) routine.enqueue(call);
      stream->finish();
      return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() / runs;
    };
    time_burst(1);  // a driver may allocate or compile on first use
    constexpr double burst_seconds = 1e-3;
    const int runs = static_cast<int>(std::clamp(burst_seconds / time_burst(1), 1.0, 32.0));
    return std::min(time_burst(runs), time_burst(runs));
  }

 private:
  const Accelerator* accelerator_;
  std::vector<Tensor> tensors_;  // the inputs, and then the output
  std::vector<Place> places_;
};

}  // namespace

Tuner::Tuner(const Backend& backend) : backend_(&backend), accelerator_(backend.accelerator()) {
  require(accelerator_ != nullptr, "only an OpenCL device can be tuned, not \"{}\"",
          backend.info().name);
}

Offers Tuner::candidates(const Request& request) const {
  Offers offers = ranked_offers(*backend_, request);
  std::erase_if(offers, [&](const Offer& o) { return !o.on_accelerator || !accepts(o, request); });
  double least = HUGE_VAL;
  for (const Offer& offer : offers) least = std::min(least, offer.cost);
  std::erase_if(offers, [&](const Offer& o) { return !o.is_tuned && o.cost > hopeless * least; });
  return offers;
}

void Tuner::scheduled(const PlanRequest& /*request*/, const Schedule& schedule) {
  for (const ScheduledStep& step : schedule.steps) {
    if (step.offer == nullptr || !step.offer->on_accelerator || !step.joined.empty()) continue;
    const Request& request = schedule.request_of(step);
    if (candidates(request).size() > 1)
      requests_.emplace(accelerator_->tuning_key(request), request);
  }
}

std::string Tuner::fastest(const Request& request) const {
  const Stage stage(*backend_, request);
  WeightCache cache;
  std::vector<Routine> routines;  // kept, so that offers share their packed weights
  std::string winner;
  double to_beat = HUGE_VAL;
  for (const Offer& offer : candidates(request)) {
    const double seconds = stage.time(routines.emplace_back(offer.configure(request, cache)));
    if (seconds >= to_beat) continue;
    to_beat = winner.empty() ? seconds * margin : seconds;
    winner = offer.full_name();
  }
  return winner;
}

void Tuner::run(const std::function<void(int64_t done, int64_t total)>& progress) const {
  int64_t done = 0;
  if (progress) progress(done, std::ssize(requests_));
  for (const auto& [key, request] : requests_) {
    accelerator_->remember(key, fastest(request));
    if (progress) progress(++done, std::ssize(requests_));
  }
}

}  // namespace tilewise
