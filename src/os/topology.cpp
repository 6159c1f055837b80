#include "os/topology.h"

#include <algorithm>
#include <charconv>
#include <filesystem>
#include <fstream>
#include <numeric>
#include <thread>

#include "core/arithmetic.h"
#include "core/fork.h"
#include "os/system.h"

namespace tilewise {
namespace {

constexpr int64_t full_capacity = 1024;

int64_t number_or(int64_t otherwise, const std::filesystem::path& file) {
  int64_t number = 0;
  return std::ifstream(file) >> number ? number : otherwise;
}

/// Whether a file that lists cores, as "0-3,8", has this one.
bool lists_core(const std::string& file, int core) {
  std::ifstream list(file);
  for (int first = 0; list >> first; list.ignore()) {
    int last = first;
    if (list.peek() == '-') list.ignore() >> last;
    if (core >= first && core <= last) return true;
  }
  return false;
}

std::vector<int> all_cores() {
  std::vector<int> cores(std::thread::hardware_concurrency());
  std::iota(cores.begin(), cores.end(), 0);
  return cores;
}

}  // namespace

Topology::Topology(Capacities capacities) : capacities_(std::move(capacities)) {
  for (const auto& [core, capacity] : capacities_) highest_ = std::max(highest_, capacity);
  for (const auto& [core, capacity] : capacities_) fast_cores_ += is_fast(capacity) ? 1 : 0;
}

Topology Topology::read(const std::string& sysfs) {
  Capacities capacities;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(sysfs, error), end; entry != end;
       entry.increment(error)) {
    const std::string name = entry->path().filename().string();
    int core = 0;
    const bool is_core =
        name.starts_with("cpu") &&
        std::from_chars(name.data() + 3, name.data() + name.size(), core).ec == std::errc{};
    if (!is_core || number_or(1, entry->path() / "online") == 0) continue;
    // Linux often gives all of Intel's cores one capacity, but lists the E cores for their
    // counters. Those have half the vector units.
    const bool is_e_core = lists_core(sysfs + "/../../cpu_atom/cpus", core);
    capacities[core] = std::clamp<int64_t>(number_or(full_capacity, entry->path() / "cpu_capacity"),
                                           1, is_e_core ? full_capacity / 2 : full_capacity);
  }
  return Topology(std::move(capacities));
}

Topology Topology::of_machine() {
  if (os::is_linux) return read(cpu_sysfs);
  Capacities capacities;
  for (const int core : os::efficiency_cores()) capacities[core] = full_capacity / 2;
  return Topology(std::move(capacities));
}

Topology Topology::of_caller() {
  const std::vector<int> allowed = os::cores_in_affinity();
  return made_once<of_machine>().among(allowed.empty() ? all_cores() : allowed);
}

Topology Topology::among(const std::vector<int>& cores) const {
  Capacities chosen;
  for (const int core : cores)
    chosen[core] = capacities_.contains(core) ? capacities_.at(core) : full_capacity;
  return Topology(std::move(chosen));
}

int Topology::fastest_core() const {
  const auto fastest = std::ranges::find(capacities_, highest_, &Capacities::value_type::second);
  return fastest == capacities_.end() ? 0 : fastest->first;
}

int64_t Topology::tasks_to_leave(int core, int threads) const {
  const auto found = capacities_.find(core);
  if (found == capacities_.end() || is_fast(found->second)) return 0;
  return ceil_div(std::min(fast_cores_, threads - 1) * highest_, found->second);
}

}  // namespace tilewise
