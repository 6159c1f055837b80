// The offers that were timed as the fastest on one device and driver. They are one file in the
// cache folder, with a line for each: the key, a tab, and the offer's full name.
#pragma once

#include <map>
#include <mutex>

#include "backend/backend.h"
#include "opencl/driver/cache_file.h"

namespace tilewise::opencl {

/// It is thread-safe.
class Tuning {
 public:
  explicit Tuning(const std::string& device_identity);

  /// It leaves out the strides, which are not yet final when an offer is taken.
  static std::string key(const Request& request);

  /// A winner that is not among the offers, as under other options or limits, counts for nothing.
  void mark_winner(const Request& request, Offers& offers) const;
  bool has_winner(const Request& request) const;
  /// Keeps what other processes have stored in the meantime. Throws if it cannot be written.
  void remember(const std::string& key, const std::string& offer);

 private:
  void read();

  CacheFile file_;
  mutable std::mutex mutex_;
  std::map<std::string, std::string> winners_;
};

}  // namespace tilewise::opencl
