#include "shared_pipeline.h"

#include <filesystem>
#include <utility>

#include "treadle/format.h"

namespace treadle::gstreamer {
namespace {

// A value may name a file, which counts as another once it has been rewritten.
void add_to_key(std::vector<std::string>& key, const std::string& value) {
  std::error_code error;
  const auto written = std::filesystem::last_write_time(value, error);
  key.push_back(value);
  key.push_back(error ? "" : std::to_string(written.time_since_epoch().count()));
}

// All that Config::build reads.
std::vector<std::string> key_of(const Config& config) {
  std::vector<std::string> key{
      fmt::format("{} {} {}", static_cast<int>(config.options.device),
                  config.options.precision ? static_cast<int>(*config.options.precision) : -1, config.options.threads),
      config.parser_function};
  add_to_key(key, config.model);
  add_to_key(key, config.engine_file);
  if (config.int8_cache) add_to_key(key, *config.int8_cache);
  for (const auto* names : {&config.cut.inputs, &config.cut.outputs, &config.fp32_layers, &config.options.keep_fp32})
    key.push_back(utility::joined(*names, "\n"));
  for (const auto& [input, sizes] : config.cut.shapes) key.push_back(input + "=" + utility::joined(sizes));
  for (const Settings* settings : {&config.settings, &config.defaults}) {
    key.emplace_back();
    for (const auto& [name, value] : *settings) {
      key.push_back(name);
      add_to_key(key, value);
    }
  }
  return key;
}

}  // namespace

std::shared_ptr<SharedPipeline> SharedPipeline::open(Config& config) {
  static std::mutex mutex;
  static std::map<std::vector<std::string>, std::weak_ptr<SharedPipeline>> all;
  const std::lock_guard lock(mutex);
  std::erase_if(all, [](const auto& entry) { return entry.second.expired(); });
  std::weak_ptr<SharedPipeline>& known = all[key_of(config)];
  std::shared_ptr<SharedPipeline> shared = known.lock();
  if (!shared) known = shared = std::make_shared<SharedPipeline>(config.build());
  return shared;
}

std::vector<Findings> SharedPipeline::run(std::span<const Region> regions) {
  if (regions.empty()) return {};
  Request request{regions};
  std::unique_lock lock(mutex_);
  waiting_.push_back(&request);
  batch_done_.wait(lock, [&] { return request.is_done || !is_running_; });
  if (!request.is_done) {
    is_running_ = true;
    const std::vector<Request*> batch = std::exchange(waiting_, {});
    lock.unlock();
    run_together(batch);
    lock.lock();
    for (Request* member : batch) member->is_done = true;
    is_running_ = false;
    batch_done_.notify_all();
  }
  if (request.failure) std::rethrow_exception(request.failure);
  return std::move(request.found);
}

void SharedPipeline::run_together(std::span<Request* const> requests) {
  try {
    std::vector<Region> regions;
    for (const Request* request : requests)
      regions.insert(regions.end(), request->regions.begin(), request->regions.end());
    std::vector<Findings> found = pipeline_.run_many(regions);
    auto next = std::make_move_iterator(found.begin());
    for (Request* request : requests) {
      request->found.assign(next, next + std::ssize(request->regions));
      next += std::ssize(request->regions);
    }
  } catch (...) {
    // Only the source that is to blame may fail.
    if (requests.size() == 1) requests[0]->failure = std::current_exception();
    for (size_t i = 0; requests.size() > 1 && i < requests.size(); ++i) run_together(requests.subspan(i, 1));
  }
}

}  // namespace treadle::gstreamer
