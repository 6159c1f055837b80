// Which cores are fast, on a CPU that mixes several kinds: big.LITTLE, or Intel's P and E cores.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace tilewise {

inline constexpr const char* cpu_sysfs = "/sys/devices/system/cpu";

/// Some logical CPUs. One is *fast* if it has at least two thirds of the capacity of the fastest
/// among them, so that the middle cluster of three counts, and the in-order cores do not.
class Topology {
 public:
  /// The cores that are online. Without sysfs there are none.
  static Topology read(const std::string& sysfs);
  /// Those in the affinity of the calling thread.
  static Topology of_caller();

  /// Just these cores. One that is not known has the full capacity.
  Topology among(const std::vector<int>& cores) const;

  /// The first of the fastest, or 0 if there are none.
  int fastest_core() const;
  int fast_cores() const { return fast_cores_; }
  bool is_mixed() const { return fast_cores_ < std::ssize(capacities_); }

  /// How many tasks the others of `threads` finish on the fast cores while this core does one. If
  /// fewer are left, it would hold them up by taking one. It is 0 for a fast core.
  int64_t tasks_to_leave(int core, int threads) const;

 private:
  /// By the number of the core, on Linux's scale up to 1024.
  using Capacities = std::map<int, int64_t>;

  explicit Topology(Capacities capacities);
  /// At least the cores that have less than the full capacity.
  static Topology of_machine();
  bool is_fast(int64_t capacity) const { return 3 * capacity >= 2 * highest_; }

  Capacities capacities_;
  int64_t highest_ = 0;
  int fast_cores_ = 0;
};

}  // namespace tilewise
