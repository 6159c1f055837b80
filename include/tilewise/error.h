#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>

#pragma GCC visibility push(default)
namespace tilewise {

/// Later releases may add kinds at the end.
enum class ErrorKind : uint8_t {
  bad_input,      ///< an argument, an option, or inputs that the model cannot take
  bad_model,      ///< the model cannot be read, or breaks the rules of its format
  unsupported,    ///< the model needs something that the library lacks, or passes a stated limit
  out_of_memory,  ///< of the host or the device, or past Options::memory_limit
  device,         ///< the device is missing, or its driver has failed
  cancelled,      ///< by RunOptions::is_cancelled
};

/// Every failure of the library. The message names the cause, and is fit to show to a user.
class Error : public std::runtime_error {
 public:
  explicit Error(const std::string& message, ErrorKind kind = ErrorKind::bad_input)
      : std::runtime_error(message), kind_(kind) {}

  ErrorKind kind() const noexcept { return kind_; }

 private:
  ErrorKind kind_;
};

}  // namespace tilewise
#pragma GCC visibility pop
