#pragma once

#include "ops/control_flow.h"
#include "runtime/plan.h"

// The kernels that the runtime has of its own, for every back end.
namespace treadle::core {

std::unique_ptr<Kernel> make_reference_kernel();
std::unique_ptr<Kernel> make_copy_kernel(Stream::Copy direction);
std::unique_ptr<Kernel> make_if_kernel(Plan then_plan, Plan else_plan);
// `runs_to_the_end` if no condition can stop it early.
std::unique_ptr<Kernel> make_loop_kernel(const LoopPorts& ports, Plan body, bool runs_to_the_end);

// The element of a count, length or condition.
inline int64_t only_element(const View& view, std::string_view what) {
  require(view.count() == 1, "{} must be one value, but is {}", what, view);
  return view.get_int(0);
}

}  // namespace treadle::core
