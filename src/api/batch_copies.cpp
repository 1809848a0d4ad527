#include "api/batch_copies.h"

#include <algorithm>
#include <array>

namespace treadle::api {
namespace {

// A dense tensor that lies in a corner of a larger one, with as few axes as describe it. The last is in bytes.
class Corner {
 public:
  Corner(const core::Shape& part, const core::Shape& whole, DType dtype) {
    size_t stride = size_of(dtype);
    axes_[0] = {stride, 1, 1};
    for (int axis = part.rank() - 1; axis >= 0; --axis) {
      Axis& inner = axes_[count_ - 1];
      const auto size = static_cast<size_t>(part[axis]);
      if (size == 1 || stride == inner.size * inner.stride)
        inner.size *= size;
      else
        axes_[count_++] = {size, stride, inner.size * inner.dense_stride};
      stride *= whole[axis];
    }
    count_ = std::max(count_, 2);
  }

  // Calls `take` with the transfers from the whole to the part.
  template <class Take>
  void extract(char* part, char* whole, const Take& take, int axis = -1) const {
    if (axis < 0) axis = count_ - 1;
    const Axis& outer = axes_[axis];
    if (axis == 1)
      return take(core::Transfer{part, whole, axes_[0].size, outer.size, outer.dense_stride, outer.stride});
    for (size_t i = 0; i < outer.size; ++i)
      extract(part + i * outer.dense_stride, whole + i * outer.stride, take, axis - 1);
  }

 private:
  struct Axis {
    size_t size = 1, stride = 0, dense_stride = 0;
  };
  std::array<Axis, core::kMaxRank + 1> axes_;  // innermost first
  int count_ = 1;
};

core::Transfer reversed(const core::Transfer& transfer) {
  return {const_cast<void*>(transfer.from),
          transfer.to,
          transfer.bytes,
          transfer.rows,
          transfer.from_pitch,
          transfer.to_pitch};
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

// Adds each call's part of one result to its outputs, uninitialised.
void allocate_parts(const Batch& batch, size_t result, DType dtype, const Runner& caller,
                    std::vector<std::vector<Tensor>>& parts) {
  const auto shape_of = [&](size_t call) {
    return BatchSizes::shape(*batch.call_sizes[call], batch.plan.sizes.results[result].shape);
  };
  for (const Place place : {Place::host, Place::gpu}) {
    const size_t alignment = place == Place::gpu ? 256 : 64;
    std::vector<std::pair<size_t, size_t>> offsets;  // by call
    size_t bytes = 0;
    for (size_t call = 0; call < parts.size(); ++call) {
      if (caller.place_for(*batch.calls[call]) != place) continue;
      offsets.emplace_back(call, bytes);
      bytes += (checked_bytes(dtype, shape_of(call)) + alignment - 1) / alignment * alignment;
    }
    if (offsets.empty()) continue;
    const std::shared_ptr<void> block = caller.compiled->allocate_block(place, bytes);
    for (const auto& [call, offset] : offsets) {
      const core::Shape shape = shape_of(call);
      parts[call].push_back(
          Tensor::borrow(dtype, {shape.begin(), shape.end()}, static_cast<char*>(block.get()) + offset, place, block));
    }
  }
}

}  // namespace

void gather_inputs(const Batch& batch, Runner& runner, BatchBuffers& buffers) {
  const BatchSizes& sizes = batch.plan.sizes;
  core::Context& context = runner.context;
  const bool is_on_gpu = runner.compiled->is_on_gpu();
  const auto reads_gpu = [](const auto* call) { return std::ranges::count(*call, Place::gpu, &Tensor::place) > 0; };
  if (std::ranges::any_of(batch.calls, reads_gpu)) context.follow(nullptr);
  runner.begin();
  for (size_t i = 0; i < sizes.inputs.size(); ++i) {
    if (i == buffers.inputs.size()) buffers.inputs.emplace_back(runner.compiled->engine.memory());
    core::View whole{(*batch.calls[0])[i].dtype(), BatchSizes::shape(batch.sizes, sizes.inputs[i])};
    char* next = buffers.inputs[i].reserve(checked_bytes(whole.dtype, whole.shape));
    whole.data = next;
    // Padding must be a valid index, should the input hold indices.
    if (batch.plan.batched) context.zero(whole.data, whole.bytes());
    const int axis = batch.plan.row_axes[i];
    for (const std::vector<Tensor>* call : batch.calls) {
      const core::PlacedView part = Access::view((*call)[i]);
      Corner(part.shape, whole.shape, whole.dtype).extract(part.as<char>(), next, [&](const core::Transfer& transfer) {
        context.copy_later(reversed(transfer), is_on_gpu, part.on_device);
      });
      next += part.shape[axis] * whole.shape.count(axis + 1, whole.rank()) * size_of(whole.dtype);
    }
    context.flush();
    runner.add(core::PlacedView{whole, is_on_gpu});
  }
  if (!sizes.lengths.empty()) runner.add(core::PlacedView{gather_lengths(batch, buffers.lengths)});
  runner.set_inputs();
}

std::vector<std::vector<Tensor>> scatter_results(const Batch& batch, Runner& runner, const Runner& caller) {
  const BatchSizes& sizes = batch.plan.sizes;
  std::vector<std::vector<Tensor>> parts(batch.calls.size());
  // All memory comes first, so that no failure leaves a copy that is bound for memory that has gone.
  for (size_t i = 0; i < sizes.results.size(); ++i)
    allocate_parts(batch, i, runner.context.result(i).dtype, caller, parts);
  for (size_t i = 0; i < sizes.results.size(); ++i) {
    const core::PlacedView result = runner.context.result(i);
    const BatchSizes::Indices& factors = sizes.results[i].factors;
    const core::Shape whole = BatchSizes::shape(batch.sizes, factors);
    const auto axis = static_cast<int>(std::ranges::find(factors, sizes.rows) - factors.begin());
    char* next = result.as<char>();
    for (size_t k = 0; k < parts.size(); ++k) {
      const BatchSizes::Values& call = *batch.call_sizes[k];
      const core::PlacedView part = Access::view(parts[k][i]);
      Corner(BatchSizes::shape(call, factors), whole, result.dtype)
          .extract(part.as<char>(), next, [&](const core::Transfer& transfer) {
            runner.context.copy_later(transfer, part.on_device, result.on_device);
          });
      next += call.sizes[sizes.rows] * whole.count(axis + 1, whole.rank()) * size_of(result.dtype);
    }
  }
  runner.context.flush();
  return parts;
}

}  // namespace treadle::api
