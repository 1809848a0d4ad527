#pragma once

#include <nanobind/nanobind.h>

#include "treadle/error.h"

// Releasing and taking the GIL, also while Python exits. It then ends a daemon thread that asks for the GIL with
// pthread_exit, and unwinding through C++ aborts the process. So such a thread sleeps until the process has ended.
namespace treadle::python {

// Called once, when the module loads.
void watch_for_exit();

nanobind::handle partial_type();
nanobind::object call_partial(nanobind::handle partial);

// For Python code, which may give up the GIL at any point. The arguments are bound first, so that no destructor lies
// between the interpreter and the place where the thread is stopped.
template <class... Args>
nanobind::object call(nanobind::handle function, Args&&... args) {
  return call_partial(partial_type()(function, std::forward<Args>(args)...));
}

class GilRelease {
 public:
  GilRelease();
  GilRelease(const GilRelease&) = delete;
  GilRelease& operator=(const GilRelease&) = delete;
  ~GilRelease();

 private:
  PyThreadState* state_;
};

// On any thread, whether or not it has the GIL.
class GilAcquire {
 public:
  GilAcquire();
  GilAcquire(const GilAcquire&) = delete;
  GilAcquire& operator=(const GilAcquire&) = delete;
  ~GilAcquire();

 private:
  PyGILState_STATE state_;
};

using WithoutGil = nanobind::call_guard<GilRelease>;

// Turns the Cancelled that a signal has caused back into the signal's exception.
template <class Action>
auto without_gil(const Action& action) {
  try {
    const GilRelease unlocked;
    return action();
  } catch (const Cancelled&) {
    if (PyErr_Occurred()) throw nanobind::python_error();
    throw;
  }
}

// Calls back into Python. Ctrl-C in there stops the whole call.
template <class Action>
auto with_gil(const Action& action) {
  const GilAcquire locked;
  try {
    return action();
  } catch (nanobind::python_error& error) {
    if (!error.matches(PyExc_KeyboardInterrupt)) throw;
    error.restore();
    throw Cancelled();
  }
}

}  // namespace treadle::python
