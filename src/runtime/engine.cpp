#include "runtime/engine.h"

#include "ir/inference.h"
#include "runtime/plan.h"

namespace treadle::core {

Engine::Engine(Model model, std::unique_ptr<Backend> backend, int64_t max_loop_trips)
    : model_(std::move(model)), backend_(std::move(backend)), lowered_(model_.graph->clone()) {
  for (size_t i = 0; i < model_.output_names.size(); ++i)
    require(!lowered_->results()[i]->type.is_list, "the output '{}' is a list; outputs must be tensors",
            model_.output_names[i]);
  backend_->lower(*lowered_);
  lowered_->erase_dead();
  lowered_->sweep();
  infer(*lowered_);
  program_ = std::make_unique<Program>(*backend_, *lowered_, max_loop_trips);
  backend_->finish();
}

Engine::~Engine() = default;

const std::map<std::string, int>& Engine::host_ops() const { return program_->host_ops; }

}  // namespace treadle::core
