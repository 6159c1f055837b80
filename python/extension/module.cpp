#include <tilewise/error.h>
#include <tilewise/version.h>

#include <array>
#include <new>

#include "bindings.h"
#include "gil.h"

namespace tilewise::python {
namespace {

/// In the order of ErrorKind.
constexpr std::array kind_names{"bad_input",     "bad_model", "unsupported",
                                "out_of_memory", "device",    "cancelled"};

void raise_error(nb::handle type, std::string_view message, ErrorKind kind) {
  const nb::object error = type(to_str(message));
  error.attr("kind") = kind_names.at(static_cast<size_t>(kind));
  PyErr_SetObject(type.ptr(), error.ptr());
}

void translate_error(const std::exception_ptr& thrown, void* type) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    raise_error(static_cast<PyObject*>(type), error.what(), error.kind());
  } catch (const std::bad_alloc&) {
    raise_error(static_cast<PyObject*>(type), "out of memory", ErrorKind::out_of_memory);
  }
}

void bind_error(nb::module_& module) {
  PyObject* type = PyErr_NewExceptionWithDoc(
      "tilewise.Error",
      "Every failure of Tilewise. The message names the cause, and `kind` is \"bad_input\", "
      "\"bad_model\", \"unsupported\", \"out_of_memory\", \"device\" or \"cancelled\".",
      PyExc_RuntimeError, nullptr);
  if (type == nullptr) throw nb::python_error();
  nb::handle(type).attr("kind") = kind_names[0];  // for those that the package raises itself
  module.attr("Error") = nb::handle(type);
  nb::register_exception_translator(translate_error, type);
}

}  // namespace
}  // namespace tilewise::python

NB_MODULE(_core, module) {
  using namespace tilewise::python;
  // A model that a daemon thread or a traceback still holds at exit is no leak to warn users of.
  nb::set_leak_warnings(false);
  finish_calls_at_exit();
  module.def("version", tilewise::version);
  bind_error(module);
  bind_tensor(module);
  bind_operators(module);
  bind_vision(module);
  bind_device(module);
  bind_model(module);
}
