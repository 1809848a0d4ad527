#include "vision/stage.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstring>
#include <future>

#include "base/log.h"
#include "cpu/machine.h"
#include "ir/inference.h"
#include "streaming/rows.h"
#include "vision/image.h"
#include "vision/map_back.h"

namespace treadle::core::vision {
namespace {

constexpr size_t kLargestBatch = 32, kGpuWorkers = 4;

float distance(const Point& a, const Point& b) { return std::hypot(a.x - b.x, a.y - b.y); }

// With every axis kept.
treadle::Tensor row_of(const treadle::Tensor& output, int axis, int64_t row) {
  const View all = api::host_view(output);
  Ints shape = output.shape();
  shape[axis] = 1;
  treadle::Tensor part(output.dtype(), shape);
  const size_t bytes = all.shape.count(axis + 1, all.rank()) * size_of(all.dtype);
  for (int64_t outer = 0; bytes > 0 && outer < all.shape.count(0, axis); ++outer)
    std::memcpy(static_cast<char*>(part.data()) + outer * bytes,
                all.as<char>() + (outer * all.shape[axis] + row) * bytes, bytes);
  return part;
}

}  // namespace

Stage::Stage(const treadle::Engine& engine)
    : engine_(engine),
      model_(api::Access::compiled(engine)->model()),
      inputs_(model_),
      choice_(choose_settings(model_, api::Access::settings(engine))),
      settings_(choice_.settings),
      input_(inputs_.image_type(), settings_) {
  if (!choice_.warning.empty()) notice(choice_.warning);
  Dims dims = inputs_.image_type().dims();
  const int64_t batch = input_.batch.value_or(1);
  if (input_.has_batch_axis()) dims[0] = batch;
  parser_ = choice_.parser.make({settings_, model_.output_names, outputs_for(dims), batch, choice_.class_names});
  if (const streaming::RowAxes rows = streaming::find_row_axes(*model_.graph);
      !input_.batch && rows.inputs == std::vector{0})
    batch_axes_ = rows.outputs;
  const int threads = api::Access::compiled(engine)->options.threads;
  most_workers_ = engine.device() == Device::cuda ? kGpuWorkers : threads > 0 ? threads : cpu::usable_cores();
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
  for (int64_t width = 1; !narrowest_line_ && width <= kWidthsTried; ++width) {
    try {
      outputs_for(input_.dims(input_.batch.value_or(1), input_.place(1, 1).height, width));
      narrowest_line_ = width;
    } catch (const Error&) {  // too narrow
    }
  }
  return narrowest_line_.emplace(narrowest_line_.value_or(1));
}

Findings Stage::run(const View& image) {
  Item item{{}, image.shape[1], image.shape[0], input_.place(image.shape[1], image.shape[0])};
  const Placement& at = item.placement;
  require(!input_.keeps_aspect() || at.width <= kMaxLineWidth,
          "the image is too wide: expected at most {} pixels at the model's height of {}, found {}", kMaxLineWidth,
          at.height, at.width);
  try {
    run_items(image, {&item, 1});
  } catch (const Error&) {
    if (!input_.keeps_aspect() || at.width >= narrowest_line()) throw;
    fail(
        "the image is too narrow for the network: expected a width of at least {} at the model's height of {}, found "
        "{} (from {} by {} pixels)",
        narrowest_line(), at.height, at.width, item.width, item.height);
  }
  return std::move(item.findings);
}

std::vector<Findings> Stage::run(const View& image, std::span<const Corners> regions) {
  std::vector<Item> items;
  for (const Corners& region : regions) {
    const float width = distance(region[0], region[1]), height = distance(region[0], region[3]);
    require(std::max(width, 1.F) * std::max(height, 1.F) <= kMaxImagePixels,
            "expected a region of at most {} pixels, found {} by {}", kMaxImagePixels, width, height);
    Item& item = items.emplace_back(region, std::max(std::lround(width), 1L), std::max(std::lround(height), 1L));
    Placement& at = item.placement = input_.place(item.width, item.height);
    // One odd region must not fail a whole page.
    if (input_.keeps_aspect()) at.scaled_width = at.width = std::clamp(at.width, narrowest_line(), kMaxLineWidth);
  }
  run_items(image, items);
  std::vector<Findings> findings;
  for (Item& item : items) findings.push_back(std::move(item.findings));
  return findings;
}

void Stage::run_items(const View& image, std::span<Item> items) {
  // The largest first, so that the workers end together.
  const auto size_of = [](const Item* item) {
    return std::pair(item->placement.width * item->placement.height, item->placement.width);
  };
  std::vector<Item*> order;
  for (Item& item : items) order.push_back(&item);
  std::ranges::stable_sort(order, std::greater<>(), size_of);
  std::vector<std::span<Item* const>> batches;
  for (size_t begin = 0, end = 0; begin < order.size(); begin = end) {
    const size_t limit = std::min(order.size(), begin + (batch_axes_.empty() ? 1 : kLargestBatch));
    while (end < limit && size_of(order[end]) == size_of(order[begin])) ++end;
    batches.push_back(std::span(order).subspan(begin, end - begin));
  }

  const size_t count = std::min(batches.size(), most_workers_);
  while (workers_.size() < count) workers_.push_back({engine_.context()});
  std::atomic<size_t> next = 0;
  const auto work = [&](size_t worker) {
    for (size_t batch = next++; batch < batches.size(); batch = next++)
      run_batch(workers_[worker], image, batches[batch]);
  };
  std::vector<std::future<void>> helpers;
  for (size_t worker = 1; worker < count; ++worker) helpers.push_back(std::async(std::launch::async, work, worker));
  work(0);
  for (std::future<void>& helper : helpers) helper.get();
}

std::vector<treadle::Tensor> Stage::make_inputs(Preprocessor& preprocess, const View& image,
                                                std::span<Item* const> batch) const {
  const Placement& first = batch[0]->placement;
  const int64_t rows = input_.batch.value_or(std::ssize(batch));
  const treadle::Tensor input(input_.dtype, *to_ints(input_.dims(rows, first.height, first.width)));
  // A model with a fixed batch gets the image in every row.
  for (int64_t row = 0; row < rows; ++row) {
    const Item& item = *batch[row % batch.size()];
    const Tensor crop =
        item.region ? geometry().crop(image, *item.region, static_cast<int>(item.width), static_cast<int>(item.height))
                    : Tensor();
    preprocess(input_, crop ? crop : image, item.placement, api::host_view(input), row);
  }
  return inputs_.around(input, rows, first.height, first.width);
}

void Stage::parse(std::span<const treadle::Tensor> outputs, Item& item) const {
  const Placement& at = item.placement;
  item.findings = parser_({outputs, engine_.outputs(), at.width, at.height, settings_.all()});
  map_back(item.findings, at,
           item.region.value_or(corners_of(0, 0, static_cast<float>(item.width), static_cast<float>(item.height))));
}

void Stage::run_batch(Worker& worker, const View& image, std::span<Item* const> batch) const {
  // An output may be a view of an input.
  const std::vector<treadle::Tensor> inputs = make_inputs(worker.preprocess, image, batch);
  const std::span<const treadle::Tensor> outputs = worker.context.run(inputs);
  for (int64_t row = 0; row < std::ssize(batch); ++row) {
    std::vector<treadle::Tensor> own(outputs.begin(), outputs.end());
    for (size_t i = 0; batch.size() > 1 && i < own.size(); ++i) own[i] = row_of(outputs[i], batch_axes_[i], row);
    parse(own, *batch[row]);
  }
}

}  // namespace treadle::core::vision
