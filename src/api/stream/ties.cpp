// Streams of a model that passes its state in and out.
#include <algorithm>

#include "api/stream/caches.h"

namespace treadle::api {

std::shared_ptr<StreamPlan> plan_tied_stream(Compiled& whole, const Ties& ties) {
  using core::streaming::StateInfo;
  const core::Model& model = whole.model();
  std::vector<StateInfo> states;
  for (const auto& [input_name, output_name] : ties) {
    const size_t input = port_index(model.input_names, input_name, "input");
    const size_t output = port_index(model.output_names, output_name, "output");
    const Type &from = whole.outputs[output].type, &to = whole.inputs[input].type;
    require(from.dtype == to.dtype && std::ranges::count(states, input, &StateInfo::input) == 0,
            "cannot tie the output '{}', {}, to the input '{}', {}", output_name, from, input_name, to);
    states.push_back({.name = model.input_names[input], .input = input, .output = output});
  }
  std::ranges::sort(states, {}, &StateInfo::input);
  std::vector<core::lower::Tie> ports;
  for (const StateInfo& state : states) ports.push_back({state.input, state.output});
  auto plan = std::make_shared<StreamPlan>(whole, core::streaming::split_at_ports(model, std::move(states)), &whole);
  if (whole.device != Device::reference) plan->cached = core::lower::cache_in_place(model, ports, cache_format(whole));
  return plan;
}

}  // namespace treadle::api
