#include "api/batch_copies.h"

#include <algorithm>
#include <cstring>

#include "ops/strided.h"

namespace treadle::api {
namespace {

// Calls copy(byte in the part, byte in the whole, bytes) for each run of a dense part that lies in a corner of the
// whole, `first` elements from its start.
template <class Copy>
void for_each_run(const core::Shape& part, const core::Shape& whole, int64_t first, DType dtype, const Copy& copy) {
  const int64_t size = size_of(dtype);
  for (core::RowWalk row(part, {whole.strides()}); row; row.next()) {
    const int64_t length = row.step(0) == 1 ? row.length() : 1;
    for (int64_t i = 0; i < row.length(); i += length)
      copy((row.start() + i) * size, (first + row.at(0, i)) * size, length * size);
  }
}

bool is_one_run(const core::Shape& part, const core::Shape& whole) {
  int axis = 0;
  while (axis < part.rank() && part[axis] == 1) ++axis;
  return axis == part.rank() || part.count(axis + 1, part.rank()) == whole.count(axis + 1, whole.rank());
}

const char* on_host(const core::PlacedView& view, Runner& runner, core::Buffer& staging) {
  if (!view.on_device) return view.as<char>();
  runner.context.copy({{view.dtype, view.shape, staging.reserve(view.bytes())}}, view);
  return staging.data();
}

core::View gather_lengths(const Batch& batch, core::Buffer& buffer) {
  const BatchSizes& sizes = batch.plan.sizes;
  core::View lengths{DType::i32, {std::ssize(sizes.lengths), batch.sizes.sizes[sizes.rows]}};
  lengths.data = buffer.reserve(lengths.bytes());
  int32_t* next = lengths.as<int32_t>();
  for (const int length : sizes.lengths)
    for (const BatchSizes::Values* call : batch.call_sizes)
      next = std::fill_n(next, call->sizes[sizes.rows], static_cast<int32_t>(call->sizes[length]));
  return lengths;
}

}  // namespace

Place place_of(std::span<const Tensor> inputs) {
  return std::ranges::count(inputs, Place::gpu, &Tensor::place) > 0 ? Place::gpu : Place::host;
}

void gather_inputs(const Batch& batch, Runner& runner, std::vector<core::Buffer>& buffers, core::Buffer& staging) {
  const BatchSizes& sizes = batch.plan.sizes;
  buffers.resize(sizes.inputs.size() + 1);
  if (std::ranges::any_of(batch.calls, [](const auto* call) { return place_of(*call) == Place::gpu; }))
    runner.context.follow(nullptr);
  runner.begin();
  for (size_t i = 0; i < sizes.inputs.size(); ++i) {
    core::View whole{(*batch.calls[0])[i].dtype(), BatchSizes::shape(batch.sizes, sizes.inputs[i])};
    char* data = buffers[i].reserve(checked_bytes(whole.dtype, whole.shape));
    whole.data = data;
    if (batch.plan.batched) std::memset(data, 0, whole.bytes());
    const int axis = batch.plan.row_axes[i];
    int64_t row = 0;
    for (const std::vector<Tensor>* call : batch.calls) {
      const core::PlacedView part = Access::view((*call)[i]);
      const char* from = on_host(part, runner, staging);
      for_each_run(part.shape, whole.shape, row * whole.shape.count(axis + 1, whole.rank()), whole.dtype,
                   [&](int64_t own, int64_t padded, int64_t bytes) { std::memcpy(data + padded, from + own, bytes); });
      row += part.shape[axis];
    }
    runner.add(core::PlacedView{whole});
  }
  if (!sizes.lengths.empty()) runner.add(core::PlacedView{gather_lengths(batch, buffers.back())});
  runner.set_inputs();
}

std::vector<std::vector<Tensor>> scatter_results(const Batch& batch, Runner& runner, Compiled& owner,
                                                 core::Buffer& staging) {
  const BatchSizes& sizes = batch.plan.sizes;
  std::vector<std::vector<Tensor>> parts(batch.calls.size());
  for (size_t i = 0; i < sizes.results.size(); ++i) {
    const core::PlacedView result = runner.context.result(i);
    const BatchSizes::Indices& factors = sizes.results[i].factors;
    const core::Shape whole = BatchSizes::shape(batch.sizes, factors);
    const auto axis = static_cast<int>(std::ranges::find(factors, sizes.rows) - factors.begin());
    const int64_t row_stride = whole.count(axis + 1, whole.rank());
    const char* downloaded = nullptr;
    int64_t first = 0;
    for (size_t k = 0; k < parts.size(); ++k) {
      const BatchSizes::Values& call = *batch.call_sizes[k];
      const core::Shape shape = BatchSizes::shape(call, sizes.results[i].shape);
      const core::Shape part = BatchSizes::shape(call, factors);
      const Place place = place_of(*batch.calls[k]);
      const Tensor& output = parts[k].emplace_back(owner.allocate(place, result.dtype, {shape.begin(), shape.end()}));
      if (place == Place::gpu && is_one_run(part, whole)) {
        char* start = result.as<char>() + first * size_of(result.dtype);
        runner.context.copy(Access::view(output), {{result.dtype, shape, start}, result.on_device});
      } else {
        if (!downloaded) downloaded = on_host(result, runner, staging);
        const Tensor dense = place == Place::host ? output : Tensor(output.dtype(), output.shape());
        char* to = static_cast<char*>(dense.data());
        for_each_run(part, whole, first, result.dtype, [&](int64_t own, int64_t padded, int64_t bytes) {
          std::memcpy(to + own, downloaded + padded, bytes);
        });
        runner.context.copy(Access::view(output), Access::view(dense));
      }
      first += call.sizes[sizes.rows] * row_stride;
    }
  }
  runner.context.wait();
  return parts;
}

}  // namespace treadle::api
