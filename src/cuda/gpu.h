#pragma once

#include <cstdint>
#include <string>

namespace treadle::core::cuda {

// What kernels may count on.
struct Gpu {
  std::string name;
  int architecture = 0;  // 90 for sm_90
  int multiprocessors = 0;
  int shared_bytes_per_block = 0;  // the most that a block may ask for
  int shared_bytes_per_multiprocessor = 0;
  int64_t l2_bytes = 0;
  // Clusters, bulk tensor copies and dependent launch: sm_90 and up. HAS_CLUSTERS in device code.
  bool has_clusters = false;
  // wgmma: sm_90 alone. HAS_WGMMA in device code.
  bool has_wgmma = false;
  // False for a GPU that is only described: kernels compile for it, and nothing runs.
  bool is_present = false;

  // The first visible GPU; throws the reason if there is none. With TREADLE_CUDA_NO_CLUSTERS set, it is without
  // everything that came with sm_90.
  static Gpu present();
  // A typical GPU of this architecture.
  static Gpu described(int architecture);
};

}  // namespace treadle::core::cuda
