#pragma once

#include <cuda.h>

namespace treadle::core::cuda {

#define TREADLE_DRIVER_FUNCTIONS(X)              \
  X(cuCtxPopCurrent)                             \
  X(cuCtxPushCurrent)                            \
  X(cuCtxSynchronize)                            \
  X(cuDeviceGet)                                 \
  X(cuDeviceGetAttribute)                        \
  X(cuDeviceGetName)                             \
  X(cuDevicePrimaryCtxRetain)                    \
  X(cuEventCreate)                               \
  X(cuEventDestroy)                              \
  X(cuEventElapsedTime)                          \
  X(cuEventRecord)                               \
  X(cuFuncGetAttribute)                          \
  X(cuFuncSetAttribute)                          \
  X(cuGetErrorString)                            \
  X(cuGraphAddDependencies_v2)                   \
  X(cuGraphAddKernelNode)                        \
  X(cuGraphAddMemcpyNode)                        \
  X(cuGraphAddMemsetNode)                        \
  X(cuGraphCreate)                               \
  X(cuGraphDestroy)                              \
  X(cuGraphExecDestroy)                          \
  X(cuGraphInstantiate)                          \
  X(cuGraphKernelNodeSetAttribute)               \
  X(cuGraphLaunch)                               \
  X(cuInit)                                      \
  X(cuLaunchKernelEx)                            \
  X(cuMemAlloc)                                  \
  X(cuMemAllocHost)                              \
  X(cuMemFree)                                   \
  X(cuMemFreeHost)                               \
  X(cuMemcpyAsync)                               \
  X(cuMemsetD8Async)                             \
  X(cuModuleGetFunction)                         \
  X(cuModuleLoadData)                            \
  X(cuModuleUnload)                              \
  X(cuOccupancyMaxActiveBlocksPerMultiprocessor) \
  X(cuOccupancyMaxActiveClusters)                \
  X(cuStreamCreate)                              \
  X(cuStreamDestroy)                             \
  X(cuStreamQuery)                               \
  X(cuStreamWaitEvent)                           \
  X(cuStreamSynchronize)                         \
  X(cuStreamWriteValue32)                        \
  X(cuTensorMapEncodeIm2col)                     \
  X(cuTensorMapEncodeTiled)

// The driver's functions, looked up on first use so that the module also loads where there is no driver.
struct Driver {
#define TREADLE_DECLARE(name) decltype(&::name) name;
  TREADLE_DRIVER_FUNCTIONS(TREADLE_DECLARE)
#undef TREADLE_DECLARE
  CUdevice device;    // the first visible one
  CUcontext context;  // its primary context, which other libraries in the process share
};

// Throws if there is no driver or no GPU.
const Driver& driver();

// Throws "CUDA could not <action>: <the driver's reason>".
void check(CUresult result, const char* action);

// Makes the GPU current on this thread while it lives. Code that a Stream or Target calls already has one.
class ContextScope {
 public:
  ContextScope() { driver().cuCtxPushCurrent(driver().context); }
  ContextScope(const ContextScope&) = delete;
  ContextScope& operator=(const ContextScope&) = delete;
  ~ContextScope() { driver().cuCtxPopCurrent(&popped_); }

 private:
  CUcontext popped_ = nullptr;
};

inline CUdeviceptr address(const void* data) { return reinterpret_cast<CUdeviceptr>(data); }

}  // namespace treadle::core::cuda
