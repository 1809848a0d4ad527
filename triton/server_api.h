#pragma once

#include <cstddef>
#include <cstdint>

// The part of Triton's C interface for back ends, version 1.19, that Treadle calls. The server ships no headers.
// Only the functions' names and the values' layouts are Triton's.
namespace treadle::triton::api {

inline constexpr uint32_t kMajorVersion = 1, kMinorVersion = 19;

struct Attributes;
struct Backend;
struct Error;
struct Input;
struct Instance;
struct Message;
struct Model;
struct Output;
struct Request;
struct Response;

// NOLINTBEGIN(performance-enum-size): C's enums
enum class DataType : int32_t { bytes = 13 };
enum class Memory : int32_t { cpu, pinned, gpu };
enum class Kind : int32_t { automatic, cpu, gpu, model };
enum class Level : int32_t { info, warning, error, verbose };
enum class Code : int32_t { internal = 1, invalid_argument = 3, cancelled = 7 };
// NOLINTEND(performance-enum-size)
inline constexpr uint32_t kSequenceStart = 1, kSequenceEnd = 2, kReleaseAll = 1, kFinalResponse = 1, kConfigVersion = 1;

extern "C" {

Error* TRITONSERVER_ErrorNew(Code, const char* message);
const char* TRITONSERVER_ErrorMessage(Error*);
void TRITONSERVER_ErrorDelete(Error*);
Error* TRITONSERVER_LogMessage(Level, const char* file, int line, const char* message);
Error* TRITONSERVER_MessageNewFromSerializedJson(Message**, const char* text, size_t size);
Error* TRITONSERVER_MessageSerializeToJson(Message*, const char** text, size_t* size);
Error* TRITONSERVER_MessageDelete(Message*);
const char* TRITONSERVER_DataTypeString(DataType);
DataType TRITONSERVER_StringToDataType(const char* name);

Error* TRITONBACKEND_ApiVersion(uint32_t* major, uint32_t* minor);
Error* TRITONBACKEND_BackendAttributeAddPreferredInstanceGroup(Attributes*, Kind, uint64_t count, const uint64_t* gpus,
                                                               uint64_t gpu_count);

Error* TRITONBACKEND_ModelVersion(Model*, uint64_t* version);
Error* TRITONBACKEND_ModelRepository(Model*, int32_t* artifact_type, const char** folder);
Error* TRITONBACKEND_ModelConfig(Model*, uint32_t config_version, Message** config);
Error* TRITONBACKEND_ModelAutoCompleteConfig(Model*, bool* completes);
Error* TRITONBACKEND_ModelSetConfig(Model*, uint32_t config_version, Message* config);
Error* TRITONBACKEND_ModelState(Model*, void** state);
Error* TRITONBACKEND_ModelSetState(Model*, void* state);

Error* TRITONBACKEND_ModelInstanceModel(Instance*, Model**);
Error* TRITONBACKEND_ModelInstanceKind(Instance*, Kind*);
Error* TRITONBACKEND_ModelInstanceDeviceId(Instance*, int32_t* id);
Error* TRITONBACKEND_ModelInstanceState(Instance*, void** state);
Error* TRITONBACKEND_ModelInstanceSetState(Instance*, void* state);
// The times are the steady clock's nanoseconds.
Error* TRITONBACKEND_ModelInstanceReportStatistics(Instance*, Request*, bool succeeded, uint64_t start,
                                                   uint64_t compute_start, uint64_t compute_end, uint64_t end);
Error* TRITONBACKEND_ModelInstanceReportBatchStatistics(Instance*, uint64_t size, uint64_t start,
                                                        uint64_t compute_start, uint64_t compute_end, uint64_t end);

Error* TRITONBACKEND_RequestIsCancelled(Request*, bool* is_cancelled);
Error* TRITONBACKEND_RequestFlags(Request*, uint32_t* flags);
// Each fails if the id is of the other type.
Error* TRITONBACKEND_RequestCorrelationId(Request*, uint64_t* id);
Error* TRITONBACKEND_RequestCorrelationIdString(Request*, const char** id);
Error* TRITONBACKEND_RequestInputCount(Request*, uint32_t* count);
Error* TRITONBACKEND_RequestInputByIndex(Request*, uint32_t index, Input**);
Error* TRITONBACKEND_RequestOutputCount(Request*, uint32_t* count);
Error* TRITONBACKEND_RequestOutputName(Request*, uint32_t index, const char** name);
Error* TRITONBACKEND_RequestRelease(Request*, uint32_t flags);
Error* TRITONBACKEND_InputProperties(Input*, const char** name, DataType*, const int64_t** shape, uint32_t* rank,
                                     uint64_t* bytes, uint32_t* buffer_count);
// In both, the memory and its device go in as a preference, and come out as they are.
Error* TRITONBACKEND_InputBuffer(Input*, uint32_t index, const void** data, uint64_t* bytes, Memory*, int64_t* device);
Error* TRITONBACKEND_OutputBuffer(Output*, void** data, uint64_t bytes, Memory*, int64_t* device);

Error* TRITONBACKEND_ResponseNew(Response**, Request*);
Error* TRITONBACKEND_ResponseOutput(Response*, Output**, const char* name, DataType, const int64_t* shape,
                                    uint32_t rank);
// It takes the response, and leaves the error to the caller.
Error* TRITONBACKEND_ResponseSend(Response*, uint32_t flags, Error*);
}

}  // namespace treadle::triton::api
