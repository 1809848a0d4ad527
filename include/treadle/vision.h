#pragma once

#include <array>

#include "treadle/engine.h"

// An image is a uint8 Tensor on the host: [height, width, 3] in RGB, or [height, width, 1] in grey.
namespace treadle {

// PNG, JPEG (turned as its EXIF says), TIFF, BMP or WebP, as RGB.
Tensor read_picture(const std::string& path);
// As PNG.
void write_picture(const std::string& path, const Tensor& image);

// In pixels, from the image's top left corner.
struct Point {
  float x = 0, y = 0;
};
// Clockwise, from the top left of what it holds.
using Corners = std::array<Point, 4>;

// A joint of a body, or the like. The score is 1 if the model gives none.
struct Keypoint {
  float x = 0, y = 0, score = 1;
};

// A line of text, a class or an object.
struct Finding {
  std::string text;  // what was read, or the class's label
  int class_id = -1;
  float score = 1;
  std::optional<Corners> box;  // absent if it is about the whole image
  // What later stages found inside the box, in the same coordinates.
  std::vector<Finding> parts;
  std::vector<Keypoint> keypoints;
  // uint8 [height, width], 1 on the object and 0 off it. It is stretched over the box, and has the model's resolution.
  std::optional<Tensor> mask;
  int64_t track = -1;            // if a tracker follows it, the same in every frame
  std::optional<Tensor> values;  // of the parser "tensors": the output that `text` names
};
using Findings = std::vector<Finding>;

// How images become a model's input and its outputs become findings, by the keys of docs/images.md.
using Settings = std::map<std::string, std::string>;

// A model's answer for one image.
struct ParserInput {
  // Whole, on the host and in the model's order.
  std::span<const Tensor> outputs;
  std::span<const Port> ports;
  // Of the model's input, in whose pixels the parser gives its boxes.
  int64_t width, height;
  const Settings& settings;
};
using Parser = std::function<Findings(const ParserInput&)>;

// For the setting "parser". It may be called from several threads at once. Throws on a second of the same name.
void register_parser(const std::string& name, Parser parser);

// The engine with these settings added to its own, and the files that they name read in, so that saving it saves all.
Engine with_settings(const Engine& engine, const Settings& settings);

// An image of a file, a folder or a video, with what was found in it.
struct Frame {
  std::string path;
  std::optional<int64_t> index;  // in a video, from 0
  Tensor picture;
  Findings findings;
  std::string error;  // why it could not be read or run, if so
};

// Preprocessing, an engine and a parser; and perhaps a second engine for each box that the first finds. One thread at
// a time.
class Pipeline {
 public:
  explicit Pipeline(const Engine& first, const std::optional<Engine>& second = {});
  Pipeline(Pipeline&&) noexcept;
  Pipeline& operator=(Pipeline&&) noexcept;
  ~Pipeline();

  Findings run(const Tensor& image);
  // For each of the regions instead.
  std::vector<Findings> run(const Tensor& image, std::span<const Corners> regions);
  // Images, folders and videos, in order. The next image is decoded while one runs. A bad one stops nothing.
  void run_files(const std::vector<std::string>& paths, const std::function<void(const Frame&)>& consume);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

// An RGB copy of the image with the findings on it.
Tensor draw(const Tensor& image, const Findings& findings);

}  // namespace treadle
