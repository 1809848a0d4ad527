#include "api/stream/regroup.h"

#include <algorithm>

namespace treadle::api {
namespace {

// One position along `axis` of a tensor, or the whole of it if that is -1.
struct Row {
  const core::View& view;
  int axis;
  int64_t index;
};

// Copies as much as both rows have room for, from the axis `depth` on. The offsets count blocks of that many axes.
void copy_row(const Row& to, const Row& from, int depth = 0, int64_t target = 0, int64_t source = 0) {
  const core::Shape &a = to.view.shape, &b = from.view.shape;
  if (depth > to.axis && std::equal(a.begin() + depth, a.end(), b.begin() + depth)) {
    const size_t bytes = a.count(depth, a.rank()) * size_of(to.view.dtype);
    std::copy_n(from.view.as<char>() + source * bytes, bytes, to.view.as<char>() + target * bytes);
  } else if (depth == to.axis) {
    copy_row(to, from, depth + 1, target * a[depth] + to.index, source * b[depth] + from.index);
  } else {
    for (int64_t i = 0; i < std::min(a[depth], b[depth]); ++i)
      copy_row(to, from, depth + 1, target * a[depth] + i, source * b[depth] + i);
  }
}

}  // namespace

Regrouping::Regrouping(Stepper& stepper, Inputs inputs, int64_t rows) : stepper_(stepper), rows_(rows) {
  for (const Tensor& input : inputs) {
    const bool is_on_gpu = input.place() == Place::gpu;
    if (is_on_gpu) stepper.copier().follow(nullptr);
    has_gpu_input_ |= is_on_gpu;
    inputs_.push_back(is_on_gpu ? to_public(stepper.to_host(Access::view(input))) : input);
  }
}

std::vector<Tensor> Regrouping::select(const std::vector<int>& rows, int64_t length) const {
  const StreamPlan& plan = *stepper_.plan;
  std::vector<Tensor> selected = inputs_;
  for (size_t i = 0; i < inputs_.size(); ++i) {
    const int axis = plan.batch ? plan.batch->inputs[i] : -1, time_axis = plan.split.input_time_axes[i];
    if (is_absent(inputs_[i]) || (axis < 0 && time_axis < 0)) continue;
    Shape shape = inputs_[i].shape();
    if (axis >= 0) shape[axis] = std::ssize(rows);
    if (time_axis >= 0) shape[time_axis] = length;
    selected[i] = Tensor(inputs_[i].dtype(), shape);
    const core::View to = Access::view(selected[i]), from = Access::view(inputs_[i]);
    for (int64_t k = 0; k < (axis < 0 ? 1 : std::ssize(rows)); ++k) copy_row({to, axis, k}, {from, axis, rows[k]});
  }
  return selected;
}

void Regrouping::add_outputs(const std::vector<int>& rows, std::span<const Tensor> outputs) {
  Group& group = groups_.emplace_back(rows);
  for (const Tensor& output : outputs) group.outputs.push_back(stepper_.to_host(Access::view(output)));
}

std::vector<Tensor> Regrouping::join(std::vector<core::Ints>& lengths) const {
  const StreamPlan& plan = *stepper_.plan;
  std::vector<Tensor> outputs;
  lengths.assign(groups_[0].outputs.size(), core::Ints(rows_, 1));
  for (size_t i = 0; i < lengths.size(); ++i) {
    const int axis = plan.batch ? plan.batch->outputs[i] : -1, time_axis = plan.split.output_time_axes[i];
    core::Shape shape = groups_[0].outputs[i].shape;
    for (const Group& group : groups_) {
      const core::Shape& own = group.outputs[i].shape;
      require(own.rank() == shape.rank() && (axis >= 0 || identical(group.outputs[i], groups_[0].outputs[i])),
              "the output '{}' has no row for each stream, and differs among these; run them one at a time",
              stepper_.whole->outputs[i].name);
      for (int k = 0; k < shape.rank(); ++k) shape[k] = k == axis ? rows_ : std::max(shape[k], own[k]);
    }
    const core::Tensor joined(groups_[0].outputs[i].dtype, shape);
    for (const Group& group : groups_) {
      for (int64_t k = 0; k < std::ssize(group.rows); ++k) {
        copy_row({joined, axis, group.rows[k]}, {group.outputs[i], axis, k});
        if (time_axis >= 0) lengths[i][group.rows[k]] = group.outputs[i].shape[time_axis];
      }
    }
    outputs.push_back(to_public(joined));
    if (!has_gpu_input_) continue;
    outputs[i] = stepper_.whole->allocate(Place::gpu, joined.dtype, outputs[i].shape());
    stepper_.copier().copy(Access::view(outputs[i]), {joined});
    stepper_.copier().wait();
  }
  return outputs;
}

}  // namespace treadle::api
