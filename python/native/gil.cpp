#include "gil.h"

#include <cxxabi.h>
#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <thread>

namespace treadle::python {
namespace {

using namespace std::chrono_literals;

// A call looks for signals ten times a second, and stops there. This bounds the wait for one that is stuck.
constexpr auto kLongestWaitAtExit = 10s;

// Those that are computing, and not waiting for the GIL or calling back.
std::atomic<int> calls_in_progress = 0;
std::atomic<std::thread::id> exiting_thread;
nanobind::handle partial_class;  // never released

[[noreturn]] void sleep_forever() {
  while (true) pause();
}

template <class Action>
auto sleeping_if_ended(const Action& action) {
  try {
    return action();
  } catch (const abi::__forced_unwind&) {
    sleep_forever();
  }
}

void sleep_if_exiting() {
  if (!Py_IsInitialized() && std::this_thread::get_id() != exiting_thread) sleep_forever();
}

// The library's statics are destroyed next, and daemon threads may still be using them.
void await_calls() {
  const auto deadline = std::chrono::steady_clock::now() + kLongestWaitAtExit;
  while (calls_in_progress > 0 && std::chrono::steady_clock::now() < deadline) std::this_thread::sleep_for(1ms);
}

}  // namespace

void watch_for_exit() {
  nanobind::module_::import_("atexit").attr("register")(
      nanobind::cpp_function([] { exiting_thread = std::this_thread::get_id(); }));
  partial_class = nanobind::object(nanobind::module_::import_("functools").attr("partial")).release();
  Py_AtExit(await_calls);
  pthread_atfork(nullptr, nullptr, [] { calls_in_progress = 0; });
}

nanobind::handle partial_type() { return partial_class; }

nanobind::object call_partial(nanobind::handle partial) {
  PyObject* result = sleeping_if_ended([&] { return PyObject_CallNoArgs(partial.ptr()); });
  if (!result) throw nanobind::python_error();
  return nanobind::steal(result);
}

GilRelease::GilRelease() {
  ++calls_in_progress;
  state_ = PyEval_SaveThread();
}

GilRelease::~GilRelease() {
  --calls_in_progress;
  sleep_if_exiting();
  sleeping_if_ended([this] { PyEval_RestoreThread(state_); });
}

GilAcquire::GilAcquire() {
  --calls_in_progress;
  sleep_if_exiting();
  state_ = sleeping_if_ended([] { return PyGILState_Ensure(); });
}

GilAcquire::~GilAcquire() {
  ++calls_in_progress;
  PyGILState_Release(state_);
}

}  // namespace treadle::python
