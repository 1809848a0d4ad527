#include <nanobind/stl/function.h>
#include <nanobind/stl/tuple.h>

#include <algorithm>

#include "images.h"
#include "treadle/image.h"

namespace treadle::python {
namespace {

std::optional<Points> points_of(const Finding& finding) {
  if (!finding.box) return std::nullopt;
  Points points;
  std::ranges::transform(*finding.box, points.begin(), [](const Point& point) { return std::pair(point.x, point.y); });
  return points;
}

std::vector<std::tuple<float, float, float>> keypoints_of(const Finding& finding) {
  std::vector<std::tuple<float, float, float>> points;
  for (const Keypoint& keypoint : finding.keypoints) points.emplace_back(keypoint.x, keypoint.y, keypoint.score);
  return points;
}

void register_python_parser(const std::string& name, nb::callable parser) {
  register_parser(name, [function = keep(std::move(parser))](const ParserInput& input) {
    return with_gil([&] {
      nb::dict outputs;
      for (size_t i = 0; i < input.outputs.size(); ++i)
        outputs[input.ports[i].name.c_str()] = copy_to_numpy(input.outputs[i]);
      Findings findings;
      if (!nb::try_cast(call(*function, outputs, input.width, input.height, input.settings), findings))
        throw Error("a parser must return a list of treadle.Finding");
      return findings;
    });
  });
}

}  // namespace

Corners to_corners(const Box& box) {
  if (const auto* edges = std::get_if<1>(&box)) return std::apply(corners_of, *edges);
  Corners corners;
  std::ranges::transform(std::get<0>(box), corners.begin(),
                         [](const auto& point) { return Point{point.first, point.second}; });
  return corners;
}

Tensor to_image(const Image& image) {
  if (const Path* path = std::get_if<Path>(&image)) return read_picture(*path);
  const auto& pixels = std::get<Tensor>(image);
  if (pixels.shape().size() != 2) return pixels;
  return Tensor::borrow(pixels.dtype(), {pixels.shape()[0], pixels.shape()[1], 1}, pixels.data(), pixels.place());
}

Settings to_settings(const nb::kwargs& keywords) {
  Settings settings;
  for (const auto [keyword, value] : keywords) {
    auto key = nb::cast<std::string>(keyword);
    if (!key.starts_with("user.")) std::ranges::replace(key, '_', '-');
    std::string& text = settings[key];
    if (nb::isinstance<nb::str>(value) || !nb::hasattr(value, "__len__")) {
      text = nb::str(value).c_str();
      continue;
    }
    for (const nb::handle number : value)
      text += std::string(text.empty() ? "" : key == "size" ? "x" : ",") + nb::str(number).c_str();
  }
  return settings;
}

void bind_vision(nb::module_& module) {
  nb::class_<Finding>(module, "Finding", "A line of text, a class or an object.")
      .def(
          "__init__",
          [](Finding* self, const std::string& text, int class_id, float score, const std::optional<Box>& box) {
            new (self) Finding{text, class_id, score, box ? std::optional(to_corners(*box)) : std::nullopt};
          },
          "text"_a = "", "class_id"_a = -1, "score"_a = 1.0, "box"_a = nb::none())
      .def_ro("text", &Finding::text)
      .def_ro("class_id", &Finding::class_id)
      .def_ro("score", &Finding::score)
      .def_prop_ro("box", points_of, "Its corners, clockwise from the top left; None if it is about the whole image.")
      .def_ro("track", &Finding::track, "The same in every frame if it is tracked, and otherwise -1.")
      .def_ro("parts", &Finding::parts, "What later stages found inside the box.")
      .def_prop_ro("keypoints", keypoints_of, "The x, y and score of each.")
      .def_ro("mask", &Finding::mask, "uint8 [height, width], 1 on the object. It is stretched over the box.")
      .def_ro("values", &Finding::values, "Of the parser 'tensors': the output that `text` names.")
      .def("__repr__", [](const Finding& self) {
        return nb::str("Finding({!r}, {}, {:.3f}, {})").format(self.text, self.class_id, self.score, points_of(self));
      });

  bind_pipeline(module);
  module.def(
      "read_picture", [](const Path& path) { return read_picture(path); }, "path"_a, WithoutGil(),
      "As uint8 [height, width, 3] in RGB.");
  module.def(
      "write_picture", [](const Path& path, const Tensor& image) { write_picture(path, to_image(image)); }, "path"_a,
      "picture"_a, WithoutGil(), "As PNG.");
  module.def(
      "draw", [](const Image& image, const Findings& findings) { return draw(to_image(image), findings); }, "picture"_a,
      "findings"_a, WithoutGil());
  module.def("register_parser", register_python_parser, "name"_a, "parser"_a,
             "parser(outputs, width, height, settings) gives Findings, with boxes in the pixels of the model's input.");
}

}  // namespace treadle::python
