// What the runtime needs of a back end that has memory of its own.
#pragma once

#include <tilewise/device.h>

#include <chrono>
#include <memory>
#include <string>
#include <vector>

#include "core/buffer.h"
#include "core/strides.h"

namespace tilewise {

struct Request;

/// Kernels that run in the order of their launch. It is for one thread at a time.
class Stream {
 public:
  virtual ~Stream() = default;

  /// Waits for all that was launched. Throws if any of it failed.
  virtual void finish() = 0;
  /// Says that the launches to come are likely to come again, with the same arguments.
  virtual void expect_repeats() = 0;

  struct Interval {
    std::chrono::steady_clock::time_point start;
    double seconds = 0;
  };
  /// After finish() on a timed stream: one for each launch since it was lent out.
  virtual std::vector<Interval> intervals() const = 0;
};

class Accelerator {
 public:
  virtual ~Accelerator() = default;

  /// What it was opened with. Wherever it fuses, it takes any mixture of float16 and float32.
  virtual Precision precision() const = 0;

  /// If so, its buffers count towards the MemoryLimit.
  virtual bool shares_host_memory() const = 0;
  virtual int64_t largest_allocation() const = 0;
  /// Uninitialised. It must be kept until the kernels that use it have finished.
  virtual std::shared_ptr<const Buffer> allocate(int64_t bytes) const = 0;
  /// A new buffer with all the bytes that a tensor on the host spans.
  std::shared_ptr<const Buffer> upload(const Tensor& tensor) const {
    const Bytes bytes = bytes_spanned(tensor.info());
    std::shared_ptr<const Buffer> buffer = allocate(static_cast<int64_t>(bytes.size));
    buffer->write(0, {static_cast<const std::byte*>(tensor.raw_data()) + bytes.begin, bytes.size});
    return buffer;
  }
  virtual bool can_use(const Buffer& buffer) const = 0;
  /// A buffer of the caller's, which must hold the bytes [begin, end).
  virtual std::shared_ptr<const Buffer> borrow(void* handle, int64_t begin, int64_t end) const = 0;
  /// What the driver knows the buffers' context by.
  virtual void* handle() const = 0;

  /// On loan. When it is let go of, it waits for whatever has not finished.
  virtual std::shared_ptr<Stream> stream(bool timed = false) const = 0;

  /// The same for two requests if the same offer is likely to be the fastest for both.
  virtual std::string tuning_key(const Request& request) const = 0;
  /// From now on, in later processes too, the offer of that full name ranks first for that key.
  virtual void remember(const std::string& key, const std::string& offer) const = 0;
};

}  // namespace tilewise
