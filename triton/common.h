#pragma once

#include "server_api.h"
#include "treadle/format.h"

namespace treadle::triton {

using namespace utility;

// The ports of an engine that has settings for images, beside the model's own.
inline constexpr const char *kEncodedImages = "encoded_images", *kFindings = "findings";

// Throws Triton's error, if it is one.
void check(api::Error* error);
// Where nothing more can be done about it.
void log_if_failed(api::Error* error) noexcept;
void log(api::Level level, const std::string& message) noexcept;
// For the exception that is being handled.
api::Error* current_error() noexcept;

// As in a request: "FP32".
const char* type_name(DType dtype);

}  // namespace treadle::triton
