#pragma once

#include <cstdint>
#include <memory>

namespace treadle::core {
class Kernel;
class Node;
}  // namespace treadle::core

// On many processors a multiplication that meets a subnormal number takes a hundred times as long.
namespace treadle::core::cpu {

// The calling thread's floating-point control bits. A job's helpers take those of its caller.
uint32_t float_mode();
void set_float_mode(uint32_t mode);

// Makes the kernel of a GEMM, a convolution or a recurrence read and write subnormal numbers as zero, which their sums
// would all but absorb anyway. Other kernels, whose results may be nothing but that number, are returned as they are.
std::unique_ptr<Kernel> flush_subnormals(const Node& node, std::unique_ptr<Kernel> kernel);

}  // namespace treadle::core::cpu
