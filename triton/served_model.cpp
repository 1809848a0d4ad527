#include "served_model.h"

#include "treadle/memory.h"

namespace treadle::triton {
namespace {

Engine build_file(const std::filesystem::path& path, const Options& options, const Cut& cut) {
  // The name that Triton's TensorFlow back end gives a frozen graph.
  if (path.extension() == ".graphdef") return build_from_memory(read_file(path).bytes, "pb", options, cut);
  return build(path, options, cut);
}

}  // namespace

ServedModel::ServedModel(api::Model* model) : config_(model) {
  config_.complete(model, engines(config_.prefers_gpu).first);
}

const ServedModel::Engines& ServedModel::engines(bool is_gpu_instance) {
  Options options = config_.parameters.options;
  if (options.device == Device::automatic) options.device = is_gpu_instance ? Device::cuda : Device::cpu;
  const std::lock_guard lock(mutex_);
  if (const auto found = engines_.find(options.device); found != engines_.end()) return found->second;
  Engines built{with_settings(build_file(config_.file, options, config_.parameters.cut), config_.parameters.settings)};
  options.keep_fp32.clear();
  if (!config_.second_file.empty()) built.second = build_file(config_.second_file, options, {});
  return engines_.emplace(options.device, std::move(built)).first->second;
}

}  // namespace treadle::triton
