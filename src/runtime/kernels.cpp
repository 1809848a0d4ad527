#include "runtime/kernels.h"

#include <array>

#include "runtime/frame.h"

namespace treadle::core {
namespace {

class ReferenceKernel final : public Kernel {
 public:
  void run(Call& call) const override { call.node().op().reference(call); }
  std::string describe(Call& call) const override { return fmt::format("{} (reference)", call.node().op().name); }
};

class CopyKernel final : public Kernel {
 public:
  explicit CopyKernel(Stream::Copy direction) : direction_(direction) {}

  void run(Call& call) const override {
    const View& from = call.in(0);
    const View& to = call.allocate(0, from.shape);
    if (from.count() > 0) call.stream().copy(to.data, from.data, from.bytes(), direction_);
  }
  std::string describe(Call&) const override {
    return direction_ == Stream::Copy::to_host ? "Copy to the host" : "Copy to the device";
  }

 private:
  Stream::Copy direction_;
};

class IfKernel final : public Kernel {
 public:
  IfKernel(Plan then_plan, Plan else_plan) : plans_{std::move(then_plan), std::move(else_plan)} {}

  void run(Call& any) const override {
    auto& call = static_cast<StepCall&>(any);
    const int branch = only_element(call.in(0), "the condition") != 0 ? 0 : 1;
    if (plans_[branch].segments.empty()) throw Error(branch_error(call.node(), branch));
    std::optional<Frame>& frame = call.state<std::array<std::optional<Frame>, 2>>()[branch];
    if (!frame) frame.emplace(plans_[branch], call.session());

    const int first = 1 + (branch == 0 ? 0 : call.node().region(0).param_count());
    for (int i = 0; i < std::ssize(plans_[branch].params); ++i)
      if (call.has(first + i)) frame->param(i) = call.input_slot(first + i);
    call.release_lists();
    frame->run();
    // The results stay where the branch left them, until it next runs.
    for (int i = 0; i < call.output_count(); ++i) call.output_slot(i) = frame->result(i);
    frame->release_lists();
  }

 private:
  std::array<Plan, 2> plans_;
};

}  // namespace

std::unique_ptr<Kernel> make_reference_kernel() { return std::make_unique<ReferenceKernel>(); }

std::unique_ptr<Kernel> make_copy_kernel(Stream::Copy direction) { return std::make_unique<CopyKernel>(direction); }

std::unique_ptr<Kernel> make_if_kernel(Plan then_plan, Plan else_plan) {
  return std::make_unique<IfKernel>(std::move(then_plan), std::move(else_plan));
}

}  // namespace treadle::core
