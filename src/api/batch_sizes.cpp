#include "api/batch_sizes.h"

#include <algorithm>

#include "ir/formula.h"
#include "ragged/layout.h"

namespace treadle::api {
namespace {

// What starting a batch costs, in elements of activations that could be computed meanwhile. A GPU pays for each kernel,
// which the gather, the scatter and each GEMM is, and waits for a recurrence's steps as long as for many.
constexpr double kGpuKernelCost = 1e6, kKernelsPerRecurrence = 20;
constexpr double kCpuNodeCost = 1e4;
// The most elements of a batch's largest tensor. A CPU gains nothing from a batch that has left its caches.
constexpr double kGpuMaxElements = 1 << 27;
constexpr double kCpuMaxElements = 1 << 21;

double cost_of_starting(const core::ragged::Batching& batching, bool is_on_gpu) {
  if (!is_on_gpu) return kCpuNodeCost * static_cast<double>(batching.tensors.size());
  return kGpuKernelCost * (2 + batching.gemms + kKernelsPerRecurrence * batching.recurrences);
}

}  // namespace

BatchSizes::BatchSizes(const core::Model& model, const core::ragged::Batching& batching, bool is_on_gpu)
    : batch_cost_(cost_of_starting(batching, is_on_gpu)), max_elements_(is_on_gpu ? kGpuMaxElements : kCpuMaxElements) {
  for (const core::Value* input : model.graph->params())
    for (const core::Dim& size : input->dims())
      if (!size.is_constant()) add(size);
  symbol_count_ = sizes_.size();
  rows = add(batching.rows);
  lengths = add(batching.lengths);
  keys_ = add(batching.keys);
  padded_ = add(batching.padded);
  for (const core::Value* input : model.graph->params()) {
    dtypes_.push_back(input->dtype());
    ++tensors_[inputs.emplace_back(add(input->dims()))];
  }
  for (const auto& result : batching.results) results.push_back({add(result.shape), add(result.factors)});
  for (const core::SizeCheck& check : batching.checks) checks_.push_back({check.kind, add(check.a), add(check.b)});
  const auto has_rows = [&](const core::Dim& size) { return core::ragged::mentions(size, batching.rows); };
  for (const core::Dims& dims : batching.tensors)
    if (std::ranges::any_of(dims, has_rows)) ++tensors_[add(dims)];
  for (const core::Dims& dims : batching.masked) ++masked_[add(dims)];
  const core::VariableOf variable = [&](const core::Dim& symbol) -> std::optional<int64_t> {
    return std::ranges::find(sizes_, symbol) - sizes_.begin();
  };
  for (const core::Dim& size : sizes_) encode_formula(size, variable, formulas_.emplace_back());
}

int BatchSizes::add(const core::Dim& size) {
  const auto index = static_cast<int>(std::ranges::find(sizes_, size) - sizes_.begin());
  if (index == std::ssize(sizes_)) sizes_.push_back(size);
  return index;
}

BatchSizes::Indices BatchSizes::add(const core::Dims& sizes) {
  Indices indices;
  for (const core::Dim& size : sizes) indices.push_back(add(size));
  return indices;
}

core::Shape BatchSizes::shape(const Values& values, const Indices& indices) {
  core::Shape shape;
  for (const int index : indices) shape.push_back(values.sizes[index]);
  return shape;
}

std::optional<BatchSizes::Values> BatchSizes::evaluate(core::Ints symbols) const {
  Values values{std::move(symbols)};
  values.sizes.reserve(formulas_.size());
  for (const core::Ints& code : formulas_) values.sizes.push_back(core::evaluate_formula(code, values.symbols.data()));
  const auto holds = [&](const Check& check) {
    const int64_t a = values.sizes[check.a];
    const int64_t b = values.sizes[check.b];
    if (check.kind == core::SizeCheck::kAtLeast) return a >= b;
    return a == b || (check.kind == core::SizeCheck::kBroadcastable && (a == 1 || b == 1));
  };
  const auto is_filled = [&](int index) { return values.sizes[index] > 0; };
  if (!std::ranges::all_of(checks_, holds) || !std::ranges::all_of(padded_, is_filled)) return std::nullopt;
  return values;
}

std::optional<BatchSizes::Values> BatchSizes::of_call(std::span<const Tensor> given) const {
  if (given.size() != inputs.size()) return std::nullopt;
  core::Ints symbols(symbol_count_);
  for (size_t i = 0; i < given.size(); ++i) {
    if (given[i].dtype() != dtypes_[i] || given[i].shape().size() != inputs[i].size()) return std::nullopt;
    for (size_t axis = 0; axis < inputs[i].size(); ++axis)
      if (inputs[i][axis] < std::ssize(symbols)) symbols[inputs[i][axis]] = given[i].shape()[axis];
  }
  std::optional<Values> values = evaluate(std::move(symbols));
  for (size_t i = 0; values && i < given.size(); ++i)
    if (!std::ranges::equal(shape(*values, inputs[i]), given[i].shape())) return std::nullopt;
  return values;
}

void BatchSizes::widen(core::Ints& symbols, const Values& call) const {
  for (int i = 0; i < std::ssize(symbols); ++i)
    symbols[i] = i == rows ? symbols[i] + call.symbols[i] : std::max(symbols[i], call.symbols[i]);
}

std::optional<BatchSizes::Values> BatchSizes::of_batch(std::span<const Values* const> calls) const {
  core::Ints symbols(symbol_count_);
  for (const Values* call : calls) widen(symbols, *call);
  std::optional<Values> batch = evaluate(std::move(symbols));
  const auto holds = [&](const Values* call) {
    return std::ranges::all_of(padded_, [&](int i) { return call->sizes[i] <= batch->sizes[i]; }) &&
           std::ranges::all_of(keys_, [&](int i) { return call->sizes[i] == batch->sizes[i]; });
  };
  return batch && std::ranges::all_of(calls, holds) ? batch : std::nullopt;
}

bool BatchSizes::are_alike(const Values& a, const Values& b) const {
  for (int i = 0; i < std::ssize(a.symbols); ++i)
    if (i != rows && a.symbols[i] != b.symbols[i]) return false;
  return true;
}

BatchSizes::Cost BatchSizes::cost_of_row(const Values& call) const {
  Cost cost;
  const auto elements_of = [&](const Indices& indices) {
    double elements = 1 / static_cast<double>(call.symbols[rows]);
    for (const int index : indices) elements *= static_cast<double>(call.sizes[index]);
    return elements;
  };
  for (const auto& [indices, count] : masked_) cost.masked += elements_of(indices) * count;
  for (const auto& [indices, count] : tensors_) {
    const double elements = elements_of(indices);
    cost.total += elements * count;
    cost.largest = std::max(cost.largest, elements);
  }
  return cost;
}

std::vector<std::vector<size_t>> BatchSizes::group(std::span<const std::optional<Values>> calls) const {
  std::map<core::Ints, std::vector<std::pair<Cost, size_t>>> kinds;
  for (size_t i = 0; i < calls.size(); ++i) {
    if (!calls[i]) continue;
    core::Ints key;
    for (const int index : keys_) key.push_back(calls[i]->sizes[index]);
    kinds[key].emplace_back(cost_of_row(*calls[i]), i);
  }
  std::vector<std::vector<size_t>> batches;
  for (auto& [key, kind] : kinds) {
    std::ranges::stable_sort(kind, std::greater(), [](const auto& entry) { return entry.first.total; });
    // The open batch: its symbols, what one of its padded rows costs, and what its calls would cost unpadded.
    core::Ints symbols;
    Cost padded;
    double useful = 0;
    for (const auto& [own, index] : kind) {
      const Values& call = *calls[index];
      useful += own.total * static_cast<double>(call.symbols[rows]);
      // A mask reads and writes its tensor, which for a large call costs more than the batch saves.
      bool fits = !symbols.empty() && (2 * padded.masked <= batch_cost_ || are_alike(call, *calls[batches.back()[0]]));
      if (fits) {
        core::Ints before = symbols;
        widen(symbols, call);
        before[rows] = symbols[rows];
        if (symbols != before) {
          const std::optional<Values> wider = evaluate(symbols);
          fits = wider.has_value();
          if (wider) padded = cost_of_row(*wider);
        }
        const auto count = static_cast<double>(symbols[rows]);
        fits &= padded.total * count - useful <= batch_cost_ && padded.largest * count <= max_elements_;
      }
      if (!fits) {
        batches.emplace_back();
        symbols = call.symbols;
        padded = own;
        useful = own.total * static_cast<double>(call.symbols[rows]);
      }
      batches.back().push_back(index);
    }
  }
  return batches;
}

}  // namespace treadle::api
