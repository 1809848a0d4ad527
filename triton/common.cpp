#include "common.h"

namespace treadle::triton {

void check(api::Error* error) {
  if (!error) return;
  const std::unique_ptr<api::Error, void (*)(api::Error*)> owned(error, api::TRITONSERVER_ErrorDelete);
  throw Error(TRITONSERVER_ErrorMessage(error));
}

void log_if_failed(api::Error* error) noexcept {
  if (!error) return;
  log(api::Level::error, TRITONSERVER_ErrorMessage(error));
  TRITONSERVER_ErrorDelete(error);
}

void log(api::Level level, const std::string& message) noexcept {
  if (api::Error* error = TRITONSERVER_LogMessage(level, "treadle", 0, message.c_str()))
    TRITONSERVER_ErrorDelete(error);
}

api::Error* current_error() noexcept {
  try {
    throw;
  } catch (const Error& error) {
    return TRITONSERVER_ErrorNew(api::Code::invalid_argument, error.what());
  } catch (const Cancelled& error) {
    return TRITONSERVER_ErrorNew(api::Code::cancelled, error.what());
  } catch (const std::exception& error) {
    return TRITONSERVER_ErrorNew(api::Code::internal, error.what());
  } catch (...) {
    return TRITONSERVER_ErrorNew(api::Code::internal, "a plugin threw something that is no exception");
  }
}

const char* type_name(DType dtype) {
  constexpr const char* kNames[] = {"FP32",  "FP16",  "BF16",   "FP64",   "INT8",   "INT16", "INT32",
                                    "INT64", "UINT8", "UINT16", "UINT32", "UINT64", "BOOL"};
  return kNames[static_cast<int>(dtype)];
}

}  // namespace treadle::triton
