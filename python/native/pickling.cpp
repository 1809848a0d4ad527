// Findings as pickle's plain values.
#include <nanobind/stl/array.h>
#include <nanobind/stl/tuple.h>

#include <algorithm>

#include "binding.h"

namespace treadle::python {
namespace {

using Numbers = std::vector<std::array<float, 3>>;
using State = std::tuple<nb::bytes, int, float, Numbers, Findings, Numbers, std::optional<Tensor>, int64_t,
                         std::optional<Tensor>>;

State state_of(const Finding& finding) {
  // This stops compiling when Finding gains a member.
  const auto& [text, class_id, score, box, parts, keypoints, mask, track, values] = finding;
  Numbers corners, joints;
  if (box)
    for (const Point& corner : *box) corners.push_back({corner.x, corner.y});
  for (const Keypoint& joint : keypoints) joints.push_back({joint.x, joint.y, joint.score});
  return {nb::bytes(text.data(), text.size()), class_id, score, corners, parts, joints, mask, track, values};
}

void restore(Finding& room, const State& state) {
  const auto& [text, class_id, score, corners, parts, joints, mask, track, values] = state;
  std::optional<Corners> box;
  if (corners.size() == std::tuple_size_v<Corners>)
    std::ranges::transform(corners, box.emplace().begin(), [](const auto& xy) { return Point{xy[0], xy[1]}; });
  std::vector<Keypoint> keypoints;
  for (const auto& joint : joints) keypoints.push_back({joint[0], joint[1], joint[2]});
  new (&room) Finding{{text.c_str(), text.size()}, class_id, score, box, parts, keypoints, mask, track, values};
}

}  // namespace

void bind_pickling() {
  nb::borrow<nb::class_<Finding>>(nb::type<Finding>()).def("__getstate__", state_of).def("__setstate__", restore);
}

}  // namespace treadle::python
