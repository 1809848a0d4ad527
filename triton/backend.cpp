// The functions that Triton calls, and the thread of each instance.
#include <thread>

#include "handler.h"
#include "treadle/log.h"

namespace treadle::triton {
namespace {

// Triton's thread only queues requests, so those that arrive during a run are there to be gathered for the next.
class Instance {
 public:
  Instance(api::Instance* handle, ServedModel& model, bool is_on_gpu)
      : handle_(handle),
        config_(model.config()),
        handler_(config_.is_streamed ? make_sequence_handler(model.engines(is_on_gpu).first, config_)
                                     : make_call_handler(model.engines(is_on_gpu))),
        queue_(model.queue()),
        worker_([this](const std::stop_token& stop) { work(stop); }) {}

  void accept(api::Request* request) { queue_->push(std::make_unique<Request>(handle_, request)); }

 private:
  void work(const std::stop_token& stop) {
    constexpr std::chrono::seconds kTimeBetweenSweeps(1);
    while (!stop.stop_requested()) {
      try {
        serve(queue_->take(config_.max_requests, stop, kTimeBetweenSweeps));
      } catch (...) {
        log_if_failed(current_error());
      }
    }
  }

  void serve(const Requests& requests) {
    const uint64_t start = now();
    for (const auto& request : requests) request->attempt([&] { request->open(config_.max_request_bytes); });
    handler_->answer(requests);
    if (requests.empty()) return;
    const uint64_t end = now();
    check(TRITONBACKEND_ModelInstanceReportBatchStatistics(handle_, requests.size(), start, start, end, end));
  }

  api::Instance* handle_;
  const Config& config_;
  std::unique_ptr<Handler> handler_;
  std::shared_ptr<Queue> queue_;
  std::jthread worker_;
};

template <class Action>
api::Error* guarded(const Action& action) noexcept {
  try {
    action();
    return nullptr;
  } catch (...) {
    return current_error();
  }
}

ServedModel* state_of(api::Model* model) {
  void* state = nullptr;
  check(TRITONBACKEND_ModelState(model, &state));
  return static_cast<ServedModel*>(state);
}

Instance* state_of(api::Instance* instance) {
  void* state = nullptr;
  check(TRITONBACKEND_ModelInstanceState(instance, &state));
  return static_cast<Instance*>(state);
}

}  // namespace

extern "C" {

api::Error* TRITONBACKEND_Initialize(api::Backend* /*backend*/) {
  return guarded([] {
    uint32_t major = 0, minor = 0;
    check(api::TRITONBACKEND_ApiVersion(&major, &minor));
    require(major == api::kMajorVersion && minor >= api::kMinorVersion,
            "expected a Triton with version {}.{} or later of the back-end API, found {}.{}", api::kMajorVersion,
            api::kMinorVersion, major, minor);
    set_logger([](Severity severity, std::string_view message) {
      log(severity == Severity::notice ? api::Level::warning : api::Level::verbose, std::string(message));
    });
  });
}

// By default Triton would put an instance on every GPU.
api::Error* TRITONBACKEND_GetBackendAttribute(api::Backend* /*backend*/, api::Attributes* attributes) {
  const uint64_t first_gpu = 0;
  return TRITONBACKEND_BackendAttributeAddPreferredInstanceGroup(attributes, api::Kind::gpu, 1, &first_gpu, 1);
}

api::Error* TRITONBACKEND_ModelInitialize(api::Model* model) {
  return guarded([&] { check(TRITONBACKEND_ModelSetState(model, new ServedModel(model))); });
}

api::Error* TRITONBACKEND_ModelFinalize(api::Model* model) {
  return guarded([&] { delete state_of(model); });
}

api::Error* TRITONBACKEND_ModelInstanceInitialize(api::Instance* instance) {
  return guarded([&] {
    api::Model* model = nullptr;
    api::Kind kind = api::Kind::cpu;
    int32_t gpu = 0;
    check(TRITONBACKEND_ModelInstanceModel(instance, &model));
    check(TRITONBACKEND_ModelInstanceKind(instance, &kind));
    check(TRITONBACKEND_ModelInstanceDeviceId(instance, &gpu));
    require(kind != api::Kind::gpu || gpu == 0,
            "Treadle uses the first visible GPU, not GPU {}; write gpus: [0], and start a server for each GPU with "
            "CUDA_VISIBLE_DEVICES",
            gpu);
    check(TRITONBACKEND_ModelInstanceSetState(instance,
                                              new Instance(instance, *state_of(model), kind == api::Kind::gpu)));
  });
}

api::Error* TRITONBACKEND_ModelInstanceFinalize(api::Instance* instance) {
  return guarded([&] { delete state_of(instance); });
}

// An error would hand all the requests back to Triton, so each fails on its own.
api::Error* TRITONBACKEND_ModelInstanceExecute(api::Instance* instance, api::Request** requests, uint32_t count) {
  for (api::Request* request : std::span(requests, count))
    log_if_failed(guarded([&] { state_of(instance)->accept(request); }));
  return nullptr;
}
}

}  // namespace treadle::triton
