// Letting go of the GIL, in a way that is safe when the interpreter exits under a daemon thread.
#pragma once

#include <nanobind/nanobind.h>

namespace tilewise::python {

/// Releases the GIL while it lives. It takes the place of nanobind's gil_scoped_release, which
/// aborts the process if Python has begun to exit when the call ends.
class WithoutGil {
 public:
  WithoutGil();
  WithoutGil(const WithoutGil&) = delete;
  WithoutGil& operator=(const WithoutGil&) = delete;
  ~WithoutGil();

  /// If `body` throws, the GIL stays held.
  template <typename Body>
  void with_gil(const Body& body) {
    acquire();
    body();
    release();
  }

 private:
  void release();
  void acquire();

  PyThreadState* state_ = nullptr;  // null while the GIL is held
};

/// Has the interpreter's exit wait for the calls that run without the GIL. Static destructors come
/// next, and an OpenCL driver's would free what those calls use.
void finish_calls_at_exit();

}  // namespace tilewise::python
