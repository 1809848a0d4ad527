#include "cuda/trial_call.h"

#include <algorithm>
#include <random>

namespace treadle::core::cuda {

bool TrialCall::suits(const Node& node) {
  const auto is_fixed = [](const Value* value) { return !value || value->type.fixed_shape(); };
  return std::ranges::all_of(node.inputs(), is_fixed) && std::ranges::all_of(node.outputs(), is_fixed);
}

TrialCall::TrialCall(const Node& node, const Kernel& kernel, CudaStream& stream, Memory& memory)
    : Call(&node, &stream) {
  for (const Value* input : node.inputs())
    inputs_.push_back(input ? add(*input, kernel.use(input_count()) == Kernel::Use::data, memory) : nullptr);
  for (const Value* output : node.outputs()) outputs_.push_back(add(*output, true, memory));
}

View* TrialCall::add(const Value& value, bool has_data, Memory& memory) {
  View& view = views_.emplace_back(View{value.dtype(), *value.type.fixed_shape()});
  if (!has_data || view.count() == 0) return &view;
  view.data = buffers_.emplace_back(&memory).reserve(view.bytes());

  // Zeros run faster than real data. Any of these bytes make small numbers in every float type.
  std::vector<uint8_t> pattern(std::min<size_t>(view.bytes(), 4096));
  std::minstd_rand random;
  for (uint8_t& byte : pattern) byte = 0x30 | (random() & 0x8f);
  stream_->copy(view.data, pattern.data(), pattern.size(), Stream::Copy::to_device);
  for (size_t filled = pattern.size(); filled < view.bytes(); filled *= 2)
    stream_->copy(view.as<char>() + filled, view.data, std::min(filled, view.bytes() - filled), Stream::Copy::within);
  return &view;
}

}  // namespace treadle::core::cuda
