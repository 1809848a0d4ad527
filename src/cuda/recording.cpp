#include "cuda/recording.h"

#include <xxhash.h>

#include <algorithm>

#include "cuda/launch.h"

namespace treadle::core::cuda {
namespace {

constexpr const char* kAction = "record a graph";

}  // namespace

Recorder::Recorder() { check(driver().cuGraphCreate(&graph_, 0), kAction); }

Recorder::~Recorder() { driver().cuGraphDestroy(graph_); }

void Recorder::launch(const Function& function, const Launch& shape, const void* const* args, bool overlaps) {
  LaunchConfig launch(shape);
  const CUlaunchConfig& config = launch.get();
  const CUDA_KERNEL_NODE_PARAMS params{function.handle(), config.gridDimX,       config.gridDimY,
                                       config.gridDimZ,   config.blockDimX,      config.blockDimY,
                                       config.blockDimZ,  config.sharedMemBytes, const_cast<void**>(args)};
  CUgraphNode node = nullptr;
  check(driver().cuGraphAddKernelNode(&node, graph_, nullptr, 0, &params), kAction);
  for (const CUlaunchAttribute& attribute : std::span(config.attrs, config.numAttrs)) {
    check(driver().cuGraphKernelNodeSetAttribute(node, attribute.id, &attribute.value), kAction);
  }
  append({node, overlaps});
}

void Recorder::copy(void* to, const void* from, size_t bytes) {
  const CUDA_MEMCPY3D params{.srcMemoryType = CU_MEMORYTYPE_DEVICE,
                             .srcDevice = address(from),
                             .dstMemoryType = CU_MEMORYTYPE_DEVICE,
                             .dstDevice = address(to),
                             .WidthInBytes = bytes,
                             .Height = 1,
                             .Depth = 1};
  CUgraphNode node = nullptr;
  check(driver().cuGraphAddMemcpyNode(&node, graph_, nullptr, 0, &params, driver().context), kAction);
  append({node, false});
}

void Recorder::zero(void* to, size_t bytes) {
  const CUDA_MEMSET_NODE_PARAMS params{.dst = address(to), .elementSize = 1, .width = bytes, .height = 1};
  CUgraphNode node = nullptr;
  check(driver().cuGraphAddMemsetNode(&node, graph_, nullptr, 0, &params, driver().context), kAction);
  append({node, false});
}

void Recorder::append(const Step& step) {
  for (const Step& earlier : frontier) {
    CUgraphEdgeData edge{};
    if (frontier.size() == 1 && earlier.overlaps && step.overlaps) {
      edge.from_port = CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC;
      edge.type = CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC;
    }
    check(driver().cuGraphAddDependencies_v2(graph_, &earlier.node, &step.node, &edge, 1), kAction);
  }
  frontier = {step};
}

Recording Recorder::finish() const {
  CUgraphExec recording = nullptr;
  check(driver().cuGraphInstantiate(&recording, graph_, 0), kAction);
  return Recording(recording);
}

RecordingCache::Entry& RecordingCache::sight(const void* run, std::span<const int64_t> key) {
  const XXH128_hash_t halves = XXH3_128bits(key.data(), key.size_bytes());
  const std::array<uint64_t, 2> hash{halves.low64, halves.high64};
  auto& entries = runs_[run];
  auto entry = std::ranges::find(entries, hash, &Entry::hash);
  if (entry == entries.end()) {
    entry = std::ranges::min_element(entries, {}, &Entry::last_seen);
    *entry = {.hash = hash};
  }
  entry->last_seen = ++clock_;
  ++entry->sightings;
  return *entry;
}

}  // namespace treadle::core::cuda
