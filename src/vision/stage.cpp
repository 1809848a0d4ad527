#include "vision/stage.h"

#include <algorithm>
#include <atomic>
#include <climits>
#include <cmath>
#include <future>

#include "api/batcher.h"
#include "base/log.h"
#include "cpu/thread_limit.h"
#include "ir/inference.h"
#include "vision/boxes.h"
#include "vision/image.h"
#include "vision/map_back.h"

namespace treadle::core::vision {
namespace {

// Enough for a batch to pay off, and little enough that the scores of an alphabet of thousands stay small.
constexpr int64_t kCpuBatchPixels = 1 << 17, kGpuBatchPixels = 1 << 21;
constexpr int kGpuWorkers = 4;

// The outputs of one call are valid until the runner's next.
std::vector<std::vector<treadle::Tensor>> run_calls(api::Runner& runner,
                                                    const std::vector<std::vector<treadle::Tensor>>& calls) {
  if (calls.size() > 1) return runner.batcher().run(calls, nullptr);
  runner.set_inputs(calls[0]);
  runner.context.enqueue();
  const std::span<const treadle::Tensor> outputs = runner.results(runner.compiled->outputs.size());
  return {{outputs.begin(), outputs.end()}};
}

treadle::Tensor as_matrix(const treadle::Tensor& tensor) {
  const int64_t columns = tensor.shape().back();
  return treadle::Tensor::borrow(tensor.dtype(), {tensor.count() / columns, columns}, tensor.data(), tensor.place());
}

}  // namespace

Stage::Stage(const treadle::Engine& engine, Cores& cores)
    : engine_(engine),
      cores_(cores),
      model_(api::Access::compiled(engine)->model()),
      inputs_(model_),
      choice_(choose_settings(model_, api::Access::settings(engine))),
      settings_(choice_.settings),
      input_(inputs_.image_type(), settings_) {
  if (!choice_.warning.empty()) notice(choice_.warning);
  Dims dims = inputs_.image_type().dims();
  const int64_t batch = input_.batch.value_or(1);
  if (input_.has_batch_axis()) dims[0] = batch;
  const ParserSetup setup{settings_, model_.output_names, outputs_for(dims), batch, choice_.class_names};
  parser_ = choice_.parser.make(setup);
  if (engine.device() == Device::cpu) return;
  const api::Compiled& compiled = *api::Access::compiled(engine);
  if (const std::optional<ImageSampling> how = input_.sampling())
    sampler_ = compiled.compile_part(sampling_model(*how));
  if (std::optional<SplitParser> split = choice_.parser.split ? choice_.parser.split(setup) : std::nullopt) {
    reduction_ = compiled.compile_part(std::move(split->reduction));
    parser_ = std::move(split->rest);
  }
}

Stage::Worker::Worker(const Stage& stage) : network(api::Access::compiled(stage.engine_)) {
  if (stage.sampler_) on_device.emplace(stage.input_, stage.sampler_);
  if (stage.reduction_) reduction.emplace(stage.reduction_).output_place = Place::host;
  network.output_place = reduction && network.compiled->is_on_gpu() ? Place::gpu : Place::host;
}

std::vector<Type> Stage::outputs_for(const Dims& input) const {
  const auto graph = model_.graph->clone();
  graph->param(inputs_.image_index())->type.shape = input;
  infer(*graph);
  std::vector<Type> types;
  for (const Value* output : graph->results()) types.push_back(output->type);
  return types;
}

int64_t Stage::narrowest_line() {
  constexpr int64_t kWidthsTried = 256;
  std::call_once(measured_, [this] {
    for (int64_t width = 1; width <= kWidthsTried; ++width) {
      try {
        outputs_for(input_.dims(input_.batch.value_or(1), input_.place(1, 1).height, width));
        narrowest_line_ = width;
        return;
      } catch (const Error&) {  // too narrow
      }
    }
  });
  return narrowest_line_;
}

bool Stage::finds_boxes() const {
  constexpr std::string_view kWithout[] = {"angle", "classes", "ctc", "indices", "slots"};
  return std::ranges::count(kWithout, choice_.parser.name) == 0;
}

int64_t Stage::batch_pixels() const { return engine_.device() == Device::cuda ? kGpuBatchPixels : kCpuBatchPixels; }

Stage::Item Stage::place(const Crop& crop, Findings& findings) {
  Item item{{&crop, crop.image.width(), crop.image.height()}, &findings};
  if (crop.region) {
    const float width = width_of(*crop.region), height = height_of(*crop.region);
    require(std::max(width, 1.F) * std::max(height, 1.F) <= kMaxImagePixels,
            "expected a region of at most {} pixels, found {} by {}", kMaxImagePixels, width, height);
    item.width = std::max(std::lround(width), 1L);
    item.height = std::max(std::lround(height), 1L);
  }
  Placement& at = item.placement = input_.place(item.width, item.height);
  if (!input_.keeps_aspect()) return item;
  // One odd region must not fail a whole page.
  if (crop.region) at.scaled_width = at.width = std::clamp(at.width, narrowest_line(), kMaxLineWidth);
  require(at.width <= kMaxLineWidth,
          "the image is too wide: expected at most {} pixels at the model's height of {}, found {}", kMaxLineWidth,
          at.height, at.width);
  return item;
}

std::vector<Findings> Stage::run(std::span<const Crop> crops) {
  std::vector<Findings> findings(crops.size());
  std::vector<Item> items;
  for (size_t i = 0; i < crops.size(); ++i) items.push_back(place(crops[i], findings[i]));
  // The largest first, so that the threads end together.
  std::ranges::stable_sort(items, std::greater<>(), &Item::pixels);
  try {
    if (!items.empty()) run_items(items);
  } catch (const Error&) {
    const Item& last = items.back();
    if (!input_.keeps_aspect() || last.placement.width >= narrowest_line()) throw;
    fail(
        "the image is too narrow for the network: expected a width of at least {} at the model's height of {}, found "
        "{} (from {} by {} pixels)",
        narrowest_line(), last.placement.height, last.placement.width, last.width, last.height);
  }
  return findings;
}

std::vector<treadle::Tensor> Stage::inputs_for(const View& image) {
  const Crop crop{{image, image.shape[2] == 1 ? PixelFormat::grey : PixelFormat::rgb}};
  Findings unused;
  Preprocessor preprocess;
  return make_inputs(preprocess, place(crop, unused));
}

void Stage::run_items(std::span<const Item> items) {
  // A large image keeps the engine's own threads busy, and a second context for another would double the memory.
  const bool is_large = !input_.keeps_aspect() && items[0].pixels() > kCpuBatchPixels;
  const int most = is_large ? 1 : engine_.device() == Device::cuda ? kGpuWorkers : INT_MAX;
  const int64_t threads = std::clamp(cores_.idle() + 1, 1, most);
  int64_t left = 0;
  for (const Item& item : items) left += item.pixels();
  std::vector<std::span<const Item>> shares;
  const int64_t limit = std::min(batch_pixels(), left / threads);
  // The CPU has no launches to save, and there a ragged batch of lines takes a quarter longer than the lines alone.
  const auto shares_with = [&](const Item& first, const Item& other) {
    return engine_.device() == Device::cuda || other.pixels() == first.pixels();
  };
  for (size_t begin = 0, end = 0; begin < items.size(); begin = end) {
    int64_t pixels = items[end++].pixels();
    while (end < items.size() && pixels + items[end].pixels() <= limit && shares_with(items[begin], items[end]))
      pixels += items[end++].pixels();
    shares.push_back(items.subspan(begin, end - begin));
  }

  std::atomic<size_t> next = 0;
  const auto work = [&] {
    std::unique_ptr<Worker> worker = take_worker();
    for (size_t share = next++; share < shares.size(); share = next++) run_share(*worker, shares[share]);
    const std::lock_guard lock(mutex_);
    idle_workers_.push_back(std::move(worker));
  };
  std::vector<std::future<void>> helpers;
  while (std::ssize(helpers) + 1 < std::min(threads, std::ssize(shares)) && cores_.try_take()) {
    helpers.push_back(std::async(std::launch::async, [&, lease = std::make_unique<CoreLease>(cores_)]() mutable {
      const auto held = std::move(lease);
      work();
    }));
  }
  work();
  for (std::future<void>& helper : helpers) helper.get();
}

std::unique_ptr<Stage::Worker> Stage::take_worker() {
  std::unique_lock lock(mutex_);
  if (idle_workers_.empty()) {
    lock.unlock();
    return std::make_unique<Worker>(*this);
  }
  std::unique_ptr<Worker> worker = std::move(idle_workers_.back());
  idle_workers_.pop_back();
  return worker;
}

void Stage::run_share(Worker& worker, std::span<const Item> items) const {
  // The engine cannot tell that threads which are decoding or parsing have the other cores.
  const cpu::ThreadLimit limit(cores_.idle() + 1);
  Calls results = run_calls(worker.network, make_calls(worker, items));
  if (worker.reduction) {
    Calls matrices;
    for (const std::vector<treadle::Tensor>& outputs : results) matrices.push_back({as_matrix(outputs[0])});
    results = run_calls(*worker.reduction, matrices);
  }
  for (size_t i = 0; i < items.size(); ++i) parse(results[i], items[i]);
}

Stage::Calls Stage::make_calls(Worker& worker, std::span<const Item> items) const {
  Calls calls;
  if (!worker.on_device) {
    for (const Item& item : items) calls.push_back(make_inputs(worker.on_host, item));
    return calls;
  }
  for (const treadle::Tensor& images : (*worker.on_device)(std::vector<PlacedCrop>(items.begin(), items.end()))) {
    const Placement& at = items[calls.size()].placement;
    calls.push_back(inputs_.around(images, input_.batch.value_or(1), at.height, at.width));
  }
  return calls;
}

std::vector<treadle::Tensor> Stage::make_inputs(Preprocessor& preprocess, const Item& item) const {
  const View& image = item.crop->image.pixels;
  const std::optional<Corners>& region = item.crop->region;
  const Placement& at = item.placement;
  const Tensor crop =
      region ? geometry().crop(image, *region, static_cast<int>(item.width), static_cast<int>(item.height)) : Tensor();
  // A model with a fixed batch gets the image in every row.
  const int64_t rows = input_.batch.value_or(1);
  const treadle::Tensor input(input_.dtype, *to_ints(input_.dims(rows, at.height, at.width)));
  for (int64_t row = 0; row < rows; ++row) preprocess(input_, crop ? crop : image, at, api::host_view(input), row);
  return inputs_.around(input, rows, at.height, at.width);
}

void Stage::parse(std::span<const treadle::Tensor> outputs, const Item& item) const {
  const Placement& at = item.placement;
  *item.findings = parser_({outputs, engine_.outputs(), at.width, at.height, settings_.all()});
  map_back(
      *item.findings, at,
      item.crop->region.value_or(corners_of(0, 0, static_cast<float>(item.width), static_cast<float>(item.height))));
}

}  // namespace treadle::core::vision
